"""Check a job without scanning."""

import os
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial

from fairast_connectors.output.files import check_apart, check_writable
from fairast_connectors.runtime.errors import InputError
from fairast_jobs.history.database import connected, history_file, revision
from fairast_jobs.jobfile.job import Job, Scan
from fairast_jobs.jobfile.locations import LocationTemplate
from fairast_jobs.jobfile.messages import blaming
from fairast_jobs.jobfile.steps import READ, STEPS, WRITTEN
from fairast_scale.cluster import running_on
from fairast_scale.model.options import UsingOptions
from fairast_scale.options import as_tuple


def check_settings(job: Job) -> None:
    """Refuse, before anything starts, a secret that is not set or a URL that cannot work."""
    urls = [("notify.webhooks", each.url) for each in job.webhooks.values()] + [("notify.pushgateway", job.pushgateway)]
    with blaming(str(job.path)):
        job.secrets  # noqa: B018
        for key, url in urls:
            if url:
                from fairast_jobs.notify.http import check_url

                with blaming(key):
                    check_url(url.filled())
        if job.cluster.scheduler and job.cluster.workers:
            raise InputError("--workers sizes an embedded run, and a cluster has its own. Keep it or --scheduler.")
        _check_paths(job)


def _check_paths(job: Job) -> None:
    """Refuse outputs that would replace one another, or something that the job reads."""
    history = history_file(job.history)
    inputs = {"the job file": str(job.path), "the history": str(history) if history else None}
    outputs = {"notify.metrics_file": job.metrics_file.reveal() if job.metrics_file else None}
    for scan in job.scans:
        for title, own in scan.variants().items():
            if isinstance(own.source, LocationTemplate) and os.path.isfile(own.source.reveal()):
                inputs[f"the source of {title}"] = own.source.reveal()
            for step, given in own.steps.items():
                inputs |= {f"{step}.{key} of {title}": given.get(key) for key in STEPS[step].paths(READ)}
                for key in given.keys() & STEPS[step].paths(WRITTEN):
                    if own.slice_column:
                        raise InputError(
                            f"Each slice of {title} would replace the last one's {step}.{key}. "
                            "Give each a path of its own under for_each.overrides."
                        )
                    outputs[f"{step}.{key} of {title}"] = given[key]
    check_apart(outputs, inputs)


def check_connections(job: Job, day: date) -> Iterator[tuple[str, str | None]]:
    """Yield each thing that the job depends on, and what is wrong with it. Nothing is written or sent."""
    from fairast_jobs.notify.http import reach

    probes: dict[str, Callable[[], object]] = {f"history {job.history}": partial(_history, job.history)}
    if job.cluster.scheduler:
        probes["cluster"] = partial(_cluster, job)
    for scan in job.scans:
        probes |= {f"scan {title}": partial(_source, job, own, day) for title, own in scan.variants().items()}
    if job.reports:
        probes[f"reports {job.reports}"] = partial(check_writable, f"{job.reports.reveal().rstrip('/')}/report.html")
    if job.metrics_file:
        probes["metrics file"] = partial(check_writable, job.metrics_file.reveal())
    if job.pushgateway:
        probes["pushgateway"] = partial(reach, job.pushgateway.filled())
    probes |= {name: partial(reach, each.url.filled()) for name, each in job.webhooks.items()}
    for name, probe in probes.items():
        try:
            probe()
        except Exception as error:
            yield name, job.describe(error)
        else:
            yield name, None


def _history(location: LocationTemplate) -> None:
    if file := history_file(location):
        check_writable(str(file))
    if file is None or file.exists():
        with connected(location) as connection:
            revision(connection, location)


def _cluster(job: Job) -> None:
    with running_on(job.cluster):
        pass


def _source(job: Job, scan: Scan, day: date) -> None:
    from fairast_jobs.scanning.rows import ScanSource

    rows = ScanSource(scan, job.zone)
    named = [*scan.spec.named_columns(), *as_tuple(scan.slice_column)]
    for step, given in scan.steps.items():
        declared = STEPS[step].options.declared()
        named += [each for key, value in given.items() if declared[key].metavar == "COL" for each in as_tuple(value)]
    rows.subsets.whole.require(named)
    rows.subsets.check(*rows.window(scan.span(day)), for_each=scan.slice_column)
    for step, given in scan.steps.items():
        for key in given.keys() & STEPS[step].paths(WRITTEN):
            check_writable(given[key], rows.subsets.whole)
        if isinstance(options := STEPS[step].options.of(given), UsingOptions) and options.using:
            from fairast_scale.model.scored import load_for

            load_for(rows.subsets.whole, scan.spec, options)
