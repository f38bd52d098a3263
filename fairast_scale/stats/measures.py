"""The fairness measures by name."""

import re
from enum import StrEnum
from typing import Any

from fairast_connectors.runtime.errors import unknown_name

UTILITIES = ("balanced_accuracy", "accuracy", "f1")


def squeeze(name: Any) -> str:
    """Reduce a name to its letters and digits, so that case and punctuation do not matter."""
    return re.sub(r"[^a-z0-9]", "", str(name).lower()).replace("ise", "ize")


class Measure(StrEnum):
    SP = "SP"
    EO = "EO"
    TPR = "TPR"
    FPR = "FPR"
    TNR = "TNR"
    FNR = "FNR"
    PPV = "PPV"
    FDR = "FDR"
    C = "C"
    INDFAIR = "IndFair"

    @classmethod
    def parse(cls, name: Any) -> "Measure":
        for measure in cls:
            names = [measure, *_NAMES[measure]]
            if squeeze(name).removesuffix("parity") in {squeeze(each).removesuffix("parity") for each in names}:
                return measure
        raise unknown_name("measure", name, cls._value2member_map_)

    @property
    def full_name(self) -> str:
        return _NAMES[self][0]

    @property
    def gap(self) -> "Measure":
        """The measure that stands for this one's gap: TPR and FNR are one gap, as are FPR and TNR, PPV and FDR."""
        return {Measure.FNR: Measure.TPR, Measure.TNR: Measure.FPR, Measure.FDR: Measure.PPV}.get(self, self)

    @property
    def individual(self) -> bool:
        return self in (Measure.C, Measure.INDFAIR)

    @property
    def optimum(self) -> float:
        return 1.0 if self is Measure.SP or self.individual else 0.0

    @property
    def default_tolerance(self) -> float:
        return 0.05 if self is Measure.SP else 0.02


_NAMES = {
    Measure.SP: ("statistical parity", "demographic parity", "disparate impact"),
    Measure.EO: ("equalized odds",),
    Measure.TPR: ("true positive rate parity", "equal opportunity"),
    Measure.FPR: ("false positive rate parity", "predictive equality"),
    Measure.TNR: ("true negative rate parity",),
    Measure.FNR: ("false negative rate parity",),
    Measure.PPV: ("positive predictive value parity", "predictive parity"),
    Measure.FDR: ("false discovery rate parity",),
    Measure.C: ("consistency",),
    Measure.INDFAIR: ("individual fairness",),
}
