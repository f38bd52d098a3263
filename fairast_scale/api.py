"""The Python API. Each call imports what it needs, so that importing the package stays quick.

Options have the command line's names, with underscores. `takes` turns their declarations into keywords, and
``python -m docs.reference`` writes those into the package's type stub and the reference page.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

import fairast_connectors
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.individual.options import IndividualOptions
from fairast_scale.cluster import check_cluster
from fairast_scale.model.options import PredictOptions
from fairast_scale.options import Options
from fairast_scale.schema.spec import Spec
from fairast_scale.signatures import takes
from fairast_scale.source import SourceOptions
from fairast_scale.training.options import CompareOptions, RecommendOptions, TrainingOptions

if TYPE_CHECKING:
    from fairast_connectors.table import Table
    from fairast_scale.analyses.audit.result import Audit
    from fairast_scale.analyses.individual.result import IndividualFairness
    from fairast_scale.analyses.predict.run import Prediction
    from fairast_scale.analyses.profile.result import Profile
    from fairast_scale.analyses.recommend.results import Comparison, Mitigation, Recommendation
    from fairast_scale.analyses.result import Result
    from fairast_scale.model.fitted import Model

Found = TypeVar("Found", bound="Result")


@takes(SourceOptions)
def read(source: object, **options: Any) -> Table:
    """Locate a table without reading it.

    Parameters
    ----------
    source : str, path, dataframe or Engine
        A file, folder, glob, object-store URL or database URL; a pandas, Dask or Arrow table; a SQLAlchemy engine.

    Returns
    -------
    Table
        Every other call takes it as its source. Its ``compute()`` gives pandas, and its ``to_dask()`` Dask.

    Examples
    --------
    >>> homeowners = fs.read("loans.parquet", where="homeowner")
    """
    check_cluster()
    given = {name: value for name, value in SourceOptions.of(options).to_dict().items() if value is not None}
    return fairast_connectors.read(source, **given)


def _analyse(analysis: Callable[..., Found], source: object, *arguments: Spec | Options) -> Found:
    table = read(source)
    result = analysis(table, *arguments)
    object.__setattr__(result, "source_version", table.version)
    return result


@takes(Options)
def profile(source: object, spec: Spec) -> Profile:
    """Summarise the columns, and the label's base rate in each group.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns.

    Returns
    -------
    Profile

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex")
    >>> fs.profile("loans.parquet", spec).disparate_impact
    """
    from fairast_scale.analyses.profile.result import profile_table

    return _analyse(profile_table, source, spec)


@takes(AuditOptions)
def audit(source: object, spec: Spec, **options: Any) -> Audit:
    """Test decisions, scores or amounts for disparities between groups.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns.

    Returns
    -------
    Audit
        Its ``verdict`` is the headline, and its ``tables`` hold each group's figures.

    Examples
    --------
    >>> spec = fs.Spec(favorable="yes", protected=["sex", "ethnicity"])
    >>> fs.audit("loans.parquet", spec, decision="approved").verdict
    """
    from fairast_scale.analyses.audit.run import audit_table

    return _analyse(audit_table, source, spec, AuditOptions.of(options))


@takes(IndividualOptions)
def individual_fairness(source: object, spec: Spec, **options: Any) -> IndividualFairness:
    """Measure whether similar people get the same outcome.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns.

    Returns
    -------
    IndividualFairness

    Examples
    --------
    >>> spec = fs.Spec(favorable="yes", protected="sex", exclude=["score", "repaid"])
    >>> print(fs.individual_fairness("loans.parquet", spec, decision="approved"))
    """
    from fairast_scale.analyses.individual.run import measure_table

    return _analyse(measure_table, source, spec, IndividualOptions.of(options))


@takes(RecommendOptions)
def recommend(source: object, spec: Spec, **options: Any) -> Recommendation:
    """Find the model to deploy: race the algorithms that suit the table, and test the best.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.

    Returns
    -------
    Recommendation
        Its ``recommendations`` are in order of merit, and its ``model`` is the first, as it was tested.

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude="score")
    >>> print(fs.recommend("loans.parquet", spec, measure="SP", decision="approved"))
    """
    from fairast_scale.analyses.recommend.run import recommend_for

    return _analyse(recommend_for, source, spec, RecommendOptions.of(options))


@takes(CompareOptions)
def compare(source: object, spec: Spec, **options: Any) -> Comparison:
    """Measure algorithms and the baseline over repeated 70/30 splits.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude=["score", "approved"])
    >>> fs.compare("loans.parquet", spec, measure="SP", algorithm=["Rew", "CR"]).to_frame()
    """
    from fairast_scale.analyses.recommend.compare import compare_on

    return _analyse(compare_on, source, spec, CompareOptions.of(options))


@takes(TrainingOptions)
def mitigate(source: object, spec: Spec, **options: Any) -> Mitigation:
    """Fit and test one algorithm.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.

    Returns
    -------
    Mitigation
        Its ``model`` predicts, and can be saved.

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude=["score", "approved"])
    >>> fs.mitigate("loans.parquet", spec, measure="SP", algorithm="Rew").model.save("model.json")
    """
    from fairast_scale.analyses.recommend.mitigate import mitigate_with

    return _analyse(mitigate_with, source, spec, TrainingOptions.of(options))


@takes(Options)
def load_model(path: str | PathLike[str], *, trust: bool | Sequence[str] = ()) -> Model:
    """Open a saved model. This imports no Dask, and neither does deciding one row with it.

    Parameters
    ----------
    path : str or path
        A file that `mitigate` or `recommend` saved.
    trust : bool or list of str, optional
        The types of your own classifier that skops may rebuild, or True for all.

    Returns
    -------
    Model

    Examples
    --------
    >>> fs.load_model("model.json").predict("loans.parquet")
    """
    from fairast_scale.model.fitted import Model

    return Model.load(os.fspath(path), trust)


def _loaded(model: Model | str | PathLike[str]) -> Model:
    return load_model(model) if isinstance(model, str | PathLike) else model


@takes(PredictOptions)
def predict(
    model: Model | str | PathLike[str], source: object, output: str | PathLike[str], **options: Any
) -> Prediction:
    """Write a model's decisions for a table of any size, whole or not at all.

    Parameters
    ----------
    model : Model, str or path
        From `load_model`, or a result's ``model``; or a model file.
    source : Table, or whatever `read` takes
        The people to decide on.
    output : str or path
        A Parquet or CSV file, or a folder.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> print(fs.predict("model.json", "loans.parquet", "decisions.parquet", scores=True, reasons=3))
    """
    from fairast_scale.analyses.predict.run import write_decisions

    write = partial(write_decisions, _loaded(model), output=os.fspath(output), options=PredictOptions.of(options))
    return _analyse(write, source)


@takes(Options)
def export(model: Model | str | PathLike[str], *, onnx: str | PathLike[str]) -> None:
    """Write a deterministic model's preprocessing, rule and cut-off as one ONNX graph.

    The graph has one [N, 1] input for each source column, and the outputs ``score`` and ``favorable``.

    Parameters
    ----------
    model : Model, str or path
        From `load_model`, or a result's ``model``; or a model file.
    onnx : str or path
        The file to write.

    Returns
    -------
    None

    Examples
    --------
    >>> fs.export("model.json", onnx="model.onnx")
    """
    from fairast_connectors.output.files import check_apart, write_bytes
    from fairast_scale.model.user.inputs import library

    library("onnx", "Exporting", "fairast-scale[onnx]")
    from fairast_scale.model.export.run import to_onnx

    check_apart({"--onnx": os.fspath(onnx)}, {"MODEL": os.fspath(model)} if isinstance(model, str | PathLike) else {})
    write_bytes(os.fspath(onnx), to_onnx(_loaded(model)))
