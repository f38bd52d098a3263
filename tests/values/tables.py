"""Small tables with a group `g` and a decision `d`, and ways to find things in their audits."""

import pyarrow as pa

import fairast_scale as fs


def selected(counts):
    """Build the columns from each group's (selected, rows)."""
    return {
        "g": [group for group, (_, rows) in counts.items() for _ in range(rows)],
        "d": [int(at < hits) for hits, rows in counts.values() for at in range(rows)],
    }


def audit(source, spec=None, **options):
    spec = fs.Spec(**{"protected": "g", "favorable": 1, **(spec or {})})
    subject = {} if "score" in options else {"decision": "d"}
    source = pa.table(source) if isinstance(source, dict) else source
    return fs.audit(source, spec, **{**subject, "search": False, **options}).to_dict()


def groups(result, by=("g",)):
    """Return one table's groups by their value, or by their tuple of values."""
    [table] = [table for table in result["tables"] if sorted(table["by"]) == sorted(by)]
    keyed = {tuple(group["values"][column] for column in by): group for group in table["groups"]}
    return {key[0] if len(key) == 1 else key: group for key, group in keyed.items()}


def sizes(result, by=("g",)):
    return {key: group["rows"] for key, group in groups(result, by).items()}
