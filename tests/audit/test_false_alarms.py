"""A short run of the seeded simulation. Its bounds allow for the noise of so few audits."""

import pytest
from scipy.stats import binom

from benchmarks import false_alarms

AUDITS = 50
MOST = binom.ppf(0.99, AUDITS, 0.05) / AUDITS


@pytest.mark.parametrize("scenario", ["two", "rare_refusals", "named", "funnel", "pay"])
def test_unbiased_tables_seldom_show_any_disparity(scenario):
    assert false_alarms.false_alarms(scenario, AUDITS) <= MOST


@pytest.mark.parametrize("scenario", ["odds", "log_pay_clustered"])
def test_a_gap_that_the_controls_explain_is_seldom_an_adjusted_disparity(scenario):
    coverage, alarms = false_alarms.adjusted(scenario, AUDITS, bias=0)
    assert coverage >= 1 - MOST and alarms <= MOST
