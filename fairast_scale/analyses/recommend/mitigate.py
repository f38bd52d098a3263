"""Fit and test one algorithm."""

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.table import Table
from fairast_scale.analyses.recommend.results import Mitigation
from fairast_scale.analyses.recommend.verdicts import Final
from fairast_scale.schema.spec import Spec
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.samples import Failure
from fairast_scale.training.study import Study, run_study


def mitigate_with(table: Table, spec: Spec, options: TrainingOptions) -> Mitigation:
    if len(options.algorithm) != 1:
        raise InputError("Name one algorithm with --algorithm. `fairast recommend` finds those that suit the table.")
    return run_study(table, spec, options, _mitigate, any_aim=True)


def _mitigate(study: Study) -> Mitigation:
    [algorithm] = study.eligible
    final, notes = Final(study, [algorithm]), list(study.notes)
    outcome = final.outcomes[algorithm]
    if isinstance(outcome, Failure):
        raise RunError(f"{algorithm.card.name} could not be fitted: {outcome.reason}.")
    if algorithm.card.aim_for(study.goal.measure) is None:
        notes.append(f"{algorithm.card.name} has an aim that conflicts with {study.goal.measure.full_name}.")
    return Mitigation(**final.shared_fields(), notes=tuple(notes), mitigated=final.finalist(algorithm))
