"""A job, with its defaults merged in and every value checked."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import Any

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.runtime.secrets import hide
from fairast_jobs.jobfile.cron import Schedule
from fairast_jobs.jobfile.locations import LocationTemplate
from fairast_jobs.jobfile.messages import as_keys
from fairast_jobs.jobfile.schema import Synthetic
from fairast_jobs.jobfile.windows import Window
from fairast_jobs.limits.bounds import Bounds
from fairast_jobs.limits.drift import Drift
from fairast_scale.cluster import ClusterOptions
from fairast_scale.records import plain
from fairast_scale.report.terminal import escape_controls
from fairast_scale.schema.spec import Spec

Limit = Bounds | Drift


@dataclass(frozen=True, kw_only=True)
class Scan:
    name: str
    source: LocationTemplate | Synthetic
    source_options: Mapping[str, Any]
    spec: Spec
    steps: Mapping[str, Mapping[str, Any]]
    """The options that were given for each step."""
    window: Window | None
    limits: Sequence[Limit]
    time_limit: int
    """In seconds, for all slices together."""
    slice_column: str | None = None
    ignored: Sequence[str] = ()
    overrides: Mapping[str, Scan] = field(default_factory=dict)
    settings: Mapping[str, Any]
    """The merged keys, without secrets."""

    def fingerprint(self, step: str) -> str:
        """Identify what a step's figures depend on, so that a result is only compared with its like."""
        rows = {name: self.source_options.get(name) for name in ("table", "query", "where")}
        roles = {name: self.settings[name] for name in Spec.declared() if name in self.settings}
        basis = [str(self.settings["source"]), rows, roles, step, self.settings.get(step, {})]
        return hashlib.sha256(json.dumps(plain(basis), sort_keys=True).encode()).hexdigest()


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
        sources = [each.source for scan in self.scans for each in (scan, *scan.overrides.values())]
        urls = [each.url for each in self.webhooks.values()]
        every = [*sources, *urls, self.history, self.reports, self.metrics_file, self.pushgateway]
        found = {secret for each in every if isinstance(each, LocationTemplate) for secret in each.secrets()}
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
