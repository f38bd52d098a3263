"""Seeded synthetic tables of loans, job applicants and pay, each with a bias against women and one ethnic group."""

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
        "sex": _words("M F", female),
        "ethnicity": _words("A B C D", ethnicity),
        "age": age,
        "income": np.round(52_000 * np.exp(log_income), 2),
        "credit_score": np.clip(np.round(680 + 60 * credit), 300, 850).astype(np.int64),
        "debt_ratio": debt.round(3),
        "years_employed": pa.array(years.astype(np.int64), mask=rng.random(n) < 0.02),
        "employment": _words("part_time salaried hourly self_employed contract", job),
        "purpose": _words("car home education business consolidation", rng.integers(0, 5, n)),
        "homeowner": rng.random(n) < 0.2 + 0.008 * (age - 20) + 0.1 * np.tanh(ability),
        "repaid": _words("no yes", merit + 0.8 - 0.5 * burden + rng.logistic(size=n) > 0),
    }
    if decisions:
        score = (1 / (1 + np.exp(0.4 * burden - merit - 0.8 - rng.normal(0, 0.4, n)))).round(4)
        columns |= {"score": score, "approved": _words("no yes", score >= 0.5)}
    return pa.table(columns).select(wanted or list(columns))


def hiring_table(rows: int, seed: int = 0) -> pa.Table:
    """Make job applicants. The screening tool marks down ethnicity B, and the interview marks down women."""
    rng = np.random.default_rng([seed, 1])
    female, ethnicity = rng.random(rows) < 0.48, rng.choice(4, rows, p=[0.55, 0.22, 0.15, 0.08])
    skill, years = rng.normal(size=rows), rng.poisson(6, rows)
    score = 60 + 10 * skill + 0.8 * (years - 6) - 5 * (ethnicity == 1) + rng.normal(0, 6, rows)
    screened = score.round() >= 60
    interviewed = screened & (rng.random(rows) < 0.7)
    hired = interviewed & (0.6 * skill - 0.5 * female + rng.normal(size=rows) > 0.3)
    columns = {
        "applicant_id": np.arange(1, rows + 1),
        "sex": _words("M F", female),
        "ethnicity": _words("A B C D", ethnicity),
        "department": _words("sales support engineering", rng.integers(0, 3, rows)),
        "years_experience": years,
        "score": score.round().clip(0, 100).astype(np.int64),
        "stage": _words("applied screened interviewed hired", np.sum([screened, interviewed, hired], axis=0)),
        "hired": _words("no yes", hired),
    }
    return pa.table(columns)


def payroll_table(rows: int, seed: int = 0) -> pa.Table:
    """Make employees. Women hold lower grades, and like for like are paid 3% less: in sales, 7% less."""
    rng = np.random.default_rng([seed, 2])
    female, ethnicity = rng.random(rows) < 0.48, rng.choice(4, rows, p=[0.55, 0.22, 0.15, 0.08])
    category, tenure = rng.integers(0, 4, rows), rng.gamma(2, 3.5, rows).round(1)
    grade = np.clip(2.4 + 0.1 * tenure - 0.4 * female - 0.2 * (ethnicity == 1) + rng.normal(size=rows), 1, 6).round()
    log_pay = 0.16 * grade + 0.008 * tenure + np.array([0.05, 0, 0.25, -0.1])[category] + rng.normal(0, 0.08, rows)
    salary = 28_000 * np.exp(log_pay - np.where(category == 0, 0.07, 0.03) * female)
    bonus = salary * rng.beta(2, 20, rows) * (rng.random(rows) < 0.2 + 0.12 * grade)
    columns = {
        "employee_id": np.arange(1, rows + 1),
        "sex": _words("M F", female),
        "ethnicity": _words("A B C D", ethnicity),
        "category": _words("sales support engineering operations", category),
        "grade": _words("G1 G2 G3 G4 G5 G6", grade - 1),
        "tenure": tenure,
        "salary": salary.round(),
        "bonus": bonus.round(),
    }
    return pa.table(columns)


DEMO_TABLES = {
    "loans.parquet": partial(lending_table, 20_000, decisions=True),
    "applicants.csv": partial(hiring_table, 12_000),
    "payroll.csv": partial(payroll_table, 4_000),
}
"""The files that the manual's guides use, and how each is made."""


def _words(names: str, codes: np.ndarray) -> pa.Array:
    return pa.array(names.split()).take(codes.astype(np.int8))
