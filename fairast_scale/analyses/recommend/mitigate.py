"""Fit and test one algorithm."""

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_connectors.table import Table
from fairast_scale.analyses.recommend.measure import Final
from fairast_scale.analyses.recommend.results import Mitigation
from fairast_scale.schema.spec import Spec
from fairast_scale.training.candidates import LeftOut
from fairast_scale.training.options import TrainingOptions
from fairast_scale.training.preparation import run_study
from fairast_scale.training.study import Study


def mitigate_with(table: Table, spec: Spec, options: TrainingOptions) -> Mitigation:
    if len(options.algorithm) != 1:
        raise InputError("Name one algorithm with --algorithm. `fairast recommend` finds those that suit the table.")
    result = run_study(table, spec, options, _mitigate, exhaustive=True)
    if options.save is not None:
        result.model.save(options.save)
    return result


def _mitigate(study: Study) -> Mitigation:
    [entrant], measure = study.entrants, study.config.goal.measure
    final = Final(study, [entrant])
    if isinstance(outcome := final.outcomes[entrant], LeftOut):
        raise RunError(f"{outcome.name} could not be fitted: {outcome.reason}.")
    shared = final.shared_fields()
    if entrant.card.aim_for(measure) is None:
        shared["notes"] += (f"{entrant.card.name} has an aim that conflicts with {measure.full_name}.",)
    return Mitigation(**shared, mitigated=final.finalist(entrant))
