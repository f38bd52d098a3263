"""Find an algorithm by name, among ours and those that installed packages add."""

from dataclasses import fields
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from fairast_connectors.runtime.errors import InputError, unknown_name
from fairast_scale.algorithms.contract import Algorithm
from fairast_scale.algorithms.inprocess.adversarial_debiasing import AdversarialDebiasing
from fairast_scale.algorithms.inprocess.constrained_boosting import ConstrainedBoosting
from fairast_scale.algorithms.inprocess.exponentiated_gradient import ExponentiatedGradient
from fairast_scale.algorithms.inprocess.fairness_constraints import FairnessConstraints
from fairast_scale.algorithms.inprocess.gerry_fair import GerryFair
from fairast_scale.algorithms.inprocess.grid_search import GridSearch
from fairast_scale.algorithms.inprocess.meta_fair import MetaFair
from fairast_scale.algorithms.inprocess.prejudice_remover import PrejudiceRemover
from fairast_scale.algorithms.learners import BUILT_IN
from fairast_scale.algorithms.post.calibrated_equalized_odds import CalibratedEqualizedOdds
from fairast_scale.algorithms.post.equalized_odds import EqualizedOdds
from fairast_scale.algorithms.post.reject_option import RejectOption
from fairast_scale.algorithms.post.threshold_optimizer import ThresholdOptimizer
from fairast_scale.algorithms.pre.correlation_remover import CorrelationRemover
from fairast_scale.algorithms.pre.disparate_impact_remover import DisparateImpactRemover
from fairast_scale.algorithms.pre.fair_representations import FairRepresentations
from fairast_scale.algorithms.pre.indfair import IndFair
from fairast_scale.algorithms.pre.optimized_preprocessing import OptimizedPreprocessing
from fairast_scale.algorithms.pre.reweighing import Reweighing
from fairast_scale.stats.measures import squeeze

ALGORITHM_GROUP = "fairast_scale.algorithms"
MODEL_GROUP = "fairast_scale.models"

CATALOGUE: tuple[type[Algorithm], ...] = (
    DisparateImpactRemover,
    FairRepresentations,
    OptimizedPreprocessing,
    Reweighing,
    CorrelationRemover,
    AdversarialDebiasing,
    GerryFair,
    MetaFair,
    PrejudiceRemover,
    ExponentiatedGradient,
    GridSearch,
    FairnessConstraints,
    CalibratedEqualizedOdds,
    EqualizedOdds,
    RejectOption,
    ThresholdOptimizer,
    IndFair,
    ConstrainedBoosting,
)


@cache
def installed() -> tuple[type[Algorithm], ...]:
    return (*CATALOGUE, *(point.load() for point in entry_points(group=ALGORITHM_GROUP)))


def find_algorithm(wanted: Any) -> Algorithm:
    """Resolve a code, a full name, ``module:Class``, a class or an instance."""
    if isinstance(wanted, str):
        wanted = _imported(wanted) if ":" in wanted else by_name(wanted)
    found = wanted() if isinstance(wanted, type) and issubclass(wanted, Algorithm) else wanted
    if not isinstance(found, Algorithm) or not hasattr(found, "card"):
        raise InputError(f"{wanted!r} is no algorithm. Derive it from fairast_scale.algorithms.Algorithm, with a card.")
    if plain := vars(type(found)).get("plain"):
        # One of ours as a scikit-learn estimator. Its plain twin fits and predicts without that import.
        found = plain(**{each.name: getattr(found, each.name) for each in fields(plain)})
    return found


def by_name(name: str) -> type[Algorithm]:
    """Match a code, a class's name, a full name, or the start of just one full name."""
    wanted, known = squeeze(name), installed()
    exact = [each for each in known if wanted in map(squeeze, (each.card.code, each.card.name, each.__name__))]
    started = [each for each in known if len(wanted) > 5 and squeeze(each.card.name).startswith(wanted)]
    if exact or len(started) == 1:
        return (exact or started)[0]
    raise unknown_name("algorithm", name, (each.card.code for each in known))


def find_model(wanted: Any) -> Any:
    """Resolve a base model: ours by name, a plug-in's by name, or a classifier as it is."""
    if not isinstance(wanted, str):
        return wanted
    if wanted.lower() in BUILT_IN:
        return wanted.lower()
    added = entry_points(group=MODEL_GROUP)
    if wanted not in added.names:
        raise unknown_name("model", wanted, (*BUILT_IN, *sorted(added.names)))
    return added[wanted].load()()


def _imported(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the algorithm {name!r}: {error}.") from None
