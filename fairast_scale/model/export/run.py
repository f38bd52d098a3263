"""Put a model's encoder, rule and cut-off together as one graph."""

from __future__ import annotations

import json

import numpy as np

from fairast_connectors.runtime.errors import InputError
from fairast_scale.algorithms.contract import Scorer
from fairast_scale.algorithms.data import NO_GROUP
from fairast_scale.model import explain
from fairast_scale.model.encoding import NumberCode
from fairast_scale.model.export.columns import (
    encode_category,
    encode_group,
    encode_number,
    number_input,
    upstream_matrix,
)
from fairast_scale.model.export.graph import DOUBLE, FLAG, INTEGER, Graph, Tensor, join
from fairast_scale.model.export.rules import RULES, Evaluate, raw_score
from fairast_scale.model.export.trees import forest_scores
from fairast_scale.model.fitted import Model
from fairast_scale.model.user.base import RAW_SCORE, UserModel
from fairast_scale.model.user.boosted import Boosted


def to_onnx(model: Model) -> bytes:
    evaluate, graph, rule = _rule_of(model), Graph(), model.rule
    x = _encode(graph, model)
    if model.reads_group:
        group = encode_group(graph, model.groups, model.treated_as)
        group = group if rule.merged is None else group.look_up(np.append(rule.merged, NO_GROUP).astype(np.int64))
    else:
        group = x.columns(0).to(INTEGER) * 0 + NO_GROUP
    scores, favorable = evaluate(rule.state, x, group)
    graph.inputs = {name: graph.inputs[name] for name in model.columns}
    # A graph cannot give one name to both an input and an output.
    score, decision = (f"decision_{name}" if name in graph.inputs else name for name in ("score", "favorable"))
    about = {"algorithm": rule.algorithm.card.code, "labels": json.dumps(list(model.labels))}
    return graph.finish({score: (scores, DOUBLE), decision: (favorable, FLAG)}, about)


def _rule_of(model: Model) -> Evaluate:
    algorithm = model.rule.algorithm
    if model.randomised:
        raise InputError(
            f"The model cannot be exported: {algorithm.card.name} decides some people by a random draw, which a graph "
            "cannot repeat. Use `fairast predict`, or choose a deterministic algorithm."
        )
    if algorithm.__module__.startswith("fairast_scale.") and algorithm.card.code in RULES:
        return RULES[algorithm.card.code]
    if issubclass(algorithm, Scorer) and explain.scores_by_base_model(algorithm) and "columns" not in model.rule.state:
        return RULES["baseline"]
    raise InputError(f"The model cannot be exported, since {algorithm.card.name} decides by Python code of its own.")


def _encode(graph: Graph, model: Model) -> Tensor:
    raw = None if model.upstream is None else _upstream(graph, model.upstream)
    columns = []
    for feature, code in zip(model.encoder.features, model.encoder.codes, strict=True):
        if not isinstance(code, NumberCode):
            columns.append(encode_category(graph, feature, code))
        elif raw is not None and feature.name == RAW_SCORE:
            columns.append(encode_number(raw, code))
        else:
            columns.append(encode_number(number_input(graph, feature.name, feature.reader.missing), code))
    return join([each for each, code in zip(columns, model.encoder.codes, strict=True) if code.width])


def _upstream(graph: Graph, model: UserModel) -> Tensor:
    if isinstance(model, Boosted) and model.forest is not None:
        return forest_scores(model.forest, upstream_matrix(graph, model))
    if isinstance(model, Model) and (base := explain.plain_model(model.rule)) is not None:
        return raw_score(base, _encode(graph, model))
    raise InputError(
        f"The model cannot be exported, since it corrects the scores of your own {model.origin}, and of users' models "
        "only LightGBM's and XGBoost's trees can join the graph. Export one of the refits, or use `fairast predict`."
    )
