"""How measures move: between two runs, and over many."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairast_connectors.runtime.errors import unknown_name
from fairast_jobs.history.records import Status, scan_title
from fairast_jobs.limits.checks import Measurement
from fairast_jobs.limits.drift import beyond_noise, paired

Row = Mapping[str, Any]

SIGNIFICANCE = 0.01
"""For each figure on its own."""


def compare_runs(first: Row, second: Row) -> dict[str, Any]:
    before, after = _steps(first), _steps(second)
    changes, notes = {}, []
    for (scan, slice, step), later in after.items():
        if earlier := before.get((scan, slice, step)):
            if earlier["fingerprint"] != later["fingerprint"]:
                notes.append(f"The settings of {scan_title(scan, slice)}, {step} differ between the runs.")
            pairs = paired(*([Measurement(**each) for each in side["readings"]] for side in (earlier, later)))
            for old, new in pairs:
                changes[scan, slice, new.measure, new.group] = {"scan": scan, "slice": slice, **_change(old, new)}
    for run, own, other in ((first, before, after), (second, after, before)):
        notes += [f"Only run {run['id']} has {scan_title(*key[:2])}, {key[2]}." for key in own if key not in other]
    return {"runs": [first["id"], second["id"]], "changes": [*changes.values()], "notes": notes}


def trends(steps: Sequence[Row], measures: Sequence[str]) -> list[dict[str, Any]]:
    """Gather the readings of `History.readings` into one series for each measure and group."""
    series: dict[tuple[str, ...], dict[str, Any]] = {}
    for step in steps:
        for reading in step["readings"]:
            names = {key: {**step, **reading}[key] for key in ("job", "scan", "slice", "measure", "group")}
            trend = series.setdefault(tuple(names.values()), {**names, "limit": None, "points": []})
            checks = [each for each in step["checks"] if each["measure"] == reading["measure"]]
            trend["limit"] = next((each["bound"] for each in checks if each["bound"] is not None), None)
            point = {"run": step["run"], "as_of": step["as_of"], "value": reading["value"]}
            breached = any(
                reading["group"] in each["groups"] if reading["group"] else each["groups"] for each in checks
            )
            # Each step of a scan counts its rows.
            if not trend["points"] or trend["points"][-1]["run"] != step["run"]:
                trend["points"].append({**point, "interval": reading["interval"], "breached": breached})
    recorded = dict.fromkeys(each["measure"] for each in series.values())
    for measure in measures:
        if measure not in recorded:
            raise unknown_name("recorded measure", measure, recorded)
    return [each for each in series.values() if not measures or each["measure"] in measures]


def _steps(run: Row) -> dict[tuple[str, str, str], Row]:
    scans = (each for each in run["scans"] if each["status"] != Status.BASELINE)
    return {(scan["scan"], scan["slice"], step["step"]): step for scan in scans for step in scan["steps"]}


def _change(old: Measurement, new: Measurement) -> dict[str, Any]:
    return {
        "measure": new.measure,
        "group": new.group,
        "before": old.value,
        "after": new.value,
        "change": None if old.value is None or new.value is None else new.value - old.value,
        "beyond_noise": beyond_noise(old, new, SIGNIFICANCE),
    }
