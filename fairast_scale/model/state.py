"""A model's parts as the plain data that its file holds, and back."""

from __future__ import annotations

from dataclasses import asdict
from itertools import compress
from typing import Any

import numpy as np

from fairast_scale.algorithms.contract import Baseline, Rule
from fairast_scale.algorithms.data import State
from fairast_scale.algorithms.registry import by_name
from fairast_scale.algorithms.trees import check_trees
from fairast_scale.arrays import Codes
from fairast_scale.model.encoding import CategoryCode, Encoder, NumberCode
from fairast_scale.model.privacy import FEW_PEOPLE
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.levels import LevelReader, Levels


def store_parts(rule: Rule, encoder: Encoder, groups: Groups, treated_as: Codes) -> State:
    return {
        "algorithm": rule.algorithm.card.code,
        "state": rule.state,
        "merged": rule.merged,
        "features": [asdict(each) for each in encoder.features],
        "codes": [asdict(each) for each in encoder.codes],
        "means": encoder.means,
        **_store_groups(groups, treated_as, needed=rule.algorithm.card.reads_protected_at_decision),
    }


def restore_parts(state: State) -> tuple[Rule, Encoder, Groups, Codes]:
    algorithm = Baseline if state["algorithm"] == Baseline.card.code else by_name(state["algorithm"])
    features = [Feature(**{**each, "reader": LevelReader(**each["reader"])}) for each in state["features"]]
    codes = [
        NumberCode(**code) if feature.numerical else CategoryCode(**code)
        for feature, code in zip(features, state["codes"], strict=True)
    ]
    encoder = Encoder(features, codes, state["means"])
    _check_trees_in(state["state"], encoder.width)
    levels = [Levels(LevelReader(**each["reader"]), each["values"], ()) for each in state["levels"]]
    rule = Rule(algorithm, state["state"], state["merged"])
    return rule, encoder, Groups(levels, state["groups"]), state["treated_as"]


def _store_groups(groups: Groups, treated_as: Codes, needed: bool) -> State:
    """Leave out the levels of only a few people. Training treats them as it does an unseen group."""
    levels, keys, kept = [], groups.keys.copy(), np.full(len(groups), needed)
    for at, each in enumerate(groups.levels):
        # A model that was loaded has no counts, and has been through this.
        common = needed & (np.array(each.rows or [FEW_PEOPLE] * len(each.values)) >= FEW_PEOPLE)
        kept &= np.append(common, True)[keys[:, at]]
        keys[:, at] = np.append(np.cumsum(common) - 1, -1)[keys[:, at]]
        levels.append({"reader": asdict(each.reader), "values": list(compress(each.values, common))})
    return {"levels": levels, "groups": keys[kept], "treated_as": treated_as[kept]}


def _check_trees_in(state: Any, width: int) -> None:
    if isinstance(state, dict):
        if state.get("kind") == "trees":
            check_trees(state, width)
        state = list(state.values())
    for inner in state if isinstance(state, list) else ():
        _check_trees_in(inner, width)
