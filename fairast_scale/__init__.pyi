# Written by `python -m docs.reference`. Change api.py or the options, and run that again.

from collections.abc import Sequence
from os import PathLike

from fairast_connectors.runtime.errors import InputError as InputError
from fairast_connectors.runtime.errors import RunError as RunError
from fairast_connectors.table import Table as Table
from fairast_scale.analyses.audit.result import Audit as Audit
from fairast_scale.analyses.audit.result import GroupAudit as GroupAudit
from fairast_scale.analyses.audit.result import GroupTable as GroupTable
from fairast_scale.analyses.individual.result import IndividualFairness as IndividualFairness
from fairast_scale.analyses.predict.run import Prediction as Prediction
from fairast_scale.analyses.profile.result import Profile as Profile
from fairast_scale.analyses.recommend.results import Candidate as Candidate
from fairast_scale.analyses.recommend.results import Change as Change
from fairast_scale.analyses.recommend.results import Comparison as Comparison
from fairast_scale.analyses.recommend.results import Finalist as Finalist
from fairast_scale.analyses.recommend.results import Mitigation as Mitigation
from fairast_scale.analyses.recommend.results import Recommendation as Recommendation
from fairast_scale.analyses.result import Result as Result
from fairast_scale.model.fitted import Decision as Decision
from fairast_scale.model.fitted import Model as Model
from fairast_scale.schema.spec import Spec as Spec

__version__: str
EXPORTS: dict[str, list[str]]

def read(
    source: object,
    *,
    table: str | None = None,
    query: str | None = None,
    where: str | None = None,
    connections: int | None = None,
    connect_args: object = (),
    lock_timeout: float | None = None,
    query_timeout: float | None = None,
    source_version: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    first_year: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    header_rows: int | None = None,
    names: str | Sequence[str] = (),
) -> Table:
    """Locate a table without reading it.

    Parameters
    ----------
    source : str, path, dataframe or Engine
        A file, folder, glob, object-store URL or database URL; a pandas, Dask or Arrow table; a SQLAlchemy engine.
    table : str, optional
        The table or view to read from a database.
    query : str, optional
        A SELECT statement to read instead of a table.
    where : str, optional
        A SQL condition that rows must meet. It works on files too.
    connections : int, optional
        The most connections that read at once.
    connect_args : NAME=VALUE, or a list, optional
        An argument for the database driver, such as a key file. ${NAME} in a value is taken from the environment.
    lock_timeout : float, optional
        The seconds to wait for a locked table. Default: 30.
    query_timeout : float, optional
        The seconds to wait for a database that sends nothing. Default: 3600.
    source_version : str, optional
        The Delta version, or Iceberg snapshot, tag or branch, to read. Default: the current one.
    decimal : '.' or ',', optional
        The decimal mark of numbers in text, if it is ambiguous.
    date_format : str, optional
        How text spells dates, if it is ambiguous.
    first_year : int, optional
        The earliest year that a year of two digits stands for.
    sheet : str, optional
        The sheet to read from a workbook that has several.
    encoding : str, optional
        The encoding of a CSV file. Default: UTF-8.
    delimiter : str, optional
        What separates a CSV file's cells, if it is not found.
    header_rows : int, optional
        The lines of a file's header: 2 with a line of units, 0 with none.
    names : str | Sequence[str], optional
        The column names of a file that has no header.

    Returns
    -------
    Table
        Every other call takes it as its source. Its ``compute()`` gives pandas, and its ``to_dask()`` Dask.

    Examples
    --------
    >>> homeowners = fs.read("loans.parquet", where="homeowner")
    """

def profile(
    source: object,
    spec: Spec,
) -> Profile:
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

