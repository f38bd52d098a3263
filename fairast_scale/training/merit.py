"""What a trial on a sample says about a candidate's final test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairast_scale.stats.gaps import noise
from fairast_scale.stats.goal import is_constant, is_degenerate, lift
from fairast_scale.stats.rates import rate
from fairast_scale.training.samples import Trial
from fairast_scale.training.splits import TRAINING_SHARE
from fairast_scale.training.study import Study

TIE = 0.25
"""Forecasts this many of the final test's standard errors apart are not worth paying utility to choose between."""
_MEAN_OF_ABSOLUTE_NORMAL = np.sqrt(2 / np.pi)


class CandidateScore(NamedTuple):
    distance: float
    """The one to rank by."""
    utility: float
    degenerate: float
    """The share of trials in which the model was."""
    measured: float = np.nan
    """The distance on the scoring rows."""
    error: float = 0.0
    """How far chance moves that, on a sample of this size."""
    final_error: float = 0.0
    """The same for the final test."""

    @classmethod
    def mean(cls, merits: Sequence[CandidateScore]) -> CandidateScore:
        return cls(*np.mean(merits, axis=0).tolist())

    def at_best(self) -> CandidateScore:
        """Give the distance the benefit of the doubt."""
        return CandidateScore(self.measured - self.error, self.utility, self.degenerate)


def assess(study: Study, trial: Trial, baseline: Trial) -> CandidateScore:
    measure = study.goal.measure
    counts, base = (each.training if each.scoring is None else each.scoring for each in (trial, baseline))
    overall = counts.sum(axis=0)
    utility = float(rate(overall, study.goal.utility))
    degenerate = is_constant(overall) if study.options.thesis else is_degenerate(overall, float(lift(base.sum(axis=0))))
    if measure.individual:
        measured = np.nan if trial.individual is None else 1 - trial.individual
    else:
        measured = study.recipe.treatment.distance(counts, measure)
    if measure.individual or study.options.thesis:
        return CandidateScore(measured, utility, float(degenerate), measured)
    distance, error, final_error = _forecast(study, trial)
    return CandidateScore(distance, utility, float(degenerate), measured, error, final_error)


def _forecast(study: Study, trial: Trial) -> tuple[float, float, float]:
    """Return the gap to expect in the final test, and the standard errors of the sample's gap and of that one.

    A sample's gap is often noisier than the tolerance is wide, so ranking by it would pick the luckiest
    model. Two estimates are averaged. One is steady but trusts the tuning: the gap on the rows that were
    tuned on, widened by the noise of the final fit and test. The other is the scoring rows' gap, less
    the noise that the whole table will not have.
    """
    treatment, measure = study.recipe.treatment, study.goal.measure
    scoring = trial.training if trial.scoring is None else trial.scoring
    errors = np.array([noise(treatment.compared(each), measure) for each in (trial.training, scoring)])
    final_rows = np.array([study.inspection.rows, (1 - TRAINING_SHARE) * study.survey.rows_used])
    error = float(np.hypot(*errors))
    final_error = float(np.hypot(*(errors * np.sqrt([trial.training.sum(), scoring.sum()] / final_rows))))
    tuned = treatment.distance(trial.training, measure)
    steady = float(np.hypot(tuned, _MEAN_OF_ABSOLUTE_NORMAL * trial.firmness * final_error))
    if trial.scoring is None:
        return steady, error, final_error
    measured, excess = treatment.distance(scoring, measure), max(error - final_error, 0)
    # A gap within the noise shrinks along with it. A wider one is real, and loses only the excess.
    scored = measured - excess * (measured / error if measured < error else 1)
    return (steady + scored) / 2, error, final_error


def rank(study: Study, merits: Sequence[CandidateScore]) -> list[int]:
    """Return the positions of the merits, best first."""
    if not merits:
        return []
    distance, utility, degenerate, *_, final_error = np.array(merits).T
    if study.options.thesis:
        return list(np.lexsort((np.nan_to_num(distance, nan=np.inf), degenerate > 0.5)).tolist())
    least = np.fmin.reduce(distance[degenerate <= 0.5], initial=np.nan)
    tolerance = float(np.fmax(study.goal.tolerance, least + TIE * np.median(final_error)))
    return replace(study.goal, tolerance=tolerance).order(distance, utility, degenerate > 0.5)
