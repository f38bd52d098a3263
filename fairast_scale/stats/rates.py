"""Rates from count tables indexed [..., truth, decision], in which 1 is the favourable outcome."""

import numpy as np

from fairast_scale.arrays import Codes, Flags, Floats, divide


def count_outcomes(group: Codes, truth: Flags, chance: Floats | Flags, *, n_groups: int) -> Floats:
    """Return expected counts indexed [group, truth, decision], given each row's chance of a favourable decision."""
    cell = 2 * group + truth
    selected = np.bincount(cell, chance, 2 * n_groups)
    return np.stack([np.bincount(cell, minlength=2 * n_groups) - selected, selected], axis=-1).reshape(n_groups, 2, 2)


def fraction(counts: Floats, rate: str) -> tuple[Floats, Floats]:
    """Return the numerator and denominator of a rate."""
    tn, fp, fn, tp = counts[..., 0, 0], counts[..., 0, 1], counts[..., 1, 0], counts[..., 1, 1]
    hits, misses = {
        "selection_rate": lambda: (tp + fp, tn + fn),
        "tpr": lambda: (tp, fn),
        "fnr": lambda: (fn, tp),
        "fpr": lambda: (fp, tn),
        "tnr": lambda: (tn, fp),
        "ppv": lambda: (tp, fp),
        "fdr": lambda: (fp, tp),
        "accuracy": lambda: (tp + tn, fp + fn),
        "f1": lambda: (2 * tp, fp + fn),
    }[rate]()
    return hits, hits + misses


def rate(counts: Floats, name: str) -> Floats:
    """Return a rate, NaN where its denominator is empty. Balanced accuracy is (TPR + TNR) / 2."""
    if name == "balanced_accuracy":
        return (rate(counts, "tpr") + rate(counts, "tnr")) / 2
    return divide(*fraction(counts, name))