def audit(
    source: object,
    spec: Spec,
    *,
    using: object | None = None,
    using_column: str | Sequence[str] = (),
    trust: bool = False,
    decision: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    amount: str | None = None,
    log: bool = False,
    lower_is_better: bool = False,
    stages: object = (),
    count: str | None = None,
    weight: str | None = None,
    by: str | Sequence[str] = (),
    period: str | None = None,
    control: str | Sequence[str] = (),
    outliers: str | PathLike[str] | None = None,
    outlier_rows: int = 100,
    threshold: object = (),
    search: bool = True,
    search_rows: int = 50000,
    preset: str | None = None,
    audit_date: str | None = None,
    distribution_date: str | None = None,
    data_description: str | None = None,
    auditor: str | None = None,
    exclude_small: str | None = None,
    small_categories: str | None = None,
    variable_pay: str | None = None,
    basic_pay: bool = False,
    seed: int = 0,
) -> Audit:
    """Test decisions, scores or amounts for disparities between groups.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns.
    using : MODEL, optional
        Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.
    using_column : str | Sequence[str], optional
        The model's inputs in their order, if it does not know their names.
    trust : bool, default False
        Open a model file that can run code, such as a pickle.
    decision : str, optional
        The column that holds the decisions made.
    score : str, optional
        The column that holds a score, instead of a decision.
    cutoff : float, optional
        A score at or above this is favourable.
    amount : str, optional
        The column that holds pay, a price or a limit, instead.
    log : bool, default False
        With `control`, explain the amount's logarithm, as is usual for pay.
    lower_is_better : bool, default False
        A lower amount, or a score at or below the cut-off, is favourable.
    stages : A,B,C, or a list, optional
        The decision is the furthest of these stages that a person reached.
    count : str, optional
        The column that says how many people each row stands for.
    weight : str, optional
        The column that holds sampling weights.
    by : str | Sequence[str], optional
        Also compare groups within each model, region or period.
    period : 'day' or 'week' or 'month' or 'quarter' or 'year', optional
        How `by` rounds times. Default: dates by day, timestamps by month.
    control : str | Sequence[str], optional
        Also compare like for like, by a regression on this column.
    outliers : str | PathLike[str], optional
        Write the rows furthest from what their controls predict.
    outlier_rows : int, default 100
        How many of those rows.
    threshold : MEASURE=X, or a list, optional
        A limit. Default: SP=0.8 (the impact ratio), unfavorable_ratio=1.5, 0.05 for the gaps in TPR, FPR, PPV and EO,
        and for an amount relative_gap=0.05 and standardized_gap=0.2.
    search : bool, default True
        Search a sample for proxies and ill-treated subgroups.
    search_rows : int, default 50000
        The most rows in that sample.
    preset : 'll144' or 'pay-gap', optional
        A report to publish: New York City's Local Law 144, or the EU's pay gap.
    audit_date : str, optional
        ll144: the date of the audit.
    distribution_date : str, optional
        ll144: the date on which the employer began using the tool.
    data_description : str, optional
        ll144: the source and explanation of the data.
    auditor : str, optional
        ll144: the independent auditor.
    exclude_small : str, optional
        ll144: give categories under 2% no impact ratio, with this justification.
    small_categories : 'publish' or 'withhold', optional
        ll144: what to do with the outcomes of categories under 5 people.
    variable_pay : str, optional
        pay-gap: the column of bonuses and other variable pay.
    basic_pay : bool, default False
        pay-gap: the amount is the basic wage alone, so add variable pay to it.
    seed : int, default 0
        The seed of every random choice.

    Returns
    -------
    Audit
        Its ``verdict`` is the headline, and its ``tables`` hold each group's figures.

    Examples
    --------
    >>> spec = fs.Spec(favorable="yes", protected=["sex", "ethnicity"])
    >>> fs.audit("loans.parquet", spec, decision="approved").verdict
    """

def individual_fairness(
    source: object,
    spec: Spec,
    *,
    using: object | None = None,
    using_column: str | Sequence[str] = (),
    trust: bool = False,
    decision: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    lower_is_better: bool = False,
    radius: float | None = None,
    space: str = "features",
    scaling: object | None = None,
    exact: bool = False,
    evidence: int = 0,
    show_features: bool = False,
    relabel: str | PathLike[str] | None = None,
    seed: int = 0,
) -> IndividualFairness:
    """Measure whether similar people get the same outcome.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns.
    using : MODEL, optional
        Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.
    using_column : str | Sequence[str], optional
        The model's inputs in their order, if it does not know their names.
    trust : bool, default False
        Open a model file that can run code, such as a pickle.
    decision : str, optional
        The column that holds the decisions made.
    score : str, optional
        The column that holds a score, instead of a decision.
    cutoff : float, optional
        A score at or above this is favourable.
    lower_is_better : bool, default False
        A score at or below the cut-off is favourable.
    radius : float, optional
        People within this distance are similar. Default: the median distance to the 10th nearest distinct row.
    space : 'features' or 'original' or 'transformed', default 'features'
        Measure distance on the features, on those and the protected columns, or in the paper's transformed space.
    scaling : JSON, optional
        The `scaling` of an earlier result, to keep distances comparable.
    exact : bool, default False
        Count every pair, even where that takes many minutes.
    evidence : int, default 0
        List this many of the closest pairs across groups with different outcomes.
    show_features : bool, default False
        Show the features of the people in those pairs. Default: 5 pairs.
    relabel : str | PathLike[str], optional
        Write the table with each outcome set to its neighbours'.
    seed : int, default 0
        The seed of the sample behind an estimate.

    Returns
    -------
    IndividualFairness

    Examples
    --------
    >>> spec = fs.Spec(favorable="yes", protected="sex", exclude=["score", "repaid"])
    >>> print(fs.individual_fairness("loans.parquet", spec, decision="approved"))
    """

