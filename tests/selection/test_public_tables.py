"""The thesis's findings, and our own targets, on the public tables."""

from importlib.util import find_spec

import numpy as np
import pytest

import fairast_scale as fs
from benchmarks.tables import TABLES
from benchmarks.thesis import REPRODUCED, cells_within_bounds, measured_rows
from tests.support import need, shared


def table(name):
    return fs.read(shared(TABLES[name].file)), TABLES[name].spec


@pytest.mark.parametrize(
    ("name", "known"), [("compas", (1.221, 0.456, 0.618, 0.737)), ("adult", (0.331, 0.124, 0.326, 0.382))]
)
def test_profile_gives_the_thesis_figures(name, known):
    result = fs.profile(*table(name))
    found = (result.class_balance, *(group.base_rate for group in result.groups), result.disparate_impact)
    assert found == pytest.approx(known, abs=6e-4)
    assert [column.kind for column in result.columns.values()].count("identifier") == 1


def test_compare_matches_tables_5_4_and_5_5():
    verdicts = []
    for name in ("compas", "adult"):
        verdicts += cells_within_bounds(name, measured_rows(*table(name), REPRODUCED))
    assert np.mean(verdicts) >= 0.9


def test_the_thesis_protocol_recommends_as_table_5_7_does():
    options = {"measure": "SP", "protocol": "thesis", "algorithm": ["DIR", "Rew", "CR", "MFC", "PR", "FC", "ROC", "TO"]}
    adult, compas = (
        [fs.recommend(*table(name), seed=seed, **options) for seed in range(4)] for name in ("adult", "compas")
    )
    thresholds = [each for result in adult for each in result.recommendations if each.algorithm == "TO"]
    assert np.mean([result.baseline.measures["SP"] for result in adult]) == pytest.approx(0.15, abs=0.03)
    assert len(thresholds) >= 3 and np.mean([each.measures["SP"] for each in thresholds]) == pytest.approx(1, abs=0.08)
    assert np.mean([result.best.measures["SP"] for result in compas]) == pytest.approx(1, abs=0.05)


def test_no_race_is_left_below_four_fifths():
    best = fs.recommend(*table("adult-race"), measure="SP", sample_runs=1).best
    assert best.measures["worst_group"]["SP"] >= 0.8


@pytest.mark.parametrize("name", ["credit", "compas-groups"])
@pytest.mark.parametrize("protocol", ["standard", "thesis"])
def test_no_algorithm_fails(name, protocol):
    need(find_spec("tensorflow"), "tensorflow is not installed")
    result = fs.compare(*table(name), measure="SP", protocol=protocol, runs=1)
    assert not result.failed and len(result.results) + len(result.skipped) == 19
