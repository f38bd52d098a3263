"""Join the regressions to an audit."""

from __future__ import annotations

import numpy as np

from fairast_scale.analyses.audit.controls.adjusted import AdjustedAmounts, AdjustedRates
from fairast_scale.analyses.audit.controls.columns import resolve
from fairast_scale.analyses.audit.controls.design import Design
from fairast_scale.analyses.audit.controls.fits import TableFit, describe, fit_tables
from fairast_scale.analyses.audit.data import AuditData
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.outliers import write_outliers
from fairast_scale.analyses.audit.topic import Topic


class LikeForLike:
    def __init__(self, data: AuditData) -> None:
        seen = zip(data.options.control, data.subject.answers, strict=True)
        controls = [resolve(column, answer, data.snapshot, data.spec) for column, answer in seen]
        amount = data.amounts.centred if data.amounts else None
        design = Design(controls, data.finest, data.counts.decision, data.weighting, data.subject.stored, amount)
        sample = None if amount else data.sample
        person = data.person if data.repeats else None
        self._data, self._design = data, design if sample is None else design.centred_on(sample)
        self._fits = fit_tables(data.snapshot, self._design, data.groupings, data.counts.table_rows, sample, person)
        self.notes = describe(self._design, self._fits, person)

    @property
    def topics(self) -> list[Topic]:
        return list(map(self._topic, self._fits, self._data.groupings))

    def _topic(self, fit: TableFit, grouping: Grouping) -> Topic:
        amounts, options = self._data.amounts, self._data.options
        if amounts is None:
            return AdjustedRates(fit, grouping.size, grouping.sums.selection)
        return AdjustedAmounts(
            fit,
            size=np.where(self._data.withheld(grouping), 0, grouping.size),
            means=amounts.mean(grouping.coarser),
            weight=amounts.weight(grouping.coarser),
            deviation=amounts.deviation,
            log=options.log,
            lower_is_better=options.lower_is_better,
        )

    def write_outliers(self, location: str) -> None:
        """Predict from the table of all the protected columns together."""
        data = self._data
        at = max(at for at, each in enumerate(data.groupings) if not each.within)
        write_outliers(data, self._design, self._fits[at], data.groupings[at].comparisons.reference, location)
