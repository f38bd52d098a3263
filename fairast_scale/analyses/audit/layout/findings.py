"""What an audit found, in plain words. The headline and these sentences come from one list of disparities."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import expm1

from fairast_scale.analyses.audit.layout.common import REASONS, Entry, TableView, and_list, plural, units
from fairast_scale.analyses.audit.layout.controls import OBSTACLES
from fairast_scale.analyses.audit.layout.gap import ADJUSTED, Gap, disparities, leading
from fairast_scale.analyses.audit.options import (
    IMPACT_RATIO,
    RELATIVE_GAP,
    STAGE_RATIO,
    STANDARDIZED_GAP,
    UNFAVORABLE_RATIO,
)
from fairast_scale.report.document import percent
from fairast_scale.schema.groups import group_name
from fairast_scale.stats.comparisons import LEAST_TO_COMPARE
from fairast_scale.stats.verdicts import DISPARITY, NOT_ENOUGH_EVIDENCE, WITHIN_LIMIT

STRONG_PROXY = 0.3

_RAW = (IMPACT_RATIO, UNFAVORABLE_RATIO, RELATIVE_GAP, STANDARDIZED_GAP)
_ERRORS = {
    "tpr_gap": "of those with a favourable label, {} got a favourable decision",
    "fpr_gap": "of those with an unfavourable label, {} got a favourable decision",
    "ppv_gap": "of those with a favourable decision, {} had a favourable label",
    "equalized_odds": "of those with a favourable label, {} got a favourable decision",
}


def findings(result: Entry) -> list[str]:
    return list(_Findings(result).sentences())


class _Findings:
    def __init__(self, result: Entry) -> None:
        self.result, self.gaps = result, disparities(result)
        self.raw = [gap for gap in self.gaps if gap.measure in _RAW]
        self.adjusted = [gap for gap in self.gaps if gap.measure.startswith(ADJUSTED)]
        self.pairs = [pair for table in result["tables"] for pair in TableView(table).pairs() if pair[0]["known"]]
        self.measure = RELATIVE_GAP if result["audited"]["role"] == "amount" else IMPACT_RATIO
        judged = result["tables"][0]["groups"][0]["verdicts"]
        self.controls = result["settings"]["control"] if ADJUSTED + self.measure in judged else []

    def sentences(self) -> Iterator[str]:
        yield self._headline()
        yield from (f"{gap.levels()}. {gap.past_limit().capitalize()}." for gap in leading(self.raw))
        yield from self._like_for_like() if self.controls else ()
        yield from self._stages()
        if errors := [gap for gap in self.gaps if gap.measure in _ERRORS]:
            gap = max(errors, key=lambda gap: (gap.measure != "equalized_odds", -len(gap.group["values"]), gap.value))
            rate = "tpr" if gap.kind == "equalized_odds" else gap.kind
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

    def _like_for_like(self) -> Iterator[str]:
        """Tell of the widest adjusted disparity, and of what becomes of the leading raw one."""
        alike = f"Among people alike in {and_list(self.controls)}"
        told = leading(self.adjusted)[:1]
        for gap in told:
            yield f"{alike}, for {gap.name} against {gap.other_name}, {gap.past_limit()}."
            alike = "Like for like"
        raw = [pair for gap in leading(self.raw)[:1] for pair in self.pairs if pair[0] is gap.group]
        for group, other in raw or ([] if told else self.pairs[:1]):
            gap = Gap(self.result, ADJUSTED + self.measure, group["control"][self.measure], group, other)
            if gap.value is None:
                why = OBSTACLES.get(group["control"]["undefined"], "the reference's mean is 0")
                yield f"{alike}, the gap for {gap.name} against {gap.other_name} is undefined: {why}."
            elif not told or told[0].group is not group:
                chance = "is more than chance" if gap.significant else "may be chance"
                yield f"{alike}, for {gap.name} against {gap.other_name}, {gap.figure()}. That gap {chance}."
                told.append(gap)
        if told and told[0].group["control"].get("cost_to_close"):
            yield self._cost(told[0])

    def _cost(self, gap: Gap) -> str:
        control, audited, show = gap.group["control"], self.result["audited"], units(self.result)
        size = percent(abs(expm1(control["unexplained"]))) if audited["log"] else show(abs(control["unexplained"]))
        return (
            f"Valued as they are for the reference, the controls leave a gap of {size} unexplained for {gap.name}. "
            f"Closing it would cost {show(control['cost_to_close'])} in {audited['column']}, in all."
        )

    def _stages(self) -> Iterator[str]:
        def stage_of(group: Entry, name: str) -> Entry:
            return next(each for each in group["stages"] if each["stage"] == name)

        flagged = leading([gap for gap in self.gaps if gap.measure.startswith(STAGE_RATIO)])[:1]
        for gap in flagged:
            name = gap.measure.removeprefix(STAGE_RATIO)
            own, others = (percent(stage_of(each, name)["pass_rate"]) for each in (gap.group, gap.other))
            yield (
                f"At the stage {name!r}, {own} of {gap.name} passed, against {others} of {gap.other_name}: "
                f"{gap.past_limit()}."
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
        gaps = [Gap(self.result, self.measure, (g["amount"] or g)[self.measure], g, other) for g, other in self.pairs]
        gaps = [gap for gap in gaps if gap.value is not None]
        # The reference can be the one that falls short, of a group that is too small to take its place.
        unproven = [
            gap if gap.is_shortfall else gap.reversed()
            for gap in gaps
            if not gap.significant and (gap.is_shortfall or gap.group["rows"] >= LEAST_TO_COMPARE)
        ]
        if (gap := _widest(unproven)) and gap.severity > 1 + 1e-9:
            rows = plural(min(gap.group["rows"], gap.other["rows"]), "row")
            yield f"{gap.levels()}. That is past the limit, but with {rows} it may be chance."
        if gap := _widest([gap for gap in gaps if gap.significant and gap.is_shortfall]):
            yield f"{gap.levels()}. That is more than chance, but {gap.figure()}, which is not past the limit."


def _widest(gaps: Sequence[Gap]) -> Gap | None:
    return max(gaps, key=lambda gap: gap.severity, default=None)


def _decisive(by_measure: Entry, prefix: str = "") -> list[str]:
    """Return the verdicts or reasons of the measures that a pass waits for."""
    waited_for = (name for name in by_measure if UNFAVORABLE_RATIO not in name and not name.startswith(STAGE_RATIO))
    return [by_measure[name] for name in waited_for if name.startswith(prefix)]
