"""A history keeps results as they were written, so the oldest lack fields that the layout reads."""

from fairast_scale.analyses.audit.layout.common import Entry, TableView
from fairast_scale.analyses.audit.options import COMPLEMENTS, EQUALIZED_ODDS, IMPACT_RATIO
from fairast_scale.stats.verdicts import DISPARITY


def completed(result: Entry) -> Entry:
    """Fill in what follows from the fields that a result has. No verdict changes."""
    if "pay_gap" in result:
        return result
    tables = [_table(table) for table in result["tables"]]
    ll144 = result["ll144"] and {"withheld": 0, "tables": list(map(_published, tables)), **result["ll144"]}
    return {**result, "tables": tables, "ll144": ll144, "pay_gap": None}


def _table(table: Entry) -> Entry:
    protected = table["by"][len(table["within"]) :]
    absent: Entry = {"reasons": {}, "amount": None, "stages": [], "worst_stage": None}
    groups = [
        {**absent, "known": all(group["values"][column] is not None for column in protected), **group}
        for group in table["groups"]
    ]
    disparities = [
        {
            "measure": f"{name}_gap" if name in COMPLEMENTS else name,
            "values": group["values"],
            "against": reference["values"],
            "value": group[name] if name == IMPACT_RATIO else abs(group["gaps"][name]),
        }
        for group, reference in TableView(table).pairs()
        for name in (IMPACT_RATIO, *COMPLEMENTS, EQUALIZED_ODDS)
        if group["verdicts"].get(name) == DISPARITY
    ]
    return {**table, "groups": groups, "disparities": disparities}


def _published(table: Entry) -> Entry:
    categories = [
        {
            **group,
            "individuals": group["rows"],
            "withheld": 0,
            "selected": group["counts"]["selection_rate"][0],
            "rate": group["selection_rate"],
            "highest": group["reference"],
        }
        for group in table["groups"]
        if group["known"]
    ]
    return {
        **table,
        "categories": categories,
        "unknown": sum(each["rows"] for each in table["groups"] if not each["known"]),
    }
