"""Read a table's rows as the variables of a regression."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fairast_connectors.aggregation import Number
from fairast_scale.aggregate.batch import Batch
from fairast_scale.analyses.audit.controls.columns import Control, NumberControl
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.arrays import Codes
from fairast_scale.schema.groups import Groups
from fairast_scale.schema.outcomes import FAVORABLE, Outcome
from fairast_scale.stats.regression.design import DesignRows, DesignShape, LevelCodes


@dataclass(frozen=True)
class Design:
    controls: Sequence[Control]
    groups: Groups
    """The finest of the audit."""
    outcome: Outcome
    weighting: Weighting
    stored: pa.Table
    """One row of each cell of the count table, which shows how the groups and outcomes are spelled."""
    amount: Number | None = None
    """What is predicted, if not the decision. Its ``fill`` is its centre, which is subtracted."""

    @property
    def numbers(self) -> list[NumberControl]:
        return [each for each in self.controls if isinstance(each, NumberControl) and each.linear]

    @property
    def factors(self) -> list[Control]:
        return [each for each in self.controls if each.n_levels]

    @property
    def columns(self) -> list[str]:
        named = [*(each.column for each in self.controls), *self.groups.columns, self.outcome.column]
        return [*named, *self.weighting.columns]

    def centred_on(self, sample: pa.Table) -> Design:
        centred = [each.centred_on(sample) if isinstance(each, NumberControl) else each for each in self.controls]
        return replace(self, controls=centred)

    def shape(self, slices: Codes) -> DesignShape:
        return DesignShape(1 + len(self.numbers), [each.n_levels for each in self.factors], slices)

    def terms(self, shape: DesignShape) -> dict[str, Codes]:
        """Return each control's places among the coefficients."""
        places: dict[str, list[int]] = {each.column: [] for each in self.controls}
        for at, number in enumerate(self.numbers, 1):
            places[number.column].append(at)
        for factor, span in zip(self.factors, shape.spans, strict=False):
            places[factor.column] += range(span.start, span.stop)
        return {column: np.array(at, np.intp) for column, at in places.items()}

    def read(self, rows: pa.Table) -> DesignRows:
        x, codes = np.empty((1 + len(self.numbers), len(rows))), []
        x[0], free = 1, iter(x[1:])
        for control in self.controls:
            values, levels = control.read(rows)
            if isinstance(control, NumberControl) and control.linear:
                column = np.subtract(np.asarray(values), control.centre, out=next(free))
                column *= 1 / control.scale
            codes += [] if levels is None else [levels]
        if self.amount:
            amounts = Batch(rows).evaluate(replace(self.amount, fill=None))
            usable = ~np.isnan(amounts)
            y = np.where(usable, amounts - (self.amount.fill or 0), 0)
        else:
            outcome = self.outcome.encode(rows)
            usable, y = outcome >= 0, (outcome == FAVORABLE).astype(np.float64)
        weight = squared = people = usable.astype(np.float64)
        if self.weighting.number:
            weight = squared = people = usable * self.weighting.read(rows)
        if self.weighting.sampled:
            squared, people = weight * weight, (weight > 0).astype(np.float64)
        shape = self.shape(np.zeros(len(self.groups), np.intp))
        group = self.groups.encode(rows).astype(np.intp)
        return DesignRows(shape, x, LevelCodes(shape, [*codes, group]), y, weight, squared, people)


@dataclass(frozen=True)
class TableDesign:
    """The design with the groups of one table."""

    shape: DesignShape
    coarser: Codes
    """[finest group] -> its group in this table."""

    def regroup(self, levels: LevelCodes) -> LevelCodes:
        *controls, finest = levels.codes
        same = np.array_equal(self.coarser, np.arange(len(self.coarser)))
        return LevelCodes(self.shape, [*controls, finest if same else self.coarser.take(finest)])

    def of(self, rows: DesignRows) -> DesignRows:
        return replace(rows, shape=self.shape, levels=self.regroup(rows.levels))
