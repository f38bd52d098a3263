"""The layout of an audit: the findings in plain words, then the tables behind them."""

from collections.abc import Iterator, Mapping
from typing import Any

from fairast_scale.analyses.audit.layout import ll144
from fairast_scale.analyses.audit.layout.tables import (
    Entry,
    further_sections,
    rates_section,
    reference_of,
    with_interval,
)
from fairast_scale.report.document import (
    Block,
    Bullets,
    Document,
    Grid,
    Section,
    closing_sections,
    number,
    percent,
)
from fairast_scale.schema.groups import group_name

STRONG_PROXY = 0.3
PROXIES_SHOWN = 3

_ERRORS = {
    "tpr": "of those with a favourable label, {} got a favourable decision",
    "fpr": "of those with an unfavourable label, {} got a favourable decision",
    "ppv": "of those with a favourable decision, {} had a favourable label",
}


def lay_out(result: Mapping[str, Any]) -> Document:
    if result["ll144"]:
        return ll144.lay_out(result)
    rates = [rates_section(table, result) for table in result["tables"]]
    return Document(
        f"Audit of {result['audited']['column']} in {result['source']}",
        [_headline(result), *_findings(result)],
        [*rates, *_search_sections(result), *further_sections(result), _guide(result), *closing_sections(result)],
    )


def _entries(result: Mapping[str, Any]) -> Iterator[tuple[Entry, Entry]]:
    """Yield each group that is compared with another, and that other."""
    for table in result["tables"]:
        for group, reference in zip(table["groups"], reference_of(table), strict=True):
            if reference and not group["reference"]:
                yield group, reference


def _headline(result: Mapping[str, Any]) -> str:
    verdicts = [group["verdict"] for group, _ in _entries(result)]
    found, unsure, n = verdicts.count("disparity"), verdicts.count("not_enough_evidence"), len(verdicts)
    compared = f"{n:,} group{'' if n == 1 else 's'} compared"
    if found:
        return f"A disparity was found in {found:,} of the {compared}."
    if result["verdict"] == "within_limit":
        rest = f" For {unsure:,} small or unknown groups there is not enough evidence." if unsure else ""
        return f"No disparity was found: every group large enough to judge is within the limits.{rest}"
    detail = f": {unsure:,} of the {compared} cannot be judged" if unsure else ""
    return f"No disparity was shown, but there is not enough evidence to rule one out{detail}."


def _findings(result: Mapping[str, Any]) -> Iterator[str]:
    pairs = list(_entries(result))
    yield from _selection_findings(pairs, result)
    errors = [(g, r, name) for g, r in pairs for name in _ERRORS if g["verdicts"].get(name) == "disparity"]
    if errors:
        group, reference, name = max(errors, key=lambda each: _surest(each[0]["intervals"][f"{each[2]}_gap"]))
        yield (
            f"Errors fall unevenly, most clearly for {group_name(group['values'])}: "
            f"{_ERRORS[name].format(percent(group[name]))}, "
            f"against {percent(reference[name])} for {group_name(reference['values'])}."
        )
    if deep := [each for each in result["subgroups"] if each["conditions"] and each["measure"] == "selection_rate"]:
        yield (
            f"The gap widens where {' and '.join(deep[0]['conditions'])}: there the outcome was favourable for "
            f"{percent(deep[0]['rate'])} of {group_name(deep[0]['values'])} and {percent(deep[0]['others_rate'])} "
            "of the others."
        )
    proxy = max(result["proxies"], key=lambda each: each["strength"], default=None)
    if proxy and proxy["strength"] >= STRONG_PROXY:
        yield (
            f"The feature {proxy['feature']} can stand in for {proxy['protected']} "
            f"(strength {proxy['strength']:.2f} of 1)."
        )


def _surest(interval: list[float]) -> float:
    """Return how far an interval keeps from 0."""
    return max(interval[0], -interval[1])


