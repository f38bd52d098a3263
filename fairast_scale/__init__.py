"""Audit tables of people for bias, and find the mitigation that suits them."""

from fairast_connectors.runtime.errors import InputError, RunError
from fairast_scale.api import (
    audit,
    compare,
    individual_fairness,
    load_model,
    mitigate,
    predict,
    profile,
    read,
    recommend,
)
from fairast_scale.schema.spec import Spec
from fairast_scale.version import __version__

__all__ = [
    "InputError",
    "RunError",
    "Spec",
    "__version__",
    "audit",
    "compare",
    "individual_fairness",
    "load_model",
    "mitigate",
    "predict",
    "profile",
    "read",
    "recommend",
]