def recommend(
    source: object,
    spec: Spec,
    *,
    using: object | None = None,
    using_column: str | Sequence[str] = (),
    trust: bool = False,
    measure: str,
    protocol: str = "standard",
    model: object = "auto",
    algorithm: object = (),
    tolerance: float | None = None,
    utility: str = "balanced_accuracy",
    blind: bool | None = None,
    approval_rate: float | None = None,
    decision: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    lower_is_better: bool = False,
    time_limit: float = 600.0,
    seed: int = 0,
    save: str | PathLike[str] | None = None,
    random: bool = False,
    technique: str | Sequence[str] = (),
    strict: bool = False,
    extra_algorithm: object = (),
    sample_runs: int = 3,
    top: int | None = None,
    time_budget: float | None = None,
) -> Recommendation:
    """Find the model to deploy: race the algorithms that suit the table, and test the best.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.
    using : MODEL, optional
        Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.
    using_column : str | Sequence[str], optional
        The model's inputs in their order, if it does not know their names.
    trust : bool, default False
        Open a model file that can run code, such as a pickle.
    measure : str
        The fairness measure to improve: SP, EO, TPR, FPR, TNR, FNR, PPV, FDR, C, IndFair, or its full name.
    protocol : 'standard' or 'thesis', default 'standard'
        'thesis' follows the FairAST thesis.
    model : NAME, default 'auto'
        The base model: logistic, boosting, or auto for the better.
    algorithm : A, or a list, optional
        Use this algorithm only. May repeat.
    tolerance : float, optional
        The gap to accept. Default: 0.05 for SP, else 0.02.
    utility : 'balanced_accuracy' or 'accuracy' or 'f1', default 'balanced_accuracy'
        What to maximise within the tolerance.
    blind : bool, optional
        Whether to leave out algorithms that read the group when they decide. Default: unless named.
    approval_rate : float, optional
        The share of people to approve. Default: today's, else the one with the best utility.
    decision : str, optional
        The decisions in use today, which a model must improve on.
    score : str, optional
        An existing model's scores, to correct without retraining it.
    cutoff : float, optional
        The score from which today's decision is favourable.
    lower_is_better : bool, default False
        A low score is the favourable one.
    time_limit : float, default 600.0
        Seconds that one fit of one candidate may take.
    seed : int, default 0
        The seed of every random choice.
    save : str | PathLike[str], optional
        Write the model that is shown, just as it was tested.
    random : bool, default False
        Admit algorithms that decide some cases by lottery.
    technique : 'pre' or 'in' or 'post', optional
        Only algorithms of this stage.
    strict : bool, default False
        Only algorithms that optimise the measure itself.
    extra_algorithm : MODULE:CLASS, or a list, optional
        Add your own algorithm.
    sample_runs : int, default 3
        The most samples that a candidate is tried on in a round.
    top : int, optional
        How many finalists get the final test. Default: up to 3 that could win.
    time_budget : float, optional
        Seconds after which sample runs stop, with the best so far.

    Returns
    -------
    Recommendation
        Its ``recommendations`` are in order of merit, and its ``model`` is the first, as it was tested.

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude="score")
    >>> print(fs.recommend("loans.parquet", spec, measure="SP", decision="approved"))
    """

def compare(
    source: object,
    spec: Spec,
    *,
    using: object | None = None,
    using_column: str | Sequence[str] = (),
    trust: bool = False,
    measure: str,
    protocol: str = "standard",
    model: object = "auto",
    algorithm: object = (),
    tolerance: float | None = None,
    utility: str = "balanced_accuracy",
    blind: bool | None = None,
    approval_rate: float | None = None,
    decision: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    lower_is_better: bool = False,
    time_limit: float = 600.0,
    seed: int = 0,
    random: bool = False,
    technique: str | Sequence[str] = (),
    strict: bool = False,
    extra_algorithm: object = (),
    runs: int = 10,
) -> Comparison:
    """Measure algorithms and the baseline over repeated 70/30 splits.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.
    using : MODEL, optional
        Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.
    using_column : str | Sequence[str], optional
        The model's inputs in their order, if it does not know their names.
    trust : bool, default False
        Open a model file that can run code, such as a pickle.
    measure : str
        The fairness measure to improve: SP, EO, TPR, FPR, TNR, FNR, PPV, FDR, C, IndFair, or its full name.
    protocol : 'standard' or 'thesis', default 'standard'
        'thesis' follows the FairAST thesis.
    model : NAME, default 'auto'
        The base model: logistic, boosting, or auto for the better.
    algorithm : A, or a list, optional
        Use this algorithm only. May repeat.
    tolerance : float, optional
        The gap to accept. Default: 0.05 for SP, else 0.02.
    utility : 'balanced_accuracy' or 'accuracy' or 'f1', default 'balanced_accuracy'
        What to maximise within the tolerance.
    blind : bool, optional
        Whether to leave out algorithms that read the group when they decide. Default: unless named.
    approval_rate : float, optional
        The share of people to approve. Default: today's, else the one with the best utility.
    decision : str, optional
        The decisions in use today, which a model must improve on.
    score : str, optional
        An existing model's scores, to correct without retraining it.
    cutoff : float, optional
        The score from which today's decision is favourable.
    lower_is_better : bool, default False
        A low score is the favourable one.
    time_limit : float, default 600.0
        Seconds that one fit of one candidate may take.
    seed : int, default 0
        The seed of every random choice.
    random : bool, default False
        Admit algorithms that decide some cases by lottery.
    technique : 'pre' or 'in' or 'post', optional
        Only algorithms of this stage.
    strict : bool, default False
        Only algorithms that optimise the measure itself.
    extra_algorithm : MODULE:CLASS, or a list, optional
        Add your own algorithm.
    runs : int, default 10
        How many 70/30 splits to average over.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude=["score", "approved"])
    >>> fs.compare("loans.parquet", spec, measure="SP", algorithm=["Rew", "CR"]).to_frame()
    """

