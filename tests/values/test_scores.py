"""One rule for scores and decisions, in every command."""

import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import fairast_scale as fs
from fairast_scale.schema.scores import auc
from fairast_scale.schema.sentinels import codes_among
from tests.values.tables import audit, groups

RNG = np.random.default_rng(0)
SPEC = fs.Spec(label="y", favorable=1, protected="g")


def scored(scores):
    return {"g": ["a", "b"] * (len(scores) // 2), "s": scores}


def rates(result):
    return [group["selection_rate"] for group in groups(result).values()]


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([610, 720, 1111, 7777, 8888], [1111, 7777, 8888]),
        ([*range(1, 11), -1], [-1]),
        ([*range(11), -1, 99], [-1, 99]),
        ([*range(300, 851), 999], [999]),
        ([*RNG.random(500), -1, 9999], [-1, 9999]),
        ([*RNG.normal(size=500), -999], [-999]),
        ([*range(20_000, 90_000, 100), 999_999_999], [999_999_999]),
        (range(1000), []),
        ([55, 70, 85, 99], []),
        ([-1, 0, 1], []),
        (range(-3, 11), []),
        ([*RNG.uniform(-1, 1, 500), -1, 1], []),
        (RNG.lognormal(10, 2, 5000).round(), []),
        ([8888], []),
    ],
)
def test_codes_are_the_usual_ones_that_stand_apart(values, codes):
    assert codes_among(list(values)) == codes


def test_codes_among_scores_are_asked_about(store):
    table = store(scored([720, 610] * 40 + [1111, 7777, 8888, 8888]))
    with pytest.raises(fs.InputError, match=r"'s' holds 1111, 7777, 8888.*missing.*not_missing"):
        audit(table, score="s", cutoff=660)
    left_out = audit(table, {"missing": [1111, 7777, 8888]}, score="s", cutoff=660)
    assert (rates(left_out), left_out["excluded"]["missing score"]) == ([1, 0], 4)
    assert audit(table, {"not_missing": [1111, 7777, 8888]}, score="s", cutoff=660)["rows_used"] == 84


def test_a_cut_off_outside_all_scores_is_asked_about(store):
    table = store(scored(["85%", "55%"] * 5))
    with pytest.raises(fs.InputError, match=r"70.* outside all scores in column 's'.*0\.55 to 0\.85.*0\.7"):
        audit(table, score="s", cutoff=70)
    assert rates(audit(table, score="s", cutoff=0.7)) == [1, 0]


@pytest.mark.parametrize(("scores", "cutoff", "lower"), [([0.7, 0.6], 0.7, False), ([0.1, 0.2], 0.1, True)])
def test_a_score_in_single_precision_meets_its_cut_off(store, scores, cutoff, lower):
    table = store(scored(np.float32(scores * 5)))
    assert rates(audit(table, score="s", cutoff=cutoff, lower_is_better=lower)) == [1, 0]


def test_the_auc_counts_ties_as_half():
    scores, labels = RNG.integers(0, 5, 200).astype(float), RNG.random(200) < 0.4
    assert auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(1)
    merit = rng.normal(size=1200)
    repaid = merit + rng.normal(size=1200) > 0
    return {"g": rng.choice(["a", "b"], 1200), "x": merit, "y": repaid.astype(int), "noise": rng.random(1200)}


def run(command, columns, spec=SPEC, **options):
    quick = (
        {"search": False}
        if command == "audit"
        else {"algorithm": "TO", "measure": "SP"}
        if command == "mitigate"
        else {}
    )
    return getattr(fs, command)(columns, spec, **quick, **options)


@pytest.mark.parametrize("command", ["audit", "mitigate", "individual_fairness"])
def test_a_decision_that_goes_against_the_label_is_asked_about(save, loans, command):
    table = save("csv", {**loans, "y": 1 - loans["y"], "approved": (loans["x"] > 0).astype(int)})
    with pytest.raises(fs.InputError, match=r"decision 'approved'.*favorable_decision"):
        run(command, table, fs.Spec(label="y", favorable=0, protected="g"), decision="approved")
    for meant in (0, 1):
        spec = fs.Spec(label="y", favorable=0, favorable_decision=meant, protected="g")
        assert run(command, table, spec, decision="approved").rows_used == 1200


@pytest.mark.parametrize("command", ["audit", "mitigate"])
def test_every_command_has_the_same_rules_for_a_score(loans, command):
    def outcome(scores, cutoff=0.5):
        return run(command, pa.table({**loans, "s": scores}), score="s", cutoff=cutoff)

    assert outcome(loans["noise"] - 0.02 * loans["y"]).rows_used == 1200
    infinite = outcome(np.where(np.arange(1200) < 5, np.inf, loans["x"]))
    assert (infinite.rows_used, infinite.excluded["infinite score"]) == (1195, 5)
    for scores, cutoff, cause in [
        (-loans["x"], 0.5, "runs the wrong way"),
        (loans["x"], 50, "outside all scores"),
        (np.where(np.arange(1200) < 50, 9999, loans["x"]), 0.5, "holds 9999"),
    ]:
        with pytest.raises(fs.InputError, match=cause):
            outcome(scores, cutoff)
