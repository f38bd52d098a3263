"""The mitigation algorithms. Each is also a scikit-learn classifier."""

from fairast_scale.algorithms.card import Card
from fairast_scale.algorithms.contract import Algorithm, PostProcessor, Scorer
from fairast_scale.algorithms.inprocess.adversarial_debiasing import AdversarialDebiasing
from fairast_scale.algorithms.inprocess.constrained_boosting import ConstrainedBoosting
from fairast_scale.algorithms.inprocess.exponentiated_gradient import ExponentiatedGradient
from fairast_scale.algorithms.inprocess.fairness_constraints import FairnessConstraints
from fairast_scale.algorithms.inprocess.gerry_fair import GerryFair
from fairast_scale.algorithms.inprocess.grid_search import GridSearch
from fairast_scale.algorithms.inprocess.meta_fair import MetaFair
from fairast_scale.algorithms.inprocess.prejudice_remover import PrejudiceRemover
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
from fairast_scale.stats.measures import Measure

__all__ = ["CATALOGUE", "Algorithm", "Card", "Measure", "PostProcessor", "Scorer"]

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
