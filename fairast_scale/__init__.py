"""Audit tables of people for bias, and find the mitigation that suits them."""

from importlib import import_module
from typing import Any

from fairast_scale.version import __version__

EXPORTS = {
    "fairast_scale.schema.spec": ["Spec"],
    "fairast_scale.api": [
        "read",
        "profile",
        "audit",
        "individual_fairness",
        "recommend",
        "compare",
        "mitigate",
        "load_model",
        "predict",
        "export",
    ],
    "fairast_connectors.table": ["Table"],
    "fairast_scale.model.fitted": ["Model", "Decision"],
    "fairast_scale.analyses.result": ["Result"],
    "fairast_scale.analyses.profile.result": ["Profile"],
    "fairast_scale.analyses.audit.result": ["Audit", "GroupTable", "GroupAudit"],
    "fairast_scale.analyses.individual.result": ["IndividualFairness"],
    "fairast_scale.analyses.recommend.results": [
        "Recommendation",
        "Finalist",
        "Change",
        "Candidate",
        "Comparison",
        "Mitigation",
    ],
    "fairast_scale.analyses.predict.run": ["Prediction"],
    "fairast_connectors.runtime.errors": ["InputError", "RunError"],
}
"""Each public name by its module, which is imported when the name is first used."""

__all__ = ["__version__"]
__all__ += [name for names in EXPORTS.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in EXPORTS.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
