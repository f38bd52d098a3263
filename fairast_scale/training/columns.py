"""Which columns training reads, and which rows it can use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairast_connectors.runtime.errors import InputError, listing
from fairast_connectors.table import Snapshot
from fairast_scale.aggregate.aggregation import Fold
from fairast_scale.aggregate.summary import LabelSummary
from fairast_scale.model.user.base import RAW_SCORE
from fairast_scale.schema.features import Feature
from fairast_scale.schema.groups import PRIVILEGED, UNPRIVILEGED
from fairast_scale.schema.levels import LevelReader
from fairast_scale.schema.roles import NUMERICAL
from fairast_scale.training.labelled import LabelledReader
from fairast_scale.training.options import StudyOptions
from fairast_scale.training.protocols import TrainingProtocol


@dataclass(frozen=True)
class TrainingColumns:
    wanted: Sequence[Feature]
    """The features, before those that a model may not read are left out."""
    others: Sequence[Feature]
    """Read only to find the near-copies of those among them that hold a protected attribute."""
    protected: Sequence[Feature]
    score: Feature | None
    """The existing model's."""

    @classmethod
    def choose(
        cls, summary: LabelSummary, options: StudyOptions, protocol: TrainingProtocol, needs_features: bool
    ) -> TrainingColumns:
        def feature(name: str, raw: bool = False) -> Feature:
            reader, facts = LevelReader.of(name, summary.spec), summary.stats.columns[name]
            if raw:
                return Feature(replace(reader, bins=()), facts.numeric)
            return Feature(reader, summary.roles.kinds[name] == NUMERICAL, facts.numeric and not reader.bins)

        score = options.score if options.using is None else RAW_SCORE
        if score is not None and not summary.stats.columns[score].numeric:
            raise InputError(f"--score {score} must hold numbers. For decisions already made, use --decision.")
        names = [name for name in summary.roles.features if name != score and needs_features]
        if not names and score is None:
            why = listing(f"{name} is {reason}" for name, reason in summary.roles.left_out.items())
            protected = listing(summary.spec.protected)
            raise InputError(
                f"The table has no feature to train on: {why + ', and ' if why else ''}{protected} is protected. "
                "--feature keeps a column."
            )
        allowed = names if options.using is None else (*options.using.columns, *summary.spec.feature)
        return cls(
            [feature(name) for name in names if name in allowed],
            [feature(name) for name in names if name not in allowed],
            # Where they only serve to find near-copies, they stay unbinned: an "over 62" flag copies the age itself.
            [feature(name, raw=protocol.for_deployment) for name in summary.spec.protected],
            None if score is None else feature(score, raw=True),
        )

    @property
    def scores(self) -> list[Feature]:
        return [] if self.score is None else [self.score]

    @property
    def read(self) -> list[Feature]:
        return [*self.wanted, *self.others, *self.protected, *self.scores]

    def width(self, summary: LabelSummary, protocol: TrainingProtocol) -> int:
        """Return the most encoded columns that the features can take."""
        features = [*self.wanted, *self.scores]
        most, facts = protocol.columns_a_category(features), [summary.stats.columns[each.name] for each in features]
        levels = [1 if each.numerical else min(most, fact.unique) for each, fact in zip(features, facts, strict=True)]
        return sum(levels) + sum(fact.missing > 0 for fact in facts)


def usable_rows(
    snapshot: Snapshot, summary: LabelSummary, reader: LabelledReader, columns: TrainingColumns, complete: bool
) -> tuple[LabelSummary, LabelledReader]:
    """Exclude and count the rows with no finite score, and with ``complete`` those that lack a feature."""

    def gappy(features: Sequence[Feature]) -> list[Feature]:
        return [each for each in features if summary.stats.columns[each.name].missing]

    steps = {
        "missing score": gappy(columns.scores),
        "infinite score": columns.scores,
        "missing feature": gappy([*columns.wanted, *columns.protected]) if complete else [],
    }
    for reason, features in steps.items():
        if not features:
            continue
        if reason == "infinite score":
            reader = replace(reader, finite=features)
        else:
            reader = replace(reader, complete=[*reader.complete, *features])
        counts = Fold(reader.deciding_columns, reader.count, sum).run(snapshot, "Finding usable rows")
        sides = [counts[summary.sides == side].any() for side in (PRIVILEGED, UNPRIVILEGED)]
        if not counts.sum(axis=0).all() or not all(sides):
            remedy = "Use --exclude, or --protocol standard" if reason == "missing feature" else "Check --score"
            raise InputError(
                f"Dropping the rows with a {reason} leaves only one label or one side. These columns have gaps, and "
                f"may give the label away: {listing(repr(each.name) for each in features)}. {remedy}."
            )
        summary = summary.keeping(counts, reason)
    return summary, reader
