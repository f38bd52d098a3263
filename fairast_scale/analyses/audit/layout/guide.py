"""What the report's words mean. Only those that it uses are explained."""

from collections.abc import Iterator

from fairast_scale.analyses.audit.layout.common import REASONS, Entry, and_list
from fairast_scale.analyses.audit.options import IMPACT_RATIO, RELATIVE_GAP, STANDARDIZED_GAP, UNFAVORABLE_RATIO
from fairast_scale.report.document import Bullets, Grid, Section


def guide(result: Entry, sections: list[Section]) -> list[Section]:
    shown = [section for section in sections if not section.detail]
    return [
        Section("How to read this report", [Bullets([*_figures(result), *_verdicts(shown)])]),
        Section("The statistical terms", [Bullets(list(_terms(result, sections)))], detail=True),
    ]


def _figures(result: Entry) -> Iterator[str]:
    audited, limits, group = result["audited"], result["limits"], result["tables"][0]["groups"][0]
    if "cutoff" in audited:
        yield (
            f"A score is favourable at or {'below' if audited['lower_is_better'] else 'above'} "
            f"{audited['cutoff']:,.10g}."
        )
    yield (
        "The reference is the privileged group if one was named, or else the best off that is large enough to "
        "judge. A verdict also holds a group against every other of 30 rows or more. Brackets hold 95% intervals."
    )
    if RELATIVE_GAP in limits:
        yield (
            f"A gap is the group's figure less the reference's. Its limits are {100 * limits[RELATIVE_GAP]:g}% of the "
            f"reference's mean, and {limits[STANDARDIZED_GAP]:g} SDs: standard deviations, the typical distance of an "
            "amount from the overall mean."
        )
    else:
        unfavorable = f" (limit {limits[UNFAVORABLE_RATIO]:g})" if UNFAVORABLE_RATIO in limits else ""
        yield (
            f"The impact ratio is a group's share of favourable outcomes over the reference's (limit "
            f"{limits[IMPACT_RATIO]:g}). The unfav. ratio is the same for unfavourable ones{unfavorable}."
        )
    if group["control"]:
        rest = (
            "The cost to close brings the group up by the part of its gap that the controls leave unexplained."
            if group["amount"]
            else "The odds ratio compares favourable outcomes per unfavourable one; 1 is equal."
        )
        yield f"Like for like means among people alike in {and_list(result['settings']['control'])}. {rest}"
    if group["stages"]:
        yield (
            "A pass rate is of those at the stage before. "
            "People short is how many more the reference's rate would pass."
        )
    if "tpr" in limits:
        gaps = ", ".join(
            f"{name} {100 * limits[key]:g}"
            for name, key in (("TPR", "tpr"), ("FPR", "fpr"), ("PPV", "ppv"), ("EO", "equalized_odds"))
        )
        yield (
            "The label is the true outcome. TPR and FPR are the shares with a favourable decision among those whose "
            "label is favourable and unfavourable. PPV is the share with a favourable label among favourable "
            f"decisions. EO is the mean of the TPR and FPR gaps. Limits, in percentage points: {gaps}."
        )
    if group["score"]:
        yield "The standardised difference is the gap in mean score, in standard deviations."
    if "auc" in (group["score"] or {}):
        yield (
            "AUC is how often a person with a favourable label has a better score than one without; 0.5 is chance. "
            "Calibration error is how far the score, read as a probability, is from what happened."
        )


def _verdicts(sections: list[Section]) -> Iterator[str]:
    yield (
        "Disparity: past a limit, and too large for chance, given all the comparisons made. Within limit: the whole "
        "interval is inside it. Unclear: not enough evidence either way, which is no pass."
    )
    yield from _reasons(sections)
    yield "These are statistics about past outcomes. They establish no cause, and are no legal opinion."


def _cells(sections: list[Section]) -> set[str]:
    grids = (block for section in sections for block in section.blocks if isinstance(block, Grid))
    return {cell for grid in grids for row in grid.rows for cell in row}


def _reasons(sections: list[Section]) -> Iterator[str]:
    cells = _cells(sections)
    return (f"Unclear, {words}: {meaning}." for words, meaning in REASONS.values() if f"unclear: {words}" in cells)


def _terms(result: Entry, sections: list[Section]) -> Iterator[str]:
    yield "A 95% interval holds the values that the data cannot rule out. Such intervals miss the truth one time in 20."
    yield (
        "p is the chance of a gap this large between groups that are treated alike. The corrected p allows for all "
        "the comparisons in this audit, and a disparity needs it under 0.05. A small p shows that a gap is real, and "
        "not that it is past its limit."
    )
    if result["tables"][0]["groups"][0]["control"]:
        yield (
            "A regression estimates what each control is worth, and so what gap is left among people who are alike. "
            "A coefficient is that gap. A control that is itself a product of discrimination hides that discrimination."
        )
    explained = set(_reasons([section for section in sections if not section.detail]))
    yield from (reason for reason in _reasons(sections) if reason not in explained)
