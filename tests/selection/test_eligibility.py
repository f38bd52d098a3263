from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fairast_scale as fs
from fairast_scale.algorithms import CATALOGUE
from fairast_scale.algorithms.card import Facts
from fairast_scale.algorithms.registry import by_name
from fairast_scale.training.eligibility import objections
from fairast_scale.training.options import RecommendOptions
from tests.selection.loans import SPEC, loans, spec

SMALL = Facts(1, 2, 1, 1, numerical_features=0, class_balance=1.0, cartesian_size=1000)


def refused(facts=SMALL, **options):
    chosen = RecommendOptions(**{"measure": "SP", "protocol": "thesis", **options})
    reasons = {each.card.code: objections(replace(each.card, needs=None), facts, chosen) for each in CATALOGUE}
    return {code for code, why in reasons.items() if why} - {"IndFair", "CB"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"DIR", "GFC"}),
        ({"numerical_features": 1}, {"OP", "GFC"}),
        ({"class_balance": 0.5}, {"DIR", "GFC", "LFR"}),
        ({"class_balance": 2.0}, {"DIR", "GFC", "LFR"}),
        ({"cartesian_size": 10**7}, {"DIR", "GFC", "LFR", "OP"}),
        ({"groups": 3, "unprivileged_groups": 2}, {"DIR", "LFR", "AD", "MFC"}),
        ({"protected_columns": 2, "groups": 4, "numerical_features": 1}, {"DIR", "LFR", "OP", "AD", "MFC", "PR"}),
    ],
)
def test_the_thesis_protocol_follows_table_3_1(changes, expected):
    assert refused(replace(SMALL, **changes)) == expected


def test_the_standard_protocol_lifts_the_limits_that_we_do_not_have():
    assert refused(Facts(2, 6, 2, 4, 5, 0.1, 10**30), protocol="standard") == set()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"measure": "EO"}, {"CEOP"}),
        ({"measure": "FDR"}, {"AD", "EOP"}),
        ({"measure": "PPV", "strict": True}, {each.card.code for each in CATALOGUE} - {"MFC", "IndFair", "CB"}),
        (
            {"measure": "FNR", "strict": True, "technique": "post"},
            {each.card.code for each in CATALOGUE if each.card.stage != "post"} - {"IndFair", "CB"} | {"EOP"},
        ),
    ],
)
def test_aims_must_suit_the_measure(options, expected):
    assert refused(Facts(1, 3, 1, 2, 1, 1.0, 10), protocol="standard", **options) == expected


def test_a_missing_extra_is_skipped_with_its_install_command():
    card = replace(by_name("adversarial_debiasing").card, needs=("no_such_module", "adversarial"))
    [reason] = objections(card, SMALL, RecommendOptions(measure="EO"))
    assert "pip install 'fairast-scale[adversarial]'" in reason


def test_op_bins_a_huge_cartesian_product_or_is_skipped():
    """Case 14."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcdefghij"), (3000, 12))).add_prefix("c").assign(g=rng.integers(0, 2, 3000))
    frame["y"] = (frame.c0 < "e") * 2 + frame.g + rng.normal(size=3000) > 1.3
    roles = fs.Spec(label="y", favorable=True, protected="g")
    assert fs.mitigate(frame, roles, measure="SP", algorithm="OP").mitigated.utility > 0.7
    with pytest.raises(fs.InputError, match=r"No algorithm suits(.|\n)*cartesian size"):
        fs.recommend(frame, roles, measure="SP", algorithm="OP", protocol="thesis")


LOANS = loans(1000)


@pytest.mark.parametrize("protocol", ["standard", "thesis"])
def test_a_column_that_gives_the_label_away_stops_training(protocol):
    """Case 28."""
    frame = LOANS.assign(rate=LOANS.debt_ratio.where(LOANS.repaid == "yes"))
    with pytest.raises(fs.InputError, match="'rate'"):
        fs.recommend(frame, SPEC, measure="SP", protocol=protocol)
    assert "rate" not in fs.mitigate(frame, spec(exclude="rate"), measure="SP", algorithm="Rew").features
    assert "rate" in fs.mitigate(frame, spec(feature="rate"), measure="SP", algorithm="Rew").features


@pytest.mark.parametrize(
    ("frame", "roles", "options", "cause"),
    [
        (LOANS.assign(status=LOANS.repaid.map({"yes": "closed", "no": "charged off"})), SPEC, {}, "'status' all but"),
        (
            LOANS[(LOANS.sex == "M") | (LOANS.repaid == "no")],
            SPEC,
            {"measure": "EO"},
            r"sex=F.*no row with the label 'yes'",
        ),
        (LOANS[["applicant_id", "sex", "repaid"]], SPEC, {}, "no feature"),
        (LOANS[:8], SPEC, {}, "needs 10 labelled rows"),
        (LOANS, spec(id="purpose"), {}, "too few to identify"),
        (LOANS, SPEC, {"measure": "fairness"}, "no measure 'fairness'"),
        (LOANS, SPEC, {"algorithm": "Rewe"}, "Did you mean 'Rew'"),
        (LOANS, SPEC, {"model": "forest"}, "no model 'forest'"),
        (LOANS, SPEC, {"top": 0}, "`top` must be"),
        (LOANS, SPEC, {"blind": True, "technique": "post"}, "No algorithm suits"),
    ],
)
def test_bad_input_names_its_cause(frame, roles, options, cause):
    """The second is case 3."""
    with pytest.raises(fs.InputError, match=cause):
        fs.recommend(frame, roles, **{"measure": "SP", **options})


def test_the_thesis_protocol_drops_and_counts_incomplete_rows():
    gaps = int(LOANS.years_employed.isna().sum())
    thesis, standard = (
        fs.mitigate(LOANS, SPEC, measure="SP", algorithm="Rew", protocol=p) for p in ("thesis", "standard")
    )
    assert (thesis.excluded, thesis.rows_used) == ({"missing feature": gaps}, 1000 - gaps) and gaps
    assert standard.rows_used == 1000 and "sex" in set(thesis.features) - set(standard.features)


def test_a_leak_is_found_though_some_approvals_lack_it():
    frame = LOANS.assign(rate=LOANS.debt_ratio.where((LOANS.repaid == "yes") & (LOANS.index % 8 > 0)))
    with pytest.raises(fs.InputError, match="'rate' all but gives"):
        fs.recommend(frame, SPEC, measure="SP")


def test_a_handful_of_test_rows_is_never_within_the_tolerance():
    result = fs.mitigate(LOANS[:30], SPEC, measure="SP", algorithm="Rew", tolerance=1)
    assert not result.baseline.within_tolerance
