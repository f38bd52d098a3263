import numpy as np
import pandas as pd
import pytest

import fairast_scale as fs
from tests.audit.frames import assert_close, audit, groups, simpson

STAGES = "applied,interviewed,hired"
HIRES = pd.DataFrame({"g": list("MMFF"), "d": [1, 0, 1, 0], "n": [600, 400, 300, 700]})


def funnel(**reached):
    """Build a table from how many of each group reached each stage."""
    ended = {name: -np.diff([*counts, 0]) for name, counts in reached.items()}
    return pd.concat(pd.DataFrame({"g": name, "d": np.repeat(STAGES.split(","), rows)}) for name, rows in ended.items())


def test_each_stage_has_its_ratio_and_shortfall():
    b = groups(audit(funnel(a=(1000, 500, 250), b=(800, 360, 90)), {"favorable": ()}, stages=STAGES))["b"]
    names = ("impact_ratio", "cumulative_impact_ratio", "shortfall")
    assert [stage[name] for stage in b["stages"] for name in names] == pytest.approx([0.9, 0.9, 40, 0.5, 0.45, 90])
    assert (b["worst_stage"], b["impact_ratio"]) == ("hired", pytest.approx(0.45))


def test_a_stage_is_a_disparity_though_the_next_one_makes_up_for_it():
    frame = funnel(a=(5000, 3000, 1000), b=(5000, 1500, 1000))
    result = fs.audit(frame, fs.Spec(protected="g"), decision="d", stages=STAGES.split(","))
    found = {(each.measure, each.values["g"]) for each in result.disparities}
    assert found == {("stage_ratio:interviewed", "b"), ("stage_ratio:hired", "a")}
    assert "At the stage 'interviewed', 30.0% of g=b passed" in result.document().findings[1]


@pytest.mark.parametrize(
    ("stages", "complaint"),
    [
        ("applied,offered,interviewed,hired", "no value 'offered'"),
        ("applied,hired", "'interviewed', which no stage names"),
        ("applied,Applied,interviewed,hired", "a stage twice"),
        ("hired", "two or more"),
    ],
)
def test_bad_stages_name_their_cause(stages, complaint):
    with pytest.raises(fs.InputError, match=complaint):
        audit(funnel(a=(30, 20, 10), b=(30, 20, 10)), stages=stages)


def test_four_rows_of_counts_are_two_thousand_people():
    result = audit(HIRES, count="n", search=True)
    assert (groups(result)["F"]["impact_ratio"], result["verdict"], result["rows_used"]) == (0.5, "disparity", 2000)


@pytest.mark.parametrize(
    ("people", "options"),
    [
        (funnel(a=(1000, 500, 250), b=(800, 360, 90)), {"stages": STAGES}),
        (simpson().assign(y=lambda rows: rows.d * (rows.index % 5 > 0)), {"by": "grade"}),
        (simpson().assign(y=lambda rows: rows.d, s=lambda rows: rows.d + rows.index % 3), {"score": "s", "cutoff": 2}),
    ],
)
def test_counts_give_the_audit_of_their_people(people, options):
    spec = {"label": "y"} if "y" in people else {}
    counted = people.value_counts().reset_index(name="n")
    assert_close(audit(counted, spec, count="n", **options)["tables"], audit(people, spec, **options)["tables"])


def test_subgroups_are_found_among_counted_people():
    assert len(audit(simpson().value_counts().reset_index(name="n"), count="n", search=True)["subgroups"]) == 2


@pytest.mark.parametrize("count", [-1, 2.5, np.inf])
def test_a_count_is_a_whole_number(count):
    with pytest.raises(fs.InputError, match=f"whole number and not negative, but column 'n' holds {count}"):
        audit(HIRES.assign(n=[600, 400, 300, count]), count="n")


@pytest.mark.parametrize("column", ["n", "total"])
def test_counts_passed_as_weights_are_asked_about(column):
    with pytest.raises(fs.InputError, match=f"count='{column}'"):
        audit(HIRES.rename(columns={"n": column}), weight=column)


def test_whole_survey_weights_are_not_taken_for_counts():
    people = simpson().assign(pwgtp=lambda rows: 1 + rows.index % 90)
    assert audit(people, weight="pwgtp", search=True)["rows_used"] == len(people)
