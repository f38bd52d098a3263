"""Split the score of one of our own models among its features. Each row's parts depend on that row alone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairast_scale.algorithms.contract import PostProcessor, Rule, Scorer
from fairast_scale.algorithms.data import NO_GROUP, Inputs, State
from fairast_scale.algorithms.learners import raw_score
from fairast_scale.arrays import Codes, Flags, Floats
from fairast_scale.model.encoding import Encoder
from fairast_scale.model.forest import Forest
from fairast_scale.model.shapley import shapley_by_fixed_orders
from fairast_scale.model.user.base import logit


def scores_by_base_model(algorithm: type) -> bool:
    """Whether an algorithm leaves scoring to the contract, which gives its base model all the features."""
    contract = next((each for each in (Scorer, PostProcessor) if issubclass(algorithm, each)), None)
    own_classes = algorithm.__mro__[: algorithm.__mro__.index(contract)] if contract else ()
    return contract is not None and not any({"scores", "evaluate"} & set(vars(each)) for each in own_classes)


def plain_model(rule: Rule) -> State | None:
    """Return the base model whose raw score decides, if there is one whose parts are known exactly.

    Constrained boosting shows a score that stays near its start's, but it is the corrected model that decides.
    """
    is_plain = scores_by_base_model(rule.algorithm) or rule.algorithm.card.code == "CB"
    model = rule.state.get("model") if is_plain else None
    return model if model is not None and _is_transparent(model) else None


def _is_transparent(model: State) -> bool:
    if model["kind"] == "trees":
        return "cover" in model and ("start" not in model or _is_transparent(model["start"]))
    return bool(model["kind"] != "custom")


def has_log_odds(rule: Rule) -> bool:
    """A mixture's score is a share of votes, and so may be that of the user's own classifier."""
    return "members" not in rule.state and rule.state.get("model", {}).get("kind") != "custom"


def raw_scores(rule: Rule, inputs: Inputs) -> Floats:
    if (model := plain_model(rule)) is not None:
        return raw_score(model, inputs.x)
    return logit(rule.scores(inputs)) if has_log_odds(rule) else rule.scores(inputs)


def feature_contributions(rule: Rule, encoder: Encoder, inputs: Inputs) -> Floats:
    """Return Shapley values of the raw score, indexed [row, feature], with one more column for the group."""
    origin, n_players = encoder.layout.origin, len(encoder.features) + 1
    if (model := plain_model(rule)) is not None:
        return _exact(model, inputs.x, encoder, origin, n_players)
    typical = encoder.typical()

    def evaluate(at: Codes, own: Flags) -> Floats:
        x = np.where(own[:, origin], inputs.x[at], typical)
        return raw_scores(rule, Inputs(x=x, group=np.where(own[:, -1], inputs.group[at], NO_GROUP)))

    return shapley_by_fixed_orders(evaluate, len(inputs), n_players, encoder.width)


def _exact(model: State, x: Floats, encoder: Encoder, origin: Codes, n_players: int) -> Floats:
    if model["kind"] == "trees":
        forest = Forest.of_state(model)
        forest.check(x.shape[1])
        found = forest.contributions(x, origin, n_players)
        return found + _exact(model["start"], x, encoder, origin, n_players) if "start" in model else found
    mean, found = encoder.average(), np.zeros((n_players, len(x)))
    if model["kind"] == "curve":
        found[origin[model["column"]]] = raw_score(model, x) - raw_score(model, mean[None])
    else:
        for column, coefficient in enumerate(model["coef"][:-1]):
            found[origin[column]] += coefficient * (x[:, column] - mean[column])
    return found.T


def slope(rule: Rule, encoder: Encoder, feature: int) -> float:
    """Return how much the raw score of a typical person rises with one unit of a numerical feature."""
    step = np.arange(encoder.width) == encoder.edges[feature]
    centre = np.where(step, encoder.average(), encoder.typical())
    inputs = Inputs(x=centre[None], group=np.array([NO_GROUP]))
    low, high = (raw_scores(rule, replace(inputs, x=inputs.x + way * step))[0] for way in (-1, 1))
    return float(high - low) / 2


def pass_upstream(share: Floats, upstream: Floats, rise: float) -> Floats:
    """Hand the share of a user's score on to the columns that made that score.

    Each gets its own part times the average ``rise``, and what that leaves is split by the size of the parts.
    """
    parts, sizes = rise * upstream, np.abs(upstream) + 1e-12
    return np.asarray(parts + (share - parts.sum(axis=1))[:, None] * sizes / sizes.sum(axis=1)[:, None])


def lowest(contributions: Floats, eligible: Sequence[int], count: int) -> Codes:
    """Return, for each row, the eligible columns that lowered its score most, and -1 where no further one did.

    A refusal must have a reason, so where no column lowered the score, the first is the one that raised it least.
    """
    found = np.full((len(contributions), count), -1)
    # A column that the model ignores has no part at all, and is no reason.
    parts = np.where(contributions[:, eligible] == 0, np.inf, contributions[:, eligible])
    order = np.argsort(parts, axis=1, kind="stable")[:, :count]
    lowered = np.take_along_axis(parts, order, axis=1) < 0
    lowered[:, :1] = True
    found[:, : order.shape[1]] = np.where(lowered, np.array(eligible, np.intp)[order], -1)
    return found
