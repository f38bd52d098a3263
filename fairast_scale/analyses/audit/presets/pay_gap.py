"""The indicators of Article 9(1) of the EU's Pay Transparency Directive, 2023/970.

A gap is men's pay less women's, as a share of men's (Article 3), so it is positive where women are paid less.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed

from fairast_connectors.aggregation import Bins, Lookup, Number, Product
from fairast_connectors.runtime.errors import InputError
from fairast_connectors.runtime.tasks import task
from fairast_connectors.table import Part, Snapshot
from fairast_scale.aggregate.batch import Batch
from fairast_scale.aggregate.counts import number_in
from fairast_scale.aggregate.quantiles import Ranks, Sketch, values_at
from fairast_scale.aggregate.sums import SumBy
from fairast_scale.analyses.audit.amounts import Amounts, Distribution, is_present
from fairast_scale.analyses.audit.grouping import Grouping
from fairast_scale.analyses.audit.options import AuditOptions
from fairast_scale.analyses.audit.presets import LEAST_PUBLISHED, TRIGGER
from fairast_scale.analyses.audit.weighting import Weighting
from fairast_scale.arrays import Codes, Floats, divide
from fairast_scale.schema.cells import Cells
from fairast_scale.schema.levels import Levels
from fairast_scale.schema.spec import Spec
from fairast_scale.schema.values import token

WOMEN, MEN, OTHERS = range(3)
_WORDS = {
    WOMEN: re.compile(r"f|w|females?|wom[ae]n|femmes?|weiblich|frau(en)?|mujer(es)?|femenino|donna|vrouw"),
    MEN: re.compile(r"m|males?|m[ae]n|hommes?|männlich|mann|hombres?|masculino|uomo"),
}


@dataclass(frozen=True)
class Sexes:
    """Which levels of the protected column are women and men."""

    levels: Levels
    women: int
    men: int

    @classmethod
    def of(cls, cells: Cells, spec: Spec) -> Sexes:
        levels = cells.column(spec.protected[0])[0]
        found = {sex: _recognise(levels, words) for sex, words in _WORDS.items()}
        if None in found.values():
            for sex, named in ((MEN, spec.privileged), (WOMEN, spec.unprivileged)):
                found[sex] = levels.find(named[0][levels.column], "Name one of those.") if named else found[sex]
        if len(levels.values) == 2 and list(found.values()).count(None) == 1:
            [known] = [code for code in found.values() if code is not None]
            found = {sex: 1 - known if code is None else code for sex, code in found.items()}
        women, men = found[WOMEN], found[MEN]
        if women is None or men is None or women == men:
            raise InputError(
                f"A pay gap compares women with men, but column {levels.column!r} holds {levels.describe()}. Name the "
                f"men with --privileged {levels.column}=VALUE, and the women with --unprivileged {levels.column}=VALUE."
            )
        return cls(levels, women, men)

    def as_sides(self, spec: Spec) -> Spec:
        return replace(spec, privileged={self.levels.column: self.levels.values[self.men]}, unprivileged=())

    def of_codes(self, codes: Codes) -> Codes:
        return np.select([codes == self.women, codes == self.men], [WOMEN, MEN], OTHERS)


def _recognise(levels: Levels, words: re.Pattern[str]) -> int | None:
    """Find a sex by its value, or as the 'yes' of a column that is named for it."""
    spelled = [str(token(value)).strip(".") for value in levels.values]
    matches = [code for code, each in enumerate(spelled) if words.fullmatch(each)]
    if words.fullmatch(levels.column.lower().removeprefix("is_")):
        matches += [code for code, each in enumerate(spelled) if each in ("1", "yes", "y")]
    return matches[0] if len(matches) == 1 else None


def with_total_pay(snapshot: Snapshot, spec: Spec, options: AuditOptions) -> Snapshot:
    """Return the rows with the variable pay added to the amount."""
    basic, variable = number_in(str(options.amount), spec), number_in(str(options.variable_pay), spec, fill=0.0)
    schema = snapshot.schema.set(snapshot.schema.get_field_index(basic.column), pa.field(basic.column, pa.float64()))
    add_to = partial(partial, _read_total_pay, basic, variable)
    return Snapshot(
        schema, [task(add_to, part) if isinstance(part, Delayed) else add_to(part) for part in snapshot.parts]
    )


def _read_total_pay(basic: Number, variable: Number, part: Part, columns: Sequence[str]) -> pa.Table:
    batch = Batch(part(list(dict.fromkeys([basic.column, variable.column, *columns]))))
    total = batch.evaluate(basic) + batch.evaluate(variable)
    return batch.rows.set_column(0, basic.column, pa.array(total)).select(columns)


def _gap(figures: Floats, people: Floats) -> Floats:
    """Return the gap in figures [..., sex]. It is withheld, as NaN, where either sex has few people."""
    enough = people[..., [WOMEN, MEN]].min(axis=-1) >= LEAST_PUBLISHED
    return np.where(enough, divide(figures[..., MEN] - figures[..., WOMEN], figures[..., MEN]), np.nan)


def _by_sex(figures: Floats) -> dict[str, Any]:
    return dict(zip(("women", "men", "others"), figures.tolist(), strict=False))


@dataclass(frozen=True)
class PayGap:
    snapshot: Snapshot
    spec: Spec
    options: AuditOptions
    sexes: Sexes
    pay: Distribution
    groupings: Sequence[Grouping]

    def summary(self, amounts: Amounts, repeats: int | None) -> dict[str, Any]:
        variable, options = self._variable_pay(), self.options
        workers, paid = self._totals(self.pay, by_category=False)[:, 0]
        medians = amounts.quartiles["median"].value[[self.sexes.women, self.sexes.men]]
        needs = {
            "variable pay, for (b), (d), (e) and (g) (--variable-pay)": not options.variable_pay,
            "the categories of workers, for (g) (--by)": not options.by,
            f"one row for each worker: {repeats or 0:,} rows repeat an identifier": repeats,
        }
        return {
            "women": {self.sexes.levels.column: self.sexes.levels.values[self.sexes.women]},
            "workers": _by_sex(workers.astype(np.int64)),
            "mean_gap": float(_gap(divide(paid, workers), workers)),
            "median_gap": float(_gap(medians, workers)),
            "variable_pay": self._variable_summary(variable, workers) if options.variable_pay else None,
            "quartile_bands": [_by_sex(band) for band in self._quartile_bands()],
            "categories": self._categories(variable) if options.by else [],
            "lacking": [what for what, lacks in needs.items() if lacks],
        }

    @property
    def _sex(self) -> Codes:
        """[finest group] -> `WOMEN`, `MEN` or `OTHERS`."""
        return self.sexes.of_codes(self.groupings[-1].groups.keys[:, -1])

    def _totals(self, amounts: Distribution | None, by_category: bool) -> Floats:
        """Return the people and the sum of their amounts, each as [category, sex]."""
        category = self.groupings[-1].comparisons.slice * by_category
        totals = np.zeros((2, category.max() + 1, 3))
        if amounts:
            people, centred = amounts.moments[:, :2].T
            for total, sums in zip(totals, (people, centred + amounts.centre * people), strict=True):
                np.add.at(total, (category, self._sex), sums)
        return totals

    def _variable_pay(self) -> Distribution | None:
        """Return it among the workers who receive any. An empty cell is none."""
        if not self.options.variable_pay:
            return None
        number = number_in(self.options.variable_pay, self.spec)
        sketch = Sketch(number).run(self.snapshot, "Adding up variable pay")
        if not (sketch.greatest > 0).any():
            return None
        receives = Lookup(Bins(number, (float(np.finfo(np.float64).tiny),)), (0.0, 1.0))
        weight = Product(
            (Weighting.of(self.spec, self.options).term, is_present(self.pay.histogram.plan.number), receives)
        )
        return Distribution.take(self.snapshot, sketch, self.groupings[-1].groups, weight)

    def _variable_summary(self, variable: Distribution | None, workers: Floats) -> dict[str, Any]:
        receiving, paid = self._totals(variable, by_category=False)[:, 0]
        medians = np.full(2, np.nan)
        if variable:
            coarser = self._sex
            medians = variable.quartiles(self.snapshot, [(coarser, receiving[: coarser.max() + 1])])[0]["median"].value
        return {
            "receiving": _by_sex(np.where(workers >= LEAST_PUBLISHED, divide(receiving, workers), np.nan)[:OTHERS]),
            "mean_gap": float(_gap(divide(paid, receiving), receiving)),
            "median_gap": float(_gap(medians, receiving)),
            "mean_gap_of_all_workers": float(_gap(divide(paid, workers), np.where(receiving, receiving, workers))),
        }

    def _quartile_bands(self) -> Floats:
        """Return [band, sex] -> its share of the band's workers. Workers who tie across a boundary are split pro rata.

        A few workers of another or unknown sex are left out, since their band would show their pay.
        """
        histogram, workers = self.pay.histogram, self._totals(self.pay, by_category=False)[0, 0]
        counted = workers >= LEAST_PUBLISHED
        if not counted[[WOMEN, MEN]].all():
            return np.full((4, 3), np.nan)
        ranks = np.arange(1, 4) * workers[counted].sum() / 4
        [[cuts]] = values_at(self.snapshot, [Ranks(histogram, ranks[None], np.where(counted[self._sex], 0, -1))])
        edges = np.unique([cuts, np.nextafter(cuts, np.inf)])
        key, weight = Bins(histogram.plan.number, tuple(edges.tolist())), Weighting.of(self.spec, self.options).term
        cells = SumBy([self.sexes.levels.reader, key], [weight]).run(self.snapshot, "Ranking")
        batch, sex = Batch(cells.keys), self.sexes.of_codes(self.sexes.levels.encode(cells.keys))
        people = np.zeros((len(edges) + 1, 3))
        np.add.at(
            people, (batch.bins(key), sex), cells.sums[:, 0] * counted[sex] * ~np.isnan(batch.evaluate(key.number))
        )
        below = np.vstack([np.zeros(3), people.cumsum(axis=0)])
        bounds = np.arange(5) * workers[counted].sum() / 4
        bands = np.diff([np.interp(bounds, below.sum(axis=1), column) for column in below.T]).T
        return divide(bands, bands.sum(axis=1, keepdims=True))

    def _categories(self, variable: Distribution | None) -> list[dict[str, Any]]:
        finest = self.groupings[-1]
        workers, paid = self._totals(self.pay, by_category=True)
        receiving, paid_variably = self._totals(variable, by_category=True)
        mean_gap = _gap(divide(paid, workers), workers)
        # Where variable pay exceeds pay, it is no part of it, and the basic wage cannot be told from the two.
        basic = np.where(paid > paid_variably, divide(paid - paid_variably, workers), np.nan)
        basic_gap, variable_gap = _gap(basic, workers), _gap(divide(paid_variably, receiving), receiving)
        members = np.searchsorted(finest.comparisons.slice, np.arange(len(workers)))
        return [
            {
                "values": {column: finest.groups.values(member)[column] for column in finest.within},
                "workers": _by_sex(workers[at].astype(np.int64)),
                "withheld": bool(0 < workers[at, :OTHERS].min() < LEAST_PUBLISHED),
                "mean_gap": float(mean_gap[at]),
                "basic_gap": float(basic_gap[at]) if self.options.variable_pay else np.nan,
                "variable_gap": float(variable_gap[at]),
                "trigger": None if np.isnan(mean_gap[at]) else bool(abs(mean_gap[at]) >= TRIGGER - 1e-9),
            }
            for at, member in enumerate(members)
        ]
