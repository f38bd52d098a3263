from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

import fairast_scale as fs
from tests.audit.frames import audit, groups

SPEC = {"protected": ["sex", "race"], "id": "candidate"}
FACTS = {
    "audit_date": str(date.today()),
    "distribution_date": "2024-01-15",
    "data_description": "All 2024 applications.",
    "auditor": "An audit firm",
}


@pytest.fixture
def hiring():
    cells = [
        ("F", "White", 90, 300), ("M", "White", 150, 300), ("F", "Black", 40, 200), ("M", "Black", 60, 150),
        ("F", "Asian", 9, 10), (None, "White", 20, 25), ("M", "I do not wish to answer", 5, 15),
    ]  # fmt: skip
    rows = [(sex, race, int(at < hired)) for sex, race, hired, size in cells for at in range(size)]
    frame = pd.DataFrame(rows, columns=["sex", "race", "d"])
    return frame.assign(candidate=frame.index, college=frame.race)


def summary(frame, **options):
    return fs.audit(frame, fs.Spec(favorable=1, **SPEC), decision="d", preset="ll144", **options)


def test_three_tables_compare_with_the_most_selected_category_of_any_size(hiring):
    result = audit(hiring, {**SPEC, "privileged": "race=White"}, preset="ll144")
    assert [table["by"] for table in result["tables"]] == [["sex"], ["race"], ["sex", "race"]]
    assert groups(result, "sex")["F"]["impact_ratio"] == pytest.approx((139 / 510) / (215 / 465))
    races = groups(result, "race")
    assert races["Black"]["impact_ratio"] == pytest.approx((100 / 350) / 0.9)
    assert [name for name, group in races.items() if group["excludable"]] == ["Asian"]
    assert (races[None]["rows"], races[None]["impact_ratio"], result["ll144"]["unknown"]) == (15, None, 40)


def test_an_excluded_category_keeps_its_count_and_rate(hiring):
    result = summary(hiring, exclude_small="Ten applicants are too few.")
    races = groups(result.to_dict(), "race")
    assert (races["Asian"]["rows"], races["Asian"]["selection_rate"], races["Asian"]["impact_ratio"]) == (10, 0.9, None)
    assert races["White"]["reference"]
    assert "Ten applicants are too few." in result.to_html()


def test_the_public_summary_has_what_the_rule_asks_and_nothing_private(hiring, tmp_path):
    hiring.to_parquet(path := tmp_path / "confidential.parquet")
    result = summary(path, **FACTS)
    page = result.to_html()
    assert all(text in page for text in (*FACTS.values(), "independent auditor", "unknown category: 40"))
    assert not any(text in page.lower() for text in ("confidential", "college", "prox", "subgroup", "not ready"))
    assert (result.proxies, result.subgroups) == ((), ())


@pytest.mark.parametrize(
    ("facts", "lacking"),
    [
        ({"distribution_date": None}, "--distribution-date"),
        ({"data_description": None}, "--data-description"),
        ({"auditor": None}, "--auditor"),
        ({"audit_date": str(date.today() - timedelta(367))}, "more than a year old"),
        ({"audit_date": str(date.today() + timedelta(2))}, "not in the future"),
    ],
)
def test_a_summary_says_what_it_still_lacks(hiring, facts, lacking):
    result = summary(hiring, **{**FACTS, **facts})
    [only] = result.ll144["lacking"]
    assert lacking in only
    assert result.document().findings[-1].startswith("Not ready to publish")


@pytest.mark.parametrize(
    ("protected", "lacking"),
    [(["sex", "region"], "of race/ethnicity"), (["region", "college"], "of sex ("), (["eeo", "college"], None)],
)
def test_a_summary_needs_sex_and_race_by_their_names_or_values(hiring, protected, lacking):
    frame = hiring.assign(region=["north", "south"] * 500, eeo=hiring.sex)
    result = fs.audit(frame, fs.Spec(favorable=1, protected=protected), decision="d", preset="ll144", **FACTS)
    assert [lacking in each for each in result.ll144["lacking"]] == [True] * bool(lacking)


def with_one_person(hiring, hired):
    return pd.concat([hiring, pd.DataFrame({"sex": ["F"], "race": "Pacific Islander", "d": hired, "candidate": 5000})])


@pytest.mark.parametrize("choice", [None, "withhold"])
def test_one_persons_outcome_changes_nothing_in_the_summary(hiring, choice):
    hired, refused = (summary(with_one_person(hiring, d), **FACTS, small_categories=choice) for d in (1, 0))
    assert (hired.to_html(), str(hired)) == (refused.to_html(), str(refused))
    assert "Pacific Islander" in str(hired) and hired.ll144["withheld"] == 1
    assert ("Not ready to publish" in hired.to_html()) == (choice is None)


def test_small_categories_are_published_on_request(hiring):
    result = summary(with_one_person(hiring, 1), **FACTS, small_categories="publish")
    [highest] = [each for each in result.ll144["tables"][1]["categories"] if each["highest"]]
    assert (highest["values"], highest["rate"], result.ll144["lacking"]) == ({"race": "Pacific Islander"}, 1, ())


@pytest.mark.parametrize("subject", [{"decision": "d"}, {"score": "s"}])
def test_a_table_of_counts_gives_the_same_summary(hiring, subject):
    people = hiring[["sex", "race", "d"]].assign(s=hiring.index % 7)
    counted = people.value_counts(dropna=False).reset_index(name="n")
    spec = fs.Spec(favorable=1, protected=["sex", "race"])
    expected = fs.audit(people, spec, preset="ll144", **subject).to_dict()
    assert fs.audit(counted, spec, preset="ll144", count="n", **subject).to_dict()["ll144"] == expected["ll144"]


def test_repeated_identifiers_are_reported(hiring):
    assert summary(hiring).ll144["repeated_ids"] == 0
    result = summary(pd.concat([hiring, hiring[:12], hiring[:3]]))
    assert result.ll144["repeated_ids"] == 15
    assert result.tables[0].groups[0].counts["selection_rate"][1] < result.tables[0].groups[0].rows
    assert "15 rows repeat an identifier" in result.to_html()


@pytest.mark.parametrize(
    ("scores", "lower_is_better", "beyond"),
    [
        ([1, 2, 3, 4], False, 2),
        ([1, 2, 2, 3], True, 1),
        ([5, 5, 5, 5], False, 0),
        ([1, 1, np.nextafter(1, 2), 9], True, 2),
    ],
)
def test_the_median_is_of_the_full_sample_unknowns_included(scores, lower_is_better, beyond):
    result = audit(
        {"g": ["a", "a", None, None], "s": scores}, score="s", preset="ll144", lower_is_better=lower_is_better
    )
    assert sum(group["counts"]["selection_rate"][0] for group in groups(result).values()) == beyond
    assert (result["ll144"]["rate"], result["audited"]["median"]) == ("scoring rate", np.median(scores))
