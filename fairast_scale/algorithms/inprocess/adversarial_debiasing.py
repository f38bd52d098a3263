"""A network trained so that an adversary cannot tell the group from its output and the label."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from fairast_scale.algorithms.card import ONE_GROUP_A_SIDE, ONE_PROTECTED, Card
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import Fit, Inputs, Rows, State, blocks
from fairast_scale.algorithms.newton import sigmoid
from fairast_scale.algorithms.problem import Problem, TunedProblem
from fairast_scale.arrays import Floats
from fairast_scale.stats.measures import Measure

BATCH = 128
KEEP = 0.8
MIN_STEPS = 500
_CHUNK, _MASK_ROWS = 64, 1024


def import_without_keras() -> None:
    """TensorFlow does without Keras, which takes two fifths of its import. Only for a process that is AD's alone."""
    sys.modules.setdefault("keras", None)  # type: ignore[arg-type]
    import tensorflow  # noqa: F401


def directions(params: list[Any], x: Any, y: Any, member: Any, mask: Any, weight: Any) -> list[Any]:
    """Return the direction of descent for the two layers, the adversary's sharpness and its weights.

    The last column of ``x`` is 1, and so is the last hidden unit: they carry the biases. ``member``
    is one-hot by group, and all zeros where that is unknown. The classifier's gradient loses its
    part along the adversary's, and gains ``weight`` times the opposite of that.
    """
    import tensorflow as tf

    first, second, sharpness, adversary = params
    before = x @ first
    gate = tf.where(before > 0, mask, 0.0)
    hidden = tf.pad(before * gate, [[0, 0], [0, 1]], constant_values=1.0)
    logits = hidden @ second
    seen = tf.sigmoid((1 + tf.abs(sharpness)) * logits)
    ways = tf.concat([tf.ones_like(y), y, 1 - y], axis=1)
    clues = tf.pad(seen * ways, [[0, 0], [0, 1]], constant_values=1.0)
    errors = (tf.nn.softmax(clues @ adversary) * tf.reduce_sum(member, 1, keepdims=True) - member) / x.shape[0]
    by_seen = tf.reduce_sum(tf.matmul(errors, adversary[:3], transpose_b=True) * ways, 1, True) * seen * (1 - seen)

    # Both losses reach the classifier through its logits, so they share one backward pass.
    by_logit = tf.concat([(tf.sigmoid(logits) - y) / x.shape[0], by_seen * (1 + tf.abs(sharpness))], axis=1)
    spread = tf.reshape(by_logit[:, :, None] * x[:, None, :], [x.shape[0], -1])
    by_first = tf.reshape(tf.matmul(spread, gate, transpose_a=True) * second[:-1, 0], [2, -1])
    layers = []
    for own, theirs in map(tf.unstack, (by_first, tf.matmul(by_logit, hidden, transpose_a=True))):
        along = tf.math.divide_no_nan(tf.reduce_sum(own * theirs), tf.reduce_sum(theirs * theirs))
        layers.append(own - (along + weight) * theirs)
    return [*layers, tf.reduce_sum(by_seen * logits) * tf.sign(sharpness), tf.matmul(clues, errors, transpose_a=True)]


@lru_cache(maxsize=8)
def _compiled(shapes: tuple[tuple[int, ...], ...]) -> Any:
    """Return Adam over a chunk of batches. It works on all parameters as one vector, which takes fewer operations."""
    import tensorflow as tf

    # A graph, but not XLA, whose CPU loop was up to 70 times slower at these sizes.
    @tf.function(autograph=False)
    def run(
        state: Any, x: Any, y: Any, member: Any, masks: Any, offsets: Any, rates: Any, pace: Any, weight: Any
    ) -> Any:
        def step(at: Any, flat: Any, mean: Any, square: Any) -> Any:
            params = map(tf.reshape, tf.split(flat, [prod(shape) for shape in shapes]), shapes)
            mask = tf.slice(masks, [offsets[at], 0], [BATCH, masks.shape[1]])
            found = directions(list(params), x[at], y[at], member[at], mask, weight)
            # The small constant keeps idle units away from subnormal numbers, which are slow.
            direction = tf.concat([tf.reshape(each, [-1]) for each in found], axis=0) + 1e-15
            mean, square = 0.9 * mean + 0.1 * direction, 0.999 * square + 0.001 * direction * direction
            return [at + 1, flat - rates[at] * pace * mean / (tf.sqrt(square) + 1e-8), mean, square]

        return tf.while_loop(lambda at, *_: at < _CHUNK, step, [0, *state])[1:]

    return run


