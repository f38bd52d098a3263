"""The keys of a job file. Those that are also options of the command line come from their one declaration."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, create_model, model_validator
from pydantic.json_schema import GenerateJsonSchema

from fairast_connectors.runtime.errors import unknown_name
from fairast_jobs.jobfile.steps import READ, STEPS, WRITTEN
from fairast_scale.cluster import ClusterOptions
from fairast_scale.options import Option, Options
from fairast_scale.schema.spec import Spec
from fairast_scale.source import SourceOptions

MAX_SYNTHETIC_ROWS = 10_000_000
DEFAULT_TIMEOUT = "2 hours"

Name = Annotated[str, Field(pattern=r"^\w([\w .-]*\w)?$", max_length=100)]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Value = str | bool | int | float | date


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_nearest_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return given


def _annotation(declared: Option) -> Any:
    one: Any = Any if declared.type is object else declared.type
    if declared.metavar == "YYYY-MM-DD":
        one = str | date
    elif declared.metavar == "VERSION":
        one = str | int
    elif declared.metavar in (*READ, *WRITTEN):
        one = Text
    return one | list[one] if declared.many and one is not Any else one


def _fields(*classes: type[Options]) -> dict[str, Any]:
    """Give each option a key. Its values are checked by the class that declares it, once defaults are merged in."""
    return {
        name: (
            _annotation(declared) | None,
            Field(None, description=declared.help, examples=list(declared.choices) or None),
        )
        for options in classes
        for name, declared in options.declared().items()
    }


def _step_sections() -> dict[str, Any]:
    return {
        name: (
            create_model(f"{name.title()}Step", __base__=StrictModel, **_fields(step.options)) | None,
            Field(None, description=step.help),
        )
        for name, step in STEPS.items()
    }


class Synthetic(StrictModel):
    """A synthetic lending table with today's `score` and `approved`, for trying things out."""

    kind: Literal["synthetic"]
    rows: int = Field(20_000, ge=1, le=MAX_SYNTHETIC_ROWS)
    seed: int = Field(0, ge=0)
    bias: float = Field(1.0, ge=0, le=10)
    """The strength of the planted bias; 0 for none."""


class WindowSection(StrictModel):
    column: Text | None = None
    """The column of dates or timestamps."""
    period: str | None = None
    """Such as 'last 30 days' or 'previous quarter'."""
    lag: str | None = None
    """How far the window stays behind the date of the run, for labels that arrive late. Such as '14 days'."""


class LimitSection(StrictModel):
    min: FiniteFloat | None = None
    """The lowest value that passes."""
    max: FiniteFloat | None = None
    """The highest value that passes."""
    only_significant: bool = False
    """Let a value pass that is past `min` or `max`, if that could be chance."""
    drift: Literal["previous"] | date | int | None = None
    """Breach on a change beyond sampling noise: from the last window that doesn't overlap ('previous'),
    the window as of a date, or the run with this number."""
    change: FiniteFloat = Field(0.0, ge=0)
    """The largest drift to accept, however significant."""
    significance: float = Field(0.01, gt=0, lt=1)
    """The chance that noise alone counts as drift, in any group, in one run."""


_Options: Any = create_model("Options", __base__=StrictModel, **_fields(SourceOptions, Spec), **_step_sections())


class Settings(_Options):
    """What a scan sets, and what `defaults` and `overrides` can set for it."""

    source: Text | Synthetic | None = None
    """A path, glob, object-store URL or SQLAlchemy URL."""
    steps: list[Annotated[str, Field(examples=list(STEPS))]] | None = None
    """What to run. Default: each step that has a section."""
    window: WindowSection | Literal[False] | None = None
    """The days to cover. Default: all rows."""
    limits: dict[str, LimitSection | Literal[False]] | None = None
    """By measure. `false` drops an inherited limit."""


class ForEach(StrictModel):
    column: Text | None = None
    """Repeat the scan for each value of this column."""
    ignore: list[Value] = []
    """Values that are neither scanned nor missed."""
    overrides: dict[str, Settings] = {}
    """Other settings for some values."""


class Defaults(Settings):
    for_each: ForEach | Literal[False] | None = None
    timeout: str = DEFAULT_TIMEOUT
    """How long the scan may take with all its slices, in seconds, minutes or hours. Past that it fails."""


class ScanSection(Defaults):
    name: Name
    """History and alerts are kept under this name."""


class ScheduleSection(StrictModel):
    cron: str | None = None
    """Minute, hour, day, month and weekday."""
    timezone: str = "UTC"
    """Such as 'Europe/Berlin'. Windows count days in this zone too."""
    missed: Literal["run_once", "skip"] = "run_once"
    """What to do about times that passed while no scheduler ran, or while the job was still running."""


class Output(StrictModel):
    history: Text | None = None
    """A SQLite file or a PostgreSQL URL. Default: fairast-history.db beside this file."""
    reports: Text | None = None
    """A folder or object-store URL. Default: no reports."""
    formats: list[Literal["html", "json", "csv"]] = ["html", "json"]


class WebhookSection(StrictModel):
    url: Text
    format: Literal["slack", "teams"] | None = None
    """Default: 'teams' for Microsoft's hosts, else 'slack', which also carries the alerts as data."""


class Notify(StrictModel):
    webhooks: list[Text | WebhookSection] = []
    """URLs that hear of each breach, failure and recovery."""
    metrics_file: Text | None = None
    """A .prom file for Prometheus's textfile collector."""
    pushgateway: Text | None = None
    """The URL of a Prometheus Pushgateway."""


_Cluster: Any = create_model("Cluster", __base__=StrictModel, **_fields(ClusterOptions))


class JobFile(_Cluster):
    """A fairast job. In a path or URL, ${NAME} is an environment variable and ${file:PATH} is a file's content."""

    name: Name | None = None
    """History and alerts are kept under this name. Default: the file's, without .toml."""
    schedule: ScheduleSection = Field(default_factory=ScheduleSection)
    output: Output = Field(default_factory=Output)
    notify: Notify = Field(default_factory=Notify)
    defaults: Defaults | None = None
    """What every scan starts from."""
    scan: list[ScanSection] = Field(min_length=1)


class _ForToml(GenerateJsonSchema):
    """TOML has no null, and a key needs no title that repeats it."""

    def nullable_schema(self, schema: Any) -> Any:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Any:
        unset = schema.get("default") is None
        return self.generate_inner(schema["schema"]) if unset else super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema() -> dict[str, Any]:
    return {"$schema": _ForToml.schema_dialect, **JobFile.model_json_schema(schema_generator=_ForToml)}
