"""Write a run's reports, each file whole or not at all."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime

from fairast_connectors.output.files import write_bytes
from fairast_connectors.runtime.secrets import shown
from fairast_jobs.jobfile.job import Job
from fairast_scale.analyses.result import Result

_LONGEST_NAME = 50


@dataclass(frozen=True)
class Reports:
    job: Job
    run: int
    started_at: datetime

    def write(self, scan: str, slice: str, step: str, result: Result) -> list[str]:
        """Write one step's files, and return where they are."""
        if self.job.reports is None:
            return []
        # The time keeps runs apart where each starts with a fresh history, as in a CI pipeline.
        run = f"{self.started_at:%Y%m%dT%H%M%SZ}-run{self.run}"
        folders = [file_name(each) for each in (self.job.name, run, scan, slice) if each]
        stem = "/".join([self.job.reports.reveal().rstrip("/"), *folders, step])
        for format in self.job.formats:
            write_bytes(f"{stem}.{format}", _rendered(result, format).encode())
        return [shown(f"{stem}.{format}") for format in self.job.formats]


def file_name(text: str) -> str:
    """Turn any text into one harmless step of a path. Different texts stay apart."""
    name = re.sub(r"[^\w=.-]+|^\.|\.$", "_", text)[:_LONGEST_NAME]
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _rendered(result: Result, format: str) -> str:
    if format == "csv":
        from fairast_scale.report.spreadsheet import to_csv

        return to_csv(result.records())
    return result.to_html() if format == "html" else json.dumps(result.to_dict(), indent=2, allow_nan=False)
