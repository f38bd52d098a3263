"""The mitigation algorithms, and the base classes for your own. Each is a scikit-learn classifier.

Asking for one here imports scikit-learn. The engine spares itself that by importing from the modules below.
"""

from typing import Any

from fairast_scale.algorithms.card import Card
from fairast_scale.stats.measures import Measure

__all__ = ["CATALOGUE", "Algorithm", "Card", "Measure", "PostProcessor", "Scorer"]


def _plain_classes() -> dict[str, Any]:
    from fairast_scale.algorithms.contract import Algorithm, PostProcessor, Scorer
    from fairast_scale.algorithms.registry import CATALOGUE

    classes: list[type] = [Algorithm, PostProcessor, Scorer, *CATALOGUE]
    return {each.__name__: each for each in classes}


def __getattr__(name: str) -> Any:
    # `from . import submodule` asks here first, and must not import scikit-learn.
    if name != "CATALOGUE" and (not name[:1].isupper() or name not in _plain_classes()):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fairast_scale.algorithms.estimator import estimator_of

    if name == "CATALOGUE":
        return tuple(estimator_of(each) for each in _plain_classes().values() if hasattr(each, "card"))
    return estimator_of(_plain_classes()[name])


def __dir__() -> list[str]:
    return sorted({*__all__, *_plain_classes()})
