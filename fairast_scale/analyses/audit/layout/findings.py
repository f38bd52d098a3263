"""What an audit found, in plain words. The headline and these sentences come from one list of disparities."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import expm1, inf, log

from fairast_scale.analyses.audit.layout.common import REASONS, Entry, TableView, and_list, plural, ratio, units
from fairast_scale.analyses.audit.layout.controls import OBSTACLES
from fairast_scale.analyses.audit.options import (
    IMPACT_RATIO,
    RELATIVE_GAP,
    STAGE_RATIO,
    STANDARDIZED_GAP,
    UNFAVORABLE_RATIO,
)
from fairast_scale.report.document import number, percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.inference import ALPHA
from fairast_scale.stats.verdicts import COULD_BE_CHANCE, DISPARITY, NOT_ENOUGH_EVIDENCE, WITHIN_LIMIT

STRONG_PROXY = 0.3
ADJUSTED = "adjusted_"

_RAW = (IMPACT_RATIO, UNFAVORABLE_RATIO, RELATIVE_GAP, STANDARDIZED_GAP)
_ERRORS = {
    "tpr_gap": "of those with a favourable label, {} got a favourable decision",
    "fpr_gap": "of those with an unfavourable label, {} got a favourable decision",
    "ppv_gap": "of those with a favourable decision, {} had a favourable label",
    "equalized_odds": "of those with a favourable label, {} got a favourable decision",
}


@dataclass(frozen=True)
class _Gap:
    """One measure of a group against another."""

    measure: str
    value: float
    group: Entry
    other: Entry

    @property
    def name(self) -> str:
        return group_name(self.group["values"])

    @property
    def other_name(self) -> str:
        return group_name(self.other["values"])

    @property
    def plain_measure(self) -> str:
        return IMPACT_RATIO if self.measure.startswith(STAGE_RATIO) else self.measure.removeprefix(ADJUSTED)


def findings(result: Entry) -> list[str]:
    return list(_Findings(result).sentences())


class _Findings:
    def __init__(self, result: Entry) -> None:
        self.result, self.limits = result, result["limits"]
        self.is_amount = result["audited"]["role"] == "amount"
        self.pairs = [pair for table in result["tables"] for pair in TableView(table).pairs()]
        self.gaps = []
        for table in result["tables"]:
            groups = {tuple(group["values"].values()): group for group in table["groups"]}
            for each in table["disparities"]:
                group, other = (groups[tuple(each[side].values())] for side in ("values", "against"))
                self.gaps.append(_Gap(each["measure"], inf if each["value"] is None else each["value"], group, other))
        # Where a group stands far above a named reference, the reference's own shortfall says the same.
        self.gaps = [gap for gap in self.gaps if self._is_shortfall(gap)] or self.gaps
        self.raw = [gap for gap in self.gaps if gap.measure in _RAW]
        self.adjusted = [gap for gap in self.gaps if gap.measure.startswith(ADJUSTED)]
        judged = result["tables"][0]["groups"][0]["verdicts"]
        self.controls = result["settings"]["control"] if any(name.startswith(ADJUSTED) for name in judged) else []

    def _is_shortfall(self, gap: _Gap) -> bool:
        if gap.plain_measure in (RELATIVE_GAP, STANDARDIZED_GAP):
            return bool((gap.value > 0) == self.result["audited"]["lower_is_better"])
        return gap.plain_measure != IMPACT_RATIO or gap.value < 1

    def _severity(self, gap: _Gap) -> float:
        """How many times its limit a gap is."""
        limit = self.limits.get(
            gap.plain_measure.removesuffix("_gap") if gap.measure in _ERRORS else gap.plain_measure, 1
        )
        if gap.plain_measure in (IMPACT_RATIO, UNFAVORABLE_RATIO):
            return abs(log(gap.value) / (log(limit or 1e-9) or 1e-9)) if 0 < gap.value < inf else inf
        return abs(gap.value) / (limit or 1e-9)

    def _leading(self, gaps: Sequence[_Gap]) -> list[_Gap]:
        """Return the worst among the broadest groups, and then the worst of all if it is another group's."""
        if not gaps:
            return []
        # The impact ratio and the gap in percent are the figures that readers know.
        familiar = [gap for gap in gaps if gap.plain_measure in (IMPACT_RATIO, RELATIVE_GAP)] or gaps
        broadest = max(
            gaps,
            key=lambda gap: (
                gap.group["known"],
                -len(gap.group["values"]),
                gap.plain_measure in (IMPACT_RATIO, RELATIVE_GAP),
                self._severity(gap),
            ),
        )
        worst = max(familiar, key=self._severity)
        return [broadest] if worst.group is broadest.group else [broadest, worst]

    def sentences(self) -> Iterator[str]:
        yield self._headline()
        leading = self._leading(self.raw)
        yield from (f"{self._levels(gap)}. {self._past_limit(gap).capitalize()}." for gap in leading)
        yield from self._like_for_like(leading[:1])
        yield from self._stages()
        if errors := [gap for gap in self.gaps if gap.measure in _ERRORS]:
            gap = max(errors, key=lambda gap: (gap.measure != "equalized_odds", -len(gap.group["values"]), gap.value))
            rate = gap.measure.removesuffix("_gap").replace("equalized_odds", "tpr")
            told = _ERRORS[gap.measure].format(percent(gap.group[rate]))
            yield (
                f"Errors fall unevenly for {gap.name}: {told}, against {percent(gap.other[rate])} for {gap.other_name}."
            )
        yield from self._subgroups()
        if not self.raw:
            yield from self._near_misses()
        proxy = max(self.result["proxies"], key=lambda each: each["strength"], default=None)
        if proxy and proxy["strength"] >= STRONG_PROXY:
            yield (
                f"The feature {proxy['feature']} can stand in for {proxy['protected']} (strength "
                f"{proxy['strength']:.2f} of 1)."
            )

    def _headline(self) -> str:
        groups = [group for table in self.result["tables"] for group in table["groups"]]
        of_all = f"of the {plural(len(groups), 'group')}"
        if self.gaps:
            return (
                f"A disparity was found in {len({gap.name for gap in self.gaps}):,} {of_all}{self._after_controls()}."
            )
        if subgroups := self.result["subgroups"]:
            return (
                f"A disparity was found in {plural(len(subgroups), 'subgroup')}, though not in the groups as a whole."
            )
        unclear = [group for group in groups if group["verdict"] == NOT_ENOUGH_EVIDENCE]
        if self.result["verdict"] == WITHIN_LIMIT:
            rest = f" For {plural(len(unclear), 'small or unknown group')} there is not enough evidence."
            return (
                f"No disparity was found: every group large enough to judge is within the limits.{rest * bool(unclear)}"
            )
        headline = "There is not enough evidence to show a disparity or to rule one out"
        reasons = Counter(code for group in unclear for code in _decisive(group["reasons"]))
        if not reasons:
            return f"{headline}."
        why = REASONS[reasons.most_common(1)[0][0]][1]
        return f"{headline} for {len(unclear):,} {of_all}. The main reason: {why}."

    def _after_controls(self) -> str:
        if not self.controls or not (self.raw or self.adjusted):
            return ""
        if self.adjusted and self.raw:
            return f". Like for like, one remains in {len({gap.name for gap in self.adjusted}):,}"
        if self.adjusted:
            return ": like for like, though not in the raw figures"
        if {verdict for gap in self.raw for verdict in _decisive(gap.group["verdicts"], ADJUSTED)} == {WITHIN_LIMIT}:
            return ", in the raw figures. Like for like, it is within the limits"
        return ", in the raw figures. Like for like, there is not enough evidence to show one or to rule one out"

    def _levels(self, gap: _Gap) -> str:
        audited = self.result["audited"]
        if self.is_amount:
            own, others = (units(self.result)(each["amount"]["mean"]) for each in (gap.group, gap.other))
            return f"For {gap.name}, mean {audited['column']} is {own}, against {others} for {gap.other_name}"
        rates, outcome = [each["selection_rate"] for each in (gap.group, gap.other)], "a favourable"
        if gap.measure == UNFAVORABLE_RATIO:
            rates, outcome = [1 - rate for rate in rates], "an unfavourable"
        return (
            f"In the group {gap.name}, {percent(rates[0])} had {outcome} {audited['role']}, "
            f"against {percent(rates[1])} for {gap.other_name}"
        )

    def _figure(self, measure: str, value: float) -> str:
        limit = self.limits.get(measure)
        if measure == IMPACT_RATIO:
            return f"the impact ratio is {ratio(limit)(value) if value < inf else 'unbounded'}"
        if measure == UNFAVORABLE_RATIO:
            often = f"{ratio(limit)(value)} times as frequent" if value < inf else "infinitely more frequent"
            return f"an unfavourable outcome is {often}"
        size = (
            percent(abs(value), limit)
            if measure == RELATIVE_GAP
            else f"{number(abs(value), 2, limit)} standard deviations"
        )
        return f"the mean is {size} {'higher' if value > 0 else 'lower'}"

    def _past_limit(self, gap: _Gap) -> str:
        limit = self.limits[gap.plain_measure]
        limit = 1 / limit if gap.plain_measure == IMPACT_RATIO and gap.value > 1 else limit
        shown = f"{100 * limit:g}%" if gap.plain_measure == RELATIVE_GAP else f"{limit:.4g}"
        return f"{self._figure(gap.plain_measure, gap.value)}, past the limit of {shown}"

    def _like_for_like(self, leading: Sequence[_Gap]) -> Iterator[str]:
        if not self.controls:
            return
        alike = f"Among people alike in {and_list(self.controls)}"
        proven = self._leading(self.adjusted)[:1]
        told = [gap.group for gap in proven]
        for gap in proven:
            yield f"{alike}, for {gap.name} against {gap.other_name}, {self._past_limit(gap)}."
            alike = "Like for like"
        known = [pair for pair in self.pairs if pair[0]["known"]]
        wanted = [pair for pair in known if any(pair[0] is gap.group for gap in leading)] or (
            [] if proven else known[:1]
        )
        for group, other in (pair for pair in wanted if not any(pair[0] is each for each in told)):
            control, measure = group["control"], RELATIVE_GAP if self.is_amount else IMPACT_RATIO
            pair = f"{group_name(group['values'])} against {group_name(other['values'])}"
            if control[measure] is None:
                yield (
                    f"{alike}, the gap for {pair} is undefined: "
                    f"{OBSTACLES.get(control['undefined'], 'there is no base for it')}."
                )
            else:
                p = group["adjusted_p_values"][ADJUSTED + measure]
                chance = "is more than chance" if p is not None and p < ALPHA else "may be chance"
                yield f"{alike}, for {pair}, {self._figure(measure, control[measure])}. That gap {chance}."
                told.append(group)
        if told and (cost := told[0]["control"].get("cost_to_close")):
            rest, audited = told[0]["control"]["unexplained"], self.result["audited"]
            size = percent(abs(expm1(rest))) if audited["log"] else units(self.result)(abs(rest))
            yield (
                f"Valued as they are for the reference, the controls leave a gap of {size} unexplained for "
                f"{group_name(told[0]['values'])}. Closing it would cost {units(self.result)(cost)} in "
                f"{audited['column']}, in all."
            )

    def _stages(self) -> Iterator[str]:
        def stage_of(group: Entry, name: str) -> Entry:
            return next(each for each in group["stages"] if each["stage"] == name)

        flagged = self._leading([gap for gap in self.gaps if gap.measure.startswith(STAGE_RATIO)])[:1]
        for gap in flagged:
            name = gap.measure.removeprefix(STAGE_RATIO)
            own, others = (percent(stage_of(each, name)["pass_rate"]) for each in (gap.group, gap.other))
            yield (
                f"At the stage {name!r}, {own} of {gap.name} passed, against {others} of {gap.other_name}: "
                f"{self._past_limit(gap)}."
            )
        losing = [group for group, _ in self.pairs if group["worst_stage"] and group["verdict"] == DISPARITY]
        losses = [(group, stage_of(group, group["worst_stage"])) for group in losing]
        if losses:
            group, stage = max(losses, key=lambda each: (-len(each[0]["values"]), each[1]["shortfall"]))
            yield (
                f"The stage that loses the most is {stage['stage']!r}: at the reference's pass rate, "
                f"{stage['shortfall']:,.0f} more of {group_name(group['values'])} would have reached it."
            )

    def _subgroups(self) -> Iterator[str]:
        subgroups = [each for each in self.result["subgroups"] if each["conditions"] or not self.gaps]
        for each in subgroups[:1]:
            conditions = [*each["conditions"], *["the label is favourable"] * (each["measure"] == "tpr")]
            where = f"Where {and_list(conditions)}," if conditions else "Against all others together,"
            yield (
                f"{where} the outcome was favourable for {percent(each['rate'])} of {group_name(each['values'])} "
                f"and {percent(each['others_rate'])} of the others."
            )

    def _near_misses(self) -> Iterator[str]:
        """Tell of the widest gap that is past a limit but may be chance, or real but inside the limits."""
        measure = RELATIVE_GAP if self.is_amount else IMPACT_RATIO
        gaps = [
            _Gap(measure, value, group, other)
            for group, other in self.pairs
            if group["known"] and (value := (group["amount"] or group)[measure]) is not None
        ]
        gaps = sorted(filter(self._is_shortfall, gaps), key=self._severity, reverse=True)
        past = (gap for gap in gaps if gap.group["reasons"].get(measure) == COULD_BE_CHANCE and self._severity(gap) > 1)
        if gap := next(past, None):
            rows = plural(min(gap.group["rows"], gap.other["rows"]), "row")
            yield f"{self._levels(gap)}. That is past the limit, but with {rows} it may be chance."
        real = (gap for gap in gaps if (p := gap.group["adjusted_p_values"][measure]) is not None and p < ALPHA)
        if gap := next(real, None):
            figure = self._figure(measure, gap.value)
            yield f"{self._levels(gap)}. That is more than chance, but {figure}, which is not past the limit."


def _decisive(by_measure: Entry, prefix: str = "") -> list[str]:
    """Return the verdicts or reasons of the measures that a pass waits for."""
    waited_for = (name for name in by_measure if UNFAVORABLE_RATIO not in name and not name.startswith(STAGE_RATIO))
    return [by_measure[name] for name in waited_for if name.startswith(prefix)]
