"""The Python API. Each call imports what it needs, so that importing the package stays quick.

``source`` is whatever `read` returns or accepts. Options have the command line's names, with
underscores. Calls use the active Dask client if there is one, and never change their input.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import fairast_connectors
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.cluster import check_cluster
from fairast_scale.schema.spec import Spec
from fairast_scale.source import SourceOptions
from fairast_scale.training.options import CompareOptions, RecommendOptions, TrainingOptions

if TYPE_CHECKING:
    from fairast_connectors.table import Table
    from fairast_scale.analyses.audit.result import Audit
    from fairast_scale.analyses.individual.result import IndividualFairness
    from fairast_scale.analyses.predict.run import Prediction
    from fairast_scale.analyses.profile.result import Profile
    from fairast_scale.analyses.recommend.results import Comparison, Mitigation, Recommendation
    from fairast_scale.model.fitted import Model


def read(source: Any, **options: Any) -> Table:
    """Locate a table without reading it: a path, glob, object-store or SQLAlchemy URL, or a dataframe.

    The options are those of `SourceOptions`: ``table``, ``query``, ``where`` and so on.
    """
    check_cluster()
    given = {name: value for name, value in SourceOptions.of(options).to_dict().items() if value is not None}
    return fairast_connectors.read(source, **given)


def profile(source: Any, spec: Spec) -> Profile:
    """Summarise the columns, and the label's base rate in each group."""
    from fairast_scale.analyses.profile.result import profile_table

    return profile_table(read(source), spec)


def audit(source: Any, spec: Spec, **options: Any) -> Audit:
    """Test decisions already made for disparities between groups. See `AuditOptions`."""
    from fairast_scale.analyses.audit.run import audit_table

    return audit_table(read(source), spec, AuditOptions.of(options))


def individual_fairness(source: Any, spec: Spec, **options: Any) -> IndividualFairness:
    """Measure whether similar people get the same outcome. See `IndividualOptions`."""
    from fairast_scale.analyses.individual.run import measure_table

    return measure_table(read(source), spec, IndividualOptions.of(options))


def recommend(source: Any, spec: Spec, **options: Any) -> Recommendation:
    """Race the mitigation algorithms that suit the table, and test the best. See `RecommendOptions`."""
    from fairast_scale.analyses.recommend.run import recommend_for

    return recommend_for(read(source), spec, RecommendOptions.of(options))


def compare(source: Any, spec: Spec, **options: Any) -> Comparison:
    """Measure every algorithm and the baseline over repeated 70/30 splits. See `CompareOptions`."""
    from fairast_scale.analyses.recommend.compare import compare_on

    return compare_on(read(source), spec, CompareOptions.of(options))


def mitigate(source: Any, spec: Spec, **options: Any) -> Mitigation:
    """Fit and test one ``algorithm``. The result's ``model`` predicts and can be saved. See `TrainingOptions`."""
    from fairast_scale.analyses.recommend.mitigate import mitigate_with

    return mitigate_with(read(source), spec, TrainingOptions.of(options))


def load_model(path: str | Path, *, trust: tuple[str, ...] = ()) -> Model:
    """Open a saved model. ``trust`` names the types of your own classifier that skops may rebuild."""
    from fairast_scale.model.file import load

    return load(str(path), trust)


def predict(model: Model, source: Any, output: str | Path, *, id: str | None = None) -> Prediction:
    """Write a model's decisions for a table of any size to Parquet or CSV, whole or not at all."""
    from fairast_scale.analyses.predict.run import write_decisions

    return write_decisions(model, read(source), str(output), id)
