"""A column that a command only carries along comes out as it went in, and a word among numbers stops no one."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fairast_scale as fs

N = 400
RNG = np.random.default_rng(0)
MERIT = RNG.normal(size=N).round(1)
PEOPLE = {"g": RNG.choice(["a", "b"], N), "x": MERIT, "y": np.where(MERIT + RNG.normal(size=N) > 0, "TRUE", "FALSE")}
CARRIED = {
    "phone": ["+447700900001", "+447700900002"] * (N // 2),
    "share": ["12%", "NA", "1,5", " 7 "] * (N // 4),
    "seen": ["01/02/2024", "03/25/58"] * (N // 2),
    "price": pa.array([Decimal("123456789012345678.90"), Decimal("1.10")] * (N // 2), pa.decimal128(20, 2)),
}
SPEC = fs.Spec(label="y", favorable=True, protected="g")


@pytest.fixture(scope="module")
def model():
    return fs.mitigate(pa.table(PEOPLE), SPEC, measure="SP", algorithm="Rew").model


def spelled(columns):
    return {name: list(map(str, pa.table(columns)[name].to_pylist())) for name in CARRIED}


def test_predict_writes_the_other_columns_as_they_were(store, model, tmp_path):
    fs.predict(model, store({**PEOPLE, **CARRIED}), tmp_path / "out.parquet")
    assert spelled(pq.read_table(tmp_path / "out.parquet")) == spelled(CARRIED)


def test_relabelling_changes_only_outcomes_and_spells_them_as_the_table_does(store, tmp_path):
    spec = fs.Spec(label="y", favorable=True, protected="g", exclude=list(CARRIED))
    fs.individual_fairness(store({**PEOPLE, **CARRIED}), spec, relabel=tmp_path / "out.parquet")
    written = pq.read_table(tmp_path / "out.parquet")
    assert spelled(written) == spelled(CARRIED)
    assert set(written["y"].to_pylist()) == {"TRUE", "FALSE"}
    assert written["y"].to_pylist() != PEOPLE["y"].tolist()


def test_a_model_reads_numbers_in_any_spelling_and_counts_a_word_as_missing(store, model, tmp_path):
    styled = ["unknown", *(f"{each:.1f} €".replace(".", ",") for each in MERIT[1:])]
    result = fs.predict(model, store({"g": PEOPLE["g"], "x": styled}), tmp_path / "out.parquet")
    assert result.stand_ins["unreadable x"] == 1
    expected = model.predict(pa.table({**PEOPLE, "x": [np.nan, *MERIT[1:]]}))
    assert pq.read_table(tmp_path / "out.parquet")["decision"].to_pylist() == expected.tolist()
