"""What a trial on a sample says about the gap in the final test."""

import numpy as np

from fairast_scale.stats.gaps import noise
from fairast_scale.stats.measures import Measure
from fairast_scale.training.candidates import Trial
from fairast_scale.training.pooling import GroupPooling

_MEAN_OF_ABSOLUTE_NORMAL = np.sqrt(2 / np.pi)


def forecast(
    trial: Trial, pooling: GroupPooling, measure: Measure, final_rows: tuple[float, float]
) -> dict[str, float]:
    """Return a `Candidate`'s expected distance and its errors, given the rows of the final fit and the final test.

    A sample's gap is often noisier than the tolerance is wide, so ranking by it would pick the luckiest
    model. Two estimates are averaged. One is steady but trusts the tuning: the gap on the rows that were
    tuned on, widened by the noise of the final fit and test. The other is the scoring rows' gap, less
    the noise that the whole table will not have.
    """
    tables = (trial.training, trial.scoring)
    errors = np.array([noise(pooling.compared(each), measure) for each in tables])
    error = float(np.hypot(*errors))
    final_error = float(np.hypot(*(errors * np.sqrt(np.divide([each.sum() for each in tables], final_rows)))))
    tuned, measured = (pooling.distance(each, measure) for each in tables)
    steady = float(np.hypot(tuned, _MEAN_OF_ABSOLUTE_NORMAL * trial.firmness * final_error))
    # A gap within the noise shrinks along with it. A wider one is real, and loses only the excess.
    scored = measured - max(error - final_error, 0) * (measured / error if measured < error else 1)
    return {"expected_distance": (steady + scored) / 2, "error": error, "final_error": final_error}
