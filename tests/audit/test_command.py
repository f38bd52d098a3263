import csv
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import fairast_scale as fs
from tests.audit.frames import audit, selected
from tests.support import fairast

FRAME = selected(a=(30, 60), b=(20, 60)).assign(s=np.linspace(0, 1, 120), w=1.0, words="x")


@pytest.mark.parametrize(
    ("spec", "options", "complaint"),
    [
        ({}, {"score": "s"}, "needs a cut-off"),
        ({}, {"score": "words", "cutoff": 1}, "must hold numbers"),
        ({}, {"score": "s", "decision": "d", "cutoff": 1}, "not both"),
        ({}, {"cutoff": 1}, "`score`"),
        ({}, {"decision": None}, "Say what to audit"),
        ({}, {"decision": "dd"}, "Did you mean 'd'"),
        ({}, {"by": "g"}, "both `protected` and `by`"),
        ({}, {"by": "words", "period": "month"}, "needs dates"),
        ({}, {"threshold": "SP=80"}, "from 0 to 1"),
        ({}, {"threshold": "luck=0.1"}, "no measure 'luck'"),
        ({}, {"threshold": "C=0.9"}, "compares groups"),
        ({}, {"preset": "ll144", "weight": "w"}, "counts individuals"),
        ({}, {"preset": "ll144", "audit_date": "1 March"}, "YYYY-MM-DD"),
        ({}, {"auditor": "A firm"}, "preset='ll144'"),
        ({"favorable": ()}, {}, "which value of 'd' is favourable"),
        ({"favorable": "Y"}, {}, "no value 'Y'"),
        ({"protected": ()}, {}, "`protected`"),
        ({"privileged": "g=z"}, {}, "no value 'z'"),
        ({"privileged": "g=a", "unprivileged": "g=a"}, {}, "g=a cannot be on both sides"),
    ],
)
def test_bad_options_name_their_cause(spec, options, complaint):
    with pytest.raises(fs.InputError, match=complaint):
        audit(FRAME, spec, **options)


@pytest.mark.parametrize(
    ("frame", "options", "complaint"),
    [
        (FRAME.assign(w=np.inf), {"weight": "w"}, "finite"),
        (FRAME.assign(w=0), {"weight": "w"}, "weight above 0"),
        (FRAME.assign(d=np.nan), {}, "only missing"),
        (FRAME.assign(s=np.nan), {"score": "s", "cutoff": 1}, "no finite score"),
        (FRAME[:0], {}, "no rows"),
        (pd.DataFrame({"g": range(5000), "d": 1}), {}, "bins='g="),
    ],
)
def test_bad_tables_name_their_cause(frame, options, complaint):
    with pytest.raises(fs.InputError, match=complaint):
        audit(frame, **options)


def test_negative_weights_exit_2_and_write_nothing(tmp_path):
    FRAME.assign(w=FRAME.s - 0.5).to_parquet(tmp_path / "t.parquet")
    arguments = "audit t.parquet --protected g --decision d --favorable 1 --weight w --html out.html"
    assert "not negative" in fairast(*arguments.split(), expect=2, cwd=tmp_path).stderr
    assert not (tmp_path / "out.html").exists()


def test_names_and_values_stay_text_in_the_terminal_and_the_spreadsheet(tmp_path):
    column, values = "=cmd|x", ["[bold]a[/bold]", "\x1b[31mb"]
    FRAME.assign(**{column: np.repeat(values, 60)}).to_parquet(tmp_path / "t.parquet")
    arguments = f"audit t.parquet --protected {column} --decision d --favorable 1 --csv out.csv"
    shown = fairast(*arguments.split(), cwd=tmp_path).stdout
    assert values[0] in shown and "\\x1b[31mb" in shown and "\x1b" not in shown
    with open(tmp_path / "out.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["by"] for row in rows] == ["'=cmd|x"] * 2
    assert all(row["group"].startswith("'=") for row in rows)
    assert (float(rows[0]["z"]) < 0, rows[1]["z"]) == (True, "")


@pytest.mark.parametrize("options", [{}, {"preset": "ll144"}])
def test_no_report_calls_a_result_fair_or_compliant(options):
    result = fs.audit(
        selected(a=(500, 1000), b=(500, 1000)), fs.Spec(protected="g", favorable=1), decision="d", **options
    )
    assert result.verdict == "within_limit"
    assert not re.search(r"\b(fair|unbiased|compliant|complies)\b", result.to_html(), re.IGNORECASE)


_ROW = st.tuples(
    st.sampled_from(["a", "b", "c", None]),
    st.sampled_from([1, 2, None]),
    st.sampled_from([0, 1, None]),
    st.sampled_from([0, 0.5, 1, 7, np.inf, np.nan]),
    st.sampled_from([0, 1, 2.5, None]),
    st.sampled_from(["x", "y", None]),
)
_OPTIONS = [
    {"cutoff": 0.5, "by": "k"},
    {"cutoff": 1, "weight": "w", "control": "k", "lower_is_better": True, "threshold": ["SP=0", "EO=0"]},
    {"preset": "ll144", "by": "k", "exclude_small": "Too few."},
]


@settings(max_examples=50)
@given(st.lists(st.tuples(_ROW, st.sampled_from([1, 200])), max_size=10), st.sampled_from(_OPTIONS), st.booleans())
def test_any_table_is_reported_with_every_row_accounted_for(rows, options, named):
    rows = [("a", 1, 1, 1, 1, "x"), ("b", 1, 0, 0, 1, "y"), *(row for row, copies in rows for _ in range(copies))]
    spec = fs.Spec(label="y", favorable=1, protected=["g", "h"], privileged="g=a" if named else ())
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            result = fs.audit(pd.DataFrame(rows, columns=list("ghyswk")), spec, score="s", **options)
        except fs.InputError as refusal:
            assume("runs the wrong way" not in str(refusal))
            raise
    assert {sum(group.rows for group in table.groups) for table in result.tables} == {result.rows_used}
    assert result.rows == len(rows)
    assert not re.search(r"\b(nan|inf|None)\b", result.to_html())
