"""Today's decisions: how they are read, and how many of them have a label."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Fold
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.schema.outcomes import Outcome
from fairast_scale.schema.scores import ScoreRule, check_decision_direction
from fairast_scale.stats.rates import count_outcomes
from fairast_scale.training.labelled import LabelledReader
from fairast_scale.training.options import StudyOptions

EVEN_WITHIN = 0.05


def incumbent_rule(summary: LabelSummary, options: StudyOptions) -> Outcome | ScoreRule | None:
    spec, cells = summary.spec, summary.stats.cells
    if options.decision is not None:
        (levels, codes), labels = (
            cells.column(options.decision),
            summary.label.of_codes(cells.column(summary.label.column)[1]),
        )
        decision = Outcome.of_decision(levels, spec, sum(levels.rows) < summary.stats.rows)
        both = (labels >= 0) & (decision.of_codes(codes) >= 0)
        counts = np.bincount((2 * labels + decision.of_codes(codes))[both], cells.rows[both], 4).reshape(2, 2)
        check_decision_direction(decision, counts, spec)
        return decision
    if options.score is None or options.cutoff is None:
        return None
    return ScoreRule.of(options.score, spec, options.cutoff, options.lower_is_better)


@dataclass(frozen=True)
class Coverage:
    """Labels often arrive late, or only for the accepted."""

    counts: Floats
    """[group, has a label, decision] over the whole table."""

    @classmethod
    def count(cls, snapshot: Snapshot, reader: LabelledReader) -> Coverage:
        counting = Fold(snapshot.schema.names, partial(_count_part, reader=reader), sum)
        return cls(counting.run(snapshot, "Counting today's decisions"))

    @property
    def shares(self) -> Floats:
        """The share with a label among the refused, and among the approved."""
        return divide(self.counts[:, 1].sum(axis=0), self.counts.sum(axis=(0, 1)))

    @property
    def complete(self) -> bool:
        return not self.counts[:, 0].any()

    @property
    def even(self) -> bool:
        """Whether the labelled rows are approved about as often as all rows are."""
        return self.complete or bool(np.ptp(self.shares) <= EVEN_WITHIN)

    def as_counts(self) -> Floats:
        """Return a count table of all decisions, from which only selection rates may be read."""
        return np.stack([self.counts.sum(axis=1), np.zeros_like(self.counts[:, 0])], axis=1)

    @property
    def unlabelled(self) -> Codes:
        """Rows indexed [group, decision]."""
        return self.counts[:, 0].round().astype(np.int64)

    def notes(self, all_applicants: bool) -> list[str]:
        if self.complete:
            return []
        refused, approved = np.nan_to_num(self.shares)
        known = f"{approved:.0%} of today's approvals and {refused:.0%} of the refusals have a label."
        if self.even:
            return [f"{known} Today's approval rates cover every decision. Models use the labelled rows."]
        if all_applicants:
            return [
                f"{known} So approval rates and the gap cover all applicants, and for training the missing labels were "
                "drawn from a logistic model of the known ones (reject inference). Accuracy and AUC rest on known "
                "labels alone, and today's are undefined."
            ]
        return [
            f"{known} The figures of the models hold for the labelled rows, which are not like all applicants. "
            "Today's error rates are undefined, so no model is held against today's decisions."
        ]


def _count_part(rows: pa.Table, reader: LabelledReader) -> Floats:
    assert reader.incumbent is not None
    decision = reader.incumbent.encode(rows)
    group, labelled = reader.groups.encode(rows)[decision >= 0], reader.label.encode(rows)[decision >= 0] >= 0
    return count_outcomes(group, labelled, decision[decision >= 0] > 0, n_groups=len(reader.groups))
