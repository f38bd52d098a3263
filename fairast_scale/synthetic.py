"""A seeded synthetic lending table of any size, with a planted bias against women and one ethnic group."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Snapshot, Table
from fairast_scale.schema.spec import Spec

BLOCK_ROWS = 500_000

LENDING_SPEC = Spec(label="repaid", favorable="yes", protected="sex", privileged={"sex": "M"}, id="applicant_id")
"""The table also has ``ethnicity`` and ``age``; with ``decisions``, today's ``score`` and ``approved``."""


class SyntheticLending(Table):
    """The table as a lazy source, whose parts are made where they are read. With ``bias=0``, nothing is planted."""

    name = "a synthetic lending table"

    def __init__(self, rows: int, seed: int = 0, *, bias: float = 1.0, decisions: bool = False) -> None:
        starts = range(0, max(rows, 1), BLOCK_ROWS)
        self.parts = [partial(_block, at, min(BLOCK_ROWS, rows - at), seed, bias, decisions) for at in starts]
        self._empty = _block(0, 0, seed, bias, decisions)
        self.columns = tuple(self._empty.column_names)

    @contextmanager
    def open(self, columns: Sequence[str]) -> Iterator[Snapshot]:
        yield Snapshot(self._empty.select(columns).schema, self.parts)


def lending_table(rows: int, seed: int = 0, *, bias: float = 1.0, decisions: bool = False) -> pa.Table:
    """Make the table in memory."""
    return pa.concat_tables(part() for part in SyntheticLending(rows, seed, bias=bias, decisions=decisions).parts)


def write_lending_table(
    folder: str | Path, rows: int, seed: int = 0, *, bias: float = 1.0, decisions: bool = False
) -> None:
    """Write the same rows as a folder of Parquet files, one block at a time."""
    from pyarrow import parquet

    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, part in enumerate(SyntheticLending(rows, seed, bias=bias, decisions=decisions).parts):
        parquet.write_table(part(), Path(folder) / f"part-{number:05}.parquet")


def _block(start: int, n: int, seed: int, bias: float, decisions: bool, wanted: Sequence[str] = ()) -> pa.Table:
    rng = np.random.default_rng([seed, start])

    def words(names: str, codes: np.ndarray) -> pa.Array:
        return pa.array(names.split()).take(codes.astype(np.int8))

    female = rng.random(n) < 0.45
    ethnicity = rng.choice(4, n, p=[0.6, 0.2, 0.12, 0.08])
    burden = bias * (female + 0.7 * (ethnicity == 1))
    age = rng.integers(20, 70, n)
    ability = rng.normal(size=n)
    log_income = 0.35 * ability + rng.normal(0, 0.3, n) - 0.25 * burden
    credit = 0.8 * ability + rng.normal(0, 0.6, n) - 0.15 * burden
    debt = rng.beta(2, 5, n)
    years = np.round((age - 18) * rng.beta(2, 3, n) * np.exp(-0.2 * burden))
    job = np.where(rng.random(n) < 0.1 + 0.3 * bias * female, 0, rng.integers(1, 5, n))
    merit = 1.1 * credit + 1.2 * log_income - 3 * (debt - 0.29) + 0.03 * (years - 10) - 0.3 * (job == 0)
    columns = {
        "applicant_id": np.arange(start + 1, start + n + 1),
        "sex": words("M F", female),
        "ethnicity": words("A B C D", ethnicity),
        "age": age,
        "income": np.round(52_000 * np.exp(log_income), 2),
        "credit_score": np.clip(np.round(680 + 60 * credit), 300, 850).astype(np.int64),
        "debt_ratio": debt.round(3),
        "years_employed": pa.array(years.astype(np.int64), mask=rng.random(n) < 0.02),
        "employment": words("part_time salaried hourly self_employed contract", job),
        "purpose": words("car home education business consolidation", rng.integers(0, 5, n)),
        "homeowner": rng.random(n) < 0.2 + 0.008 * (age - 20) + 0.1 * np.tanh(ability),
        "repaid": words("no yes", merit + 0.8 - 0.5 * burden + rng.logistic(size=n) > 0),
    }
    if decisions:
        score = (1 / (1 + np.exp(0.4 * burden - merit - 0.8 - rng.normal(0, 0.4, n)))).round(4)
        columns |= {"score": score, "approved": words("no yes", score >= 0.5)}
    return pa.table(columns).select(wanted or list(columns))