def _selection_findings(pairs: list[tuple[Entry, Entry]], result: Mapping[str, Any]) -> Iterator[str]:
    flagged = [(g, r) for g, r in pairs if g["verdicts"]["impact_ratio"] == "disparity"]
    # The broadest groups come first, and then the worst of all if it is another.
    broadest = min(flagged, key=lambda each: (len(each[0]["values"]), _shortfall(each)), default=None)
    worst = min(flagged, key=_shortfall, default=None)
    for group, reference in filter(None, [broadest] if broadest is worst else [broadest, worst]):
        yield (
            f"{_rates(group, reference, result)}. "
            f"The impact ratio is {number(group['impact_ratio'])}, past the limit of {_limit(group, result)}."
        )
    inside = [
        (group, reference)
        for group, reference in pairs
        if group["verdicts"]["impact_ratio"] == "within_limit"
        and (group["unfavorable_ratio"] or 0) > 1
        and group["adjusted_p_values"]["impact_ratio"] < 0.05
    ]
    if inside and not flagged:
        group, reference = max(inside, key=lambda each: each[0]["unfavorable_ratio"])
        yield (
            f"{_rates(group, reference, result)}. That is inside the limit but more than chance, and an "
            f"unfavourable outcome is {group['unfavorable_ratio']:.2f} times as frequent."
        )
    if broadest and (group := broadest[0])["control"]:
        yield (
            f"Among people alike in {', '.join(result['settings']['control'])}, the odds ratio for "
            f"{group_name(group['values'])} is {with_interval(group['control'], 'odds_ratio', 2)}; "
            f"without that control it is {number(group['control']['raw_odds_ratio'], 2)}."
        )


def _shortfall(pair: tuple[Entry, Entry]) -> float:
    low, high = sorted(each["selection_rate"] for each in pair)
    return float(low / high)


def _limit(group: Entry, result: Mapping[str, Any]) -> str:
    limit = result["limits"]["impact_ratio"]
    if (group["impact_ratio"] is not None and group["impact_ratio"] < 1) or not limit:
        return f"{limit:g}"
    return f"{1 / limit:.3g} in this group's favour"


def _rates(group: Entry, reference: Entry, result: Mapping[str, Any]) -> str:
    return (
        f"In the group {group_name(group['values'])}, {percent(group['selection_rate'])} had a favourable "
        f"{result['audited']['role']}, against {percent(reference['selection_rate'])} "
        f"for {group_name(reference['values'])}"
    )


def _search_sections(result: Mapping[str, Any]) -> list[Section]:
    if not result["searched_rows"]:
        return []
    subgroups = [
        (
            group_name(each["values"]),
            " and ".join(each["conditions"] + (["the label is favourable"] if each["measure"] == "tpr" else []))
            or "everyone",
            f"{each['rows']:,}",
            percent(each["rate"]),
            percent(each["others_rate"]),
            with_interval({"ratio": each["ratio"], "intervals": {"ratio": each["interval"]}}, "ratio", 2),
        )
        for each in result["subgroups"]
    ]
    blocks: list[Block] = ["No subgroup was confirmed as treated worse than others in the same circumstances."]
    if subgroups:
        blocks = [
            "Found on one half of the rows searched. The figures come from the other half.",
            Grid(("Group", "Where", "Rows", "Favourable", "Others there", "Ratio"), subgroups, labels=2),
        ]
    sections = [Section("Worst-treated subgroups", blocks)]
    ranked: dict[str, list[str]] = {}
    for proxy in result["proxies"]:
        ranked.setdefault(proxy["protected"], []).append(f"{proxy['feature']} ({proxy['strength']:.2f})")
    if ranked:
        rows = [(column, ", ".join(proxies[:PROXIES_SHOWN])) for column, proxies in ranked.items()]
        scale = "At strength 0 a feature says nothing of the protected column, and at 1 it gives it away."
        sections.append(Section("Proxies", [scale, Grid(("Protected column", "Strongest stand-ins"), rows, labels=2)]))
    return sections


def _guide(result: Mapping[str, Any]) -> Section:
    audited, limits = result["audited"], result["limits"]
    items = [
        "Disparity: past the limit, and significant at 5% after correction for all the comparisons in this audit.",
        "Within limit: the whole 95% interval is inside the limit, and at least 30 rows stand behind each rate.",
        "Not enough evidence: anything else. It is not a pass.",
        "The impact ratio is a group's share of favourable outcomes over the reference group's. The reference is the "
        "privileged group if one was named, and otherwise the most selected group that is large enough to judge.",
        "The unfavourable ratio is the same for unfavourable outcomes. Brackets hold 95% intervals.",
        f"Limits: {', '.join(f'{name} {limit:g}' for name, limit in limits.items())}.",
        "These are statistics about past outcomes. They do not establish a cause, and they are no legal opinion.",
    ]
    if "tpr" in limits:
        items.insert(
            5,
            "TPR and FPR are the shares with a favourable decision among those whose label is favourable and "
            "unfavourable. PPV is the share with a favourable label among favourable decisions. FNR, TNR and FDR "
            "are one minus these, so they have the same gaps and verdicts. EO is the mean of the TPR and FPR gaps.",
        )
    if "cutoff" in audited:
        side = "below" if audited["lower_is_better"] else "above"
        items.insert(0, f"A score is favourable at or {side} {audited['cutoff']:,.10g}.")
    return Section("How to read this report", [Bullets(items)], detail=True)