@dataclass(kw_only=True, eq=False)
class AdversarialDebiasing(Scorer):
    card = Card(
        code="AD",
        name="Adversarial debiasing",
        stage="in",
        optimises=(Measure.EO,),
        requires=(ONE_PROTECTED, ONE_GROUP_A_SIDE),
        max_groups=16,
        needs=("tensorflow", "adversarial"),
        preload=f"{__name__}:import_without_keras",
        citation="Zhang, Lemoine and Mitchell 2018",
        cost=100,
    )
    strength, ladder, refinements, uses_learner = "adversary_weight", (0.5, 3.0, 15.0), 0, False

    adversary_weight: float = 0.1
    hidden_units: int = 200
    epochs: int = 50
    max_steps: int = 10_000
    learning_rate: float = 0.001
    adversary_pace: float = 1.0
    """How many times faster the adversary learns."""

    def tune(self, rows: Rows, problem: TunedProblem) -> Fit:
        # On standardised one-hot inputs, the paper's network memorises a sample long before its 50 epochs end,
        # and in fewer its adversary never catches up.
        small = AdversarialDebiasing(
            hidden_units=32, epochs=12, max_steps=4_000, learning_rate=0.004, adversary_pace=25
        )
        return Scorer.tune(small, rows, problem)

    def train(self, rows: Rows, problem: Problem) -> State:
        rng, (n, width), hidden = np.random.default_rng(problem.seed), rows.x.shape, self.hidden_units

        def glorot(inputs: int, outputs: int) -> Floats:
            return rng.uniform(-1, 1, (inputs, outputs)) * np.sqrt(6 / (inputs + outputs))

        padded, k = width + 1, rows.n_groups
        layers = [(glorot(width, hidden), 1), (glorot(hidden, 1), 1), (np.ones((1, 1)), 0), (glorot(3, k), 1)]
        start = [np.pad(weights, ((0, zeros), (0, 0))) for weights, zeros in layers]
        flat = np.concatenate(start, axis=None, dtype=np.float32)
        state, run = [flat, np.zeros_like(flat), np.zeros_like(flat)], _compiled(tuple(each.shape for each in start))

        pace = np.where(np.arange(len(flat)) < start[0].size + start[1].size, 1, self.adversary_pace).astype(np.float32)

        n_chunks = -(-min(max(self.epochs * n // BATCH, MIN_STEPS), self.max_steps) // _CHUNK)
        steps = np.arange(1, n_chunks * _CHUNK + 1)
        rates = self.learning_rate * 0.96 ** (steps // 1000) * np.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
        order = np.concatenate([rng.permutation(n) for _ in range(-(-len(steps) * BATCH // n))])
        masks = ((rng.random((_MASK_ROWS, hidden)) < KEEP) / KEEP).astype(np.float32)
        members, weight = np.eye(k + 1, k, dtype=np.float32), np.array(self.adversary_weight, np.float32)
        for chunk in range(n_chunks):
            batches = order[chunk * _CHUNK * BATCH :][: _CHUNK * BATCH].reshape(_CHUNK, BATCH)
            x = np.zeros((_CHUNK, BATCH, padded), np.float32)
            x[..., :width], x[..., -1] = rows.x[batches], 1
            y, member = rows.y[batches, None].astype(np.float32), members[rows.group[batches]]
            offsets = rng.integers(_MASK_ROWS - BATCH, size=_CHUNK, dtype=np.int32)
            chunk_rates = rates[chunk * _CHUNK :][:_CHUNK].astype(np.float32)
            state = run(state, x, y, member, masks, offsets, chunk_rates, pace, weight)
        first, second, _ = np.split(np.asarray(state[0], np.float64), np.cumsum([padded * hidden, hidden + 1]))
        first = first.reshape(padded, hidden)
        return {"w1": first[:width], "b1": first[-1], "w2": second[:-1], "b2": second[-1:]}

    @classmethod
    def scores(cls, state: State, inputs: Inputs) -> Floats:
        logits = np.empty(len(inputs))
        for block in blocks(len(inputs), len(state["b1"])):
            logits[block] = np.maximum(inputs.x[block] @ state["w1"] + state["b1"], 0) @ state["w2"] + state["b2"]
        return sigmoid(logits)