def mitigate(
    source: object,
    spec: Spec,
    *,
    using: object | None = None,
    using_column: str | Sequence[str] = (),
    trust: bool = False,
    measure: str,
    protocol: str = "standard",
    model: object = "auto",
    algorithm: object = (),
    tolerance: float | None = None,
    utility: str = "balanced_accuracy",
    blind: bool | None = None,
    approval_rate: float | None = None,
    decision: str | None = None,
    score: str | None = None,
    cutoff: float | None = None,
    lower_is_better: bool = False,
    time_limit: float = 600.0,
    seed: int = 0,
    save: str | PathLike[str] | None = None,
) -> Mitigation:
    """Fit and test one algorithm.

    Parameters
    ----------
    source : Table, or whatever `read` takes
        The people, one to a row.
    spec : Spec
        The roles of the columns. It must name a label.
    using : MODEL, optional
        Score the table with your own model: a LightGBM, XGBoost, ONNX, skops or fairast file.
    using_column : str | Sequence[str], optional
        The model's inputs in their order, if it does not know their names.
    trust : bool, default False
        Open a model file that can run code, such as a pickle.
    measure : str
        The fairness measure to improve: SP, EO, TPR, FPR, TNR, FNR, PPV, FDR, C, IndFair, or its full name.
    protocol : 'standard' or 'thesis', default 'standard'
        'thesis' follows the FairAST thesis.
    model : NAME, default 'auto'
        The base model: logistic, boosting, or auto for the better.
    algorithm : A, or a list, optional
        Use this algorithm only. May repeat.
    tolerance : float, optional
        The gap to accept. Default: 0.05 for SP, else 0.02.
    utility : 'balanced_accuracy' or 'accuracy' or 'f1', default 'balanced_accuracy'
        What to maximise within the tolerance.
    blind : bool, optional
        Whether to leave out algorithms that read the group when they decide. Default: unless named.
    approval_rate : float, optional
        The share of people to approve. Default: today's, else the one with the best utility.
    decision : str, optional
        The decisions in use today, which a model must improve on.
    score : str, optional
        An existing model's scores, to correct without retraining it.
    cutoff : float, optional
        The score from which today's decision is favourable.
    lower_is_better : bool, default False
        A low score is the favourable one.
    time_limit : float, default 600.0
        Seconds that one fit of one candidate may take.
    seed : int, default 0
        The seed of every random choice.
    save : str | PathLike[str], optional
        Write the model that is shown, just as it was tested.

    Returns
    -------
    Mitigation
        Its ``model`` predicts, and can be saved.

    Examples
    --------
    >>> spec = fs.Spec(label="repaid", favorable="yes", protected="sex", exclude=["score", "approved"])
    >>> fs.mitigate("loans.parquet", spec, measure="SP", algorithm="Rew").model.save("model.json")
    """

def load_model(
    path: str | PathLike[str],
    *,
    trust: bool | Sequence[str] = (),
) -> Model:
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

def predict(
    model: Model | str | PathLike[str],
    source: object,
    output: str | PathLike[str],
    *,
    id: str | None = None,
    scores: bool = False,
    reasons: int = 0,
    allow_shift: str | Sequence[str] = (),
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
    id : str, optional
        The identifier, if it is not the one seen in training.
    scores : bool, default False
        Add each row's score, as decision_score.
    reasons : int, default 0
        For each refusal, add the N columns that lowered the score most.
    allow_shift : str | Sequence[str], optional
        Decide even though most values of this column are unlike those in training.

    Returns
    -------
    Prediction

    Examples
    --------
    >>> print(fs.predict("model.json", "loans.parquet", "decisions.parquet", scores=True, reasons=3))
    """

def export(
    model: Model | str | PathLike[str],
    *,
    onnx: str | PathLike[str],
) -> None:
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
