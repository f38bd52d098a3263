"""Read a job file. Every complaint names the file and the key."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import date, tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from pydantic import ValidationError

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_connectors.runtime.secrets import MASK
from fairast_jobs.jobfile.cron import Schedule
from fairast_jobs.jobfile.job import Job, Limit, Scan, Webhook
from fairast_jobs.jobfile.locations import DEFAULT_HISTORY, LocationTemplate
from fairast_jobs.jobfile.messages import blaming, complaint
from fairast_jobs.jobfile.schema import DEFAULT_TIMEOUT, JobFile, LimitSection, Synthetic, WebhookSection
from fairast_jobs.jobfile.steps import READ, STEPS, WRITTEN
from fairast_jobs.jobfile.windows import WindowRule
from fairast_jobs.limits.bounds import Bounds
from fairast_jobs.limits.drift import Drift
from fairast_jobs.limits.measures import find_measure, has_standard_error
from fairast_scale.cluster import ClusterOptions
from fairast_scale.options import Options
from fairast_scale.schema.spec import Spec
from fairast_scale.source import SourceOptions
from fairast_scale.training.options import StudyOptions

MAX_FILE_BYTES = 1_000_000

_MERGED_BY_KEY = {*STEPS, "window", "limits", "for_each"}
_NEED_NO_LABEL = {"audit", "individual"}
_OUTCOMES = {"decision", "score", "amount", "using"}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


def load_job(path: str | Path) -> Job:
    """Read and check a job file. Its secrets are not looked up yet."""
    with blaming(str(path)):
        keys = _read(Path(path))
        try:
            file = JobFile.model_validate(keys)
        except ValidationError as error:
            raise InputError(complaint(error, keys)) from None
        return _job(Path(path).absolute(), file, keys)


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"A job file holds at most {MAX_FILE_BYTES:,} bytes of TOML. Is this the right file?")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the job file ({error.strerror}).") from None
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text. Save it as UTF-8, as TOML requires.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"This is not valid TOML: {error}.") from None


def _job(path: Path, file: JobFile, keys: Mapping[str, Any]) -> Job:
    def located(written: str | None) -> LocationTemplate | None:
        return None if written is None else LocationTemplate(written, path.parent)

    with blaming("schedule"):
        zone, cron = _zone(file.schedule.timezone), file.schedule.cron
        schedule = None if cron is None else Schedule(cron, zone, file.schedule.missed == "run_once")
    scans: dict[str, Scan] = {}
    for own in keys["scan"]:
        with blaming(f"scan {own['name']!r}"):
            if own["name"].casefold() in scans:
                raise InputError("Another scan has this name. History is kept by name, so give each its own.")
            scans[own["name"].casefold()] = _sliced_scan(_merged(keys.get("defaults", {}), own), path.parent)
    hooks = [WebhookSection(url=each) if isinstance(each, str) else each for each in file.notify.webhooks]
    return Job(
        path=path,
        name=file.name or path.stem,
        zone=zone,
        schedule=schedule,
        cluster=ClusterOptions.of(_pick(ClusterOptions, keys)),
        history=LocationTemplate(file.output.history or DEFAULT_HISTORY, path.parent),
        reports=located(file.output.reports),
        formats=file.output.formats,
        webhooks={
            f"webhook {at}": Webhook(LocationTemplate(each.url, path.parent), each.format)
            for at, each in enumerate(hooks, 1)
        },
        metrics_file=located(file.notify.metrics_file),
        pushgateway=located(file.notify.pushgateway),
        scans=list(scans.values()),
    )


def _zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise unknown_name("timezone", name, sorted(available_timezones())) from None


def _merged(inherited: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """A section is merged key by key. Any other value replaces the inherited one."""
    merged = {**inherited, **own}
    for key in _MERGED_BY_KEY:
        if inherited.get(key) and isinstance(own.get(key), dict):
            merged[key] = {**inherited[key], **own[key]}
    return merged


def _pick(options: type[Options], keys: Mapping[str, Any]) -> dict[str, Any]:
    return {name: keys[name] for name in options.declared() if name in keys}


def _sliced_scan(keys: dict[str, Any], folder: Path) -> Scan:
    each = keys.pop("for_each", False)
    scan = _scan(keys, folder)
    if each is False:
        return scan
    if "column" not in each:
        raise InputError("for_each: The key 'column' is required.")
    overrides = {}
    for value, own in each.get("overrides", {}).items():
        with blaming(f"for_each.overrides.{value}"):
            overrides[value] = _scan(_merged(keys, own), folder)
    recorded = {**each, "overrides": {value: other.settings for value, other in overrides.items()}}
    return replace(
        scan,
        slice_column=each["column"],
        ignored=each.get("ignore", ()),
        overrides=overrides,
        settings={**scan.settings, "for_each": recorded},
    )


def _scan(keys: Mapping[str, Any], folder: Path) -> Scan:
    for key in ("source", "protected"):
        if not keys.get(key):
            raise InputError(f"The key {key!r} is required, here or under [defaults].")
    written = keys["source"]
    source = LocationTemplate(written, folder) if isinstance(written, str) else Synthetic(**written)
    source_options = _pick(SourceOptions, keys)
    arguments = SourceOptions.of(source_options).connect_args
    steps, window = _steps(keys, folder), _window(keys.get("window", False))
    return Scan(
        name=keys["name"],
        source=source,
        source_options=source_options,
        connect_args={
            name: LocationTemplate(value, folder) if isinstance(value, str) else value
            for name, value in arguments.items()
        },
        spec=Spec.of(_pick(Spec, keys)),
        steps=steps,
        window=window,
        limits=_limits(keys.get("limits", {}), steps, window),
        timeout=_seconds(keys.get("timeout", DEFAULT_TIMEOUT)),
        settings=_without_secrets(keys, source, arguments),
    )


def _without_secrets(keys: Mapping[str, Any], source: object, driver_arguments: Iterable[str]) -> dict[str, Any]:
    settings = {**keys, "source": str(source)}
    if "connect_args" in keys:
        settings["connect_args"] = dict.fromkeys(driver_arguments, MASK)
    for name in keys.keys() & STEPS.keys():
        paths = keys[name].keys() & STEPS[name].paths((*READ, *WRITTEN))
        settings[name] = {**keys[name], **{key: str(LocationTemplate(keys[name][key], Path())) for key in paths}}
    return settings


def _seconds(typed: str) -> int:
    found = re.fullmatch(rf"([1-9]\d{{0,4}}) *({'|'.join(_SECONDS)})s?", typed.strip().lower())
    if not found:
        raise InputError(f"timeout is written like '90 seconds', '30 minutes' or '6 hours', not {typed!r}.")
    return int(found[1]) * _SECONDS[found[2]]


def _steps(keys: Mapping[str, Any], folder: Path) -> dict[str, dict[str, Any]]:
    steps = {}
    for name in keys.get("steps", [name for name in STEPS if name in keys]):
        if name not in STEPS:
            raise unknown_name("step", name, STEPS)
        options, given = STEPS[name].options, keys.get(name, {})
        paths = given.keys() & STEPS[name].paths((*READ, *WRITTEN))
        with blaming(name):
            if isinstance(checked := options.of(given), StudyOptions):
                _check_names(checked)
            has_own_outcome = name in _NEED_NO_LABEL and given.keys() & _OUTCOMES
            if not (keys.get("label") or has_own_outcome):
                instead = ", or 'decision' for this step" if name in _NEED_NO_LABEL else ""
                raise InputError(f"There is no outcome to look at. Set the scan's 'label'{instead}.")
            steps[name] = given | {key: LocationTemplate(given[key], folder).reveal() for key in paths}
    if not steps:
        raise InputError(f"There is nothing to run. List some of {', '.join(STEPS)} under 'steps'.")
    return steps


def _check_names(options: StudyOptions) -> None:
    from fairast_scale.algorithms.registry import find_algorithm, find_model

    if options.model != "auto":
        find_model(options.model)
    for name in (*options.algorithm, *getattr(options, "extra_algorithm", ())):
        find_algorithm(name)


def _window(keys: Any) -> WindowRule | None:
    if keys is False:
        return None
    with blaming("window"):
        for key in sorted({"column", "period"} - keys.keys()):
            raise InputError(f"The key {key!r} is required.")
        window = WindowRule.parse(**keys)
        window.as_of(date.today())
        return window


def _limits(keys: Mapping[str, Any], steps: Mapping[str, Any], window: WindowRule | None) -> list[Limit]:
    limits: list[Limit] = []
    for measure, bounds in keys.items():
        if bounds is not False:
            with blaming(f"limits.{measure}"):
                limits += _limits_on(measure, LimitSection(**bounds), steps, windowed=window is not None)
    return limits


def _limits_on(name: str, section: LimitSection, steps: Mapping[str, Any], *, windowed: bool) -> list[Limit]:
    """Turn one entry of a scan's ``limits`` into its checks."""
    step, measure = find_measure(name, steps)
    limits: list[Limit] = []
    if section.min is not None or section.max is not None:
        if section.min is not None and section.max is not None and section.min > section.max:
            raise InputError("No value can pass, because 'min' is above 'max'.")
        limits.append(Bounds(step, measure, section.min, section.max, section.only_significant))
    if section.drift is not None:
        if not windowed and not isinstance(section.drift, int):
            raise InputError("This drift compares windows. Give the scan a window, or pin a run by its number.")
        if not has_standard_error(step, measure) and not section.change:
            raise InputError(f"{measure} has no estimate of its sampling noise. Say how far it may move with 'change'.")
        limits.append(Drift(step, measure, section.drift, section.change, section.significance))
    elif section.model_fields_set & {"change", "significance"}:
        raise InputError("'change' and 'significance' describe a drift. Name its baseline with 'drift'.")
    if not limits:
        raise InputError("A limit needs 'min', 'max' or 'drift'.")
    return limits
