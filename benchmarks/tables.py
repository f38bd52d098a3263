"""The public tables, with the roles that benchmarks and tests give them."""

from typing import NamedTuple

import fairast_scale as fs
from fairast_connectors.runtime.tasks import compute
from fairast_scale import Spec
from fairast_scale.training.labelled import LabelledRows
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.preparation import run_study
from fairast_scale.training.samples import FitSample, fit_base


class Public(NamedTuple):
    file: str
    spec: Spec


_INCOME = {"label": "income-per-year", "favorable": ">50K"}
_THESIS = {"protected": "race-sex", "privileged": "race-sex=1"}
_HMDA = {"label": "high_priced", "favorable": 0}

TABLES = {
    "adult": Public("adult_thesis.csv", Spec(**_INCOME, **_THESIS)),
    "compas": Public("compas_thesis.csv", Spec(label="two_year_recid", favorable="did_not_recid", **_THESIS)),
    "adult-race": Public("adult_raw.csv", Spec(**_INCOME, protected="race")),
    "compas-groups": Public(
        "compas_propublica.csv",
        Spec(label="two_year_recid", favorable=0, protected=["race", "sex"], exclude=["decile_score", "score_text"]),
    ),
    # Its columns are anonymised. The excluded ones are commonly read as age, marital status, ethnicity and citizenship.
    "credit": Public(
        "credit_approval.csv", Spec(label="A16", favorable="+", protected="A1", exclude=["A2", "A4", "A5", "A7", "A13"])
    ),
    "acs": Public("acs_income", Spec(label="PINCP", favorable=1, protected="SEX", privileged="SEX=1")),
    "hmda": Public("hmda_2018.parquet", Spec(**_HMDA, protected="race")),
    "hmda-ethnicity": Public("hmda_2018.parquet", Spec(**_HMDA, protected="ethnicity")),
    "boston": Public("boston_mortgages.csv", Spec(label="approve", favorable=1, protected="race")),
}


def encoded_split(source, spec, **options):
    """Return the training rows, the test rows and the problem, just as `recommend` with these options has them."""

    def encode(study):
        [split] = compute([study.data.split], "")
        unseen = LabelledRows.join(compute(study.data.map_test_rows(lambda rows, _: rows, study.data.split, None), ""))
        sample = FitSample.of((split.pool, unseen), study.config, study.options.seed)
        return sample.training_rows, sample.scoring_rows, fit_base(sample, study.config.learner)

    return run_study(fs.read(source), spec, TrainingOptions(**options), encode)


def training_rows(source, spec, **options):
    """Return the rows that `recommend` with these options trains on, before they are encoded."""
    [split] = run_study(
        fs.read(source), spec, TrainingOptions(**options), lambda study: compute([study.data.split], "")
    )
    return split.pool
