"""A job, with its defaults merged in and every value checked."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.secrets import hide, is_secret_name
from fairast_jobs.jobfile.cron import Schedule
from fairast_jobs.jobfile.locations import LocationTemplate
from fairast_jobs.jobfile.messages import as_keys
from fairast_jobs.jobfile.schema import Synthetic
from fairast_jobs.jobfile.windows import Span, WindowRule
from fairast_jobs.limits.bounds import Bounds
from fairast_jobs.limits.drift import Drift
from fairast_scale.cluster import ClusterOptions
from fairast_scale.records import plain
from fairast_scale.report.terminal import escape_controls
from fairast_scale.schema.spec import Spec
from fairast_scale.source import SourceOptions

Limit = Bounds | Drift

_NAMES_A_FILE = re.compile("file|path|ssl|cert|verify", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Scan:
    name: str
    source: LocationTemplate | Synthetic
    source_options: Mapping[str, Any]
    connect_args: Mapping[str, Any]
    """Text among them is a `LocationTemplate`."""
    spec: Spec
    steps: Mapping[str, Mapping[str, Any]]
    """The options that were given for each step."""
    window: WindowRule | None
    limits: Sequence[Limit]
    timeout: int
    """In seconds, for all slices together."""
    slice_column: str | None = None
    ignored: Sequence[str] = ()
    overrides: Mapping[str, Scan] = field(default_factory=dict)
    settings: Mapping[str, Any]
    """The merged keys, without secrets."""

    def span(self, day: date) -> Span | None:
        """Return the days that a run as of ``day`` covers, or None for all rows."""
        return self.window.as_of(day) if self.window else None

    def variants(self) -> dict[str, Scan]:
        """Return the scan, and the form that each of its overrides gives it, by title."""
        return {self.name: self} | {f"{self.name} [{value}]": own for value, own in self.overrides.items()}

    def read_options(self) -> dict[str, Any]:
        """Return the options to read the source with, their secrets filled in."""
        filled = {name: _driver_argument(name, value) for name, value in self.connect_args.items()}
        return SourceOptions.of({**self.source_options, "connect_args": filled}).to_dict()

    def secrets(self) -> set[str]:
        arguments = {name: each for name, each in self.connect_args.items() if isinstance(each, LocationTemplate)}
        templates = [each for each in (self.source, *arguments.values()) if isinstance(each, LocationTemplate)]
        named = {each.filled() for name, each in arguments.items() if is_secret_name(name)}
        return named.union(*(each.secrets() for each in templates))

    def fingerprint(self, step: str) -> str:
        """Identify what a step's figures depend on, so that a result is only compared with its like."""
        rows = {name: self.source_options.get(name) for name in ("table", "query", "where")}
        rows |= {name: self.source_options[name] for name in {"sheet"} & self.source_options.keys()}
        roles = {name: self.settings[name] for name in Spec.declared() if name in self.settings}
        basis = [str(self.settings["source"]), rows, roles, step, self.settings.get(step, {})]
        return hashlib.sha256(json.dumps(plain(basis), sort_keys=True).encode()).hexdigest()


def _driver_argument(name: str, value: Any) -> Any:
    if not isinstance(value, LocationTemplate):
        return value
    # A key or a certificate is found beside the job file, as any other path is.
    beside = value.folder / value.filled()
    return str(beside) if _NAMES_A_FILE.search(name) and os.path.isfile(beside) else value.filled()


@dataclass(frozen=True)
class Webhook:
    url: LocationTemplate
    format: str | None


@dataclass(frozen=True, kw_only=True)
class Job:
    path: Path
    name: str
    zone: tzinfo
    schedule: Schedule | None
    cluster: ClusterOptions
    history: LocationTemplate
    reports: LocationTemplate | None
    formats: Sequence[str]
    webhooks: Mapping[str, Webhook]
    """Named by position, so that what one missed still reaches it once its URL is corrected."""
    metrics_file: LocationTemplate | None
    pushgateway: LocationTemplate | None
    scans: Sequence[Scan]

    @cached_property
    def secrets(self) -> set[str]:
        """What must not be shown. Looking it up raises `InputError` if a secret is not set."""
        scans = [each for scan in self.scans for each in scan.variants().values()]
        urls = [each.url for each in self.webhooks.values()]
        places = filter(None, [*urls, self.history, self.reports, self.metrics_file, self.pushgateway])
        found = set[str]().union(*(each.secrets() for each in places), *(each.secrets() for each in scans))
        # Whoever knows a webhook's URL can post to it.
        return found | {url.filled() for url in urls}

    def describe(self, error: Exception) -> str:
        """Put an error into one line that is fit to store and to send."""
        if isinstance(error, InputError | RunError):
            text = str(error.args[0])
        else:
            text = str(error) if isinstance(error, OSError) else f"{type(error).__name__}: {error}"
        return escape_controls(as_keys(" ".join(hide(text, self.secrets).split())))

    def settings(self) -> dict[str, Any]:
        """Return what a run records of the job."""
        return {
            "file": str(self.path),
            "cron": self.schedule and self.schedule.cron,
            "timezone": str(self.zone),
            "reports": self.reports and str(self.reports),
            "scans": plain({scan.name: scan.settings for scan in self.scans}),
        }
