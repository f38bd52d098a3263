from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairast_jobs.jobfile.cron import Schedule
from fairast_jobs.jobfile.windows import WindowRule

NEW_YORK = ZoneInfo("America/New_York")


def firings(cron, start, count):
    schedule, times = Schedule(cron, NEW_YORK), [datetime.fromisoformat(start).astimezone(UTC)]
    for _ in range(count):
        times.append(schedule.after(times[-1]))
    return [f"{each.astimezone(NEW_YORK):%d %H:%M %Z}" for each in times[1:]]


def test_a_time_that_the_clocks_skip_runs_when_they_resume():
    assert firings("30 2 * * *", "2026-03-07 00:00-05:00", 3) == ["07 02:30 EST", "08 03:00 EDT", "09 02:30 EDT"]


def test_a_time_that_the_clocks_repeat_runs_once():
    assert firings("30 1 * * *", "2026-11-01 00:00-04:00", 2) == ["01 01:30 EDT", "02 01:30 EST"]
    assert firings("30 1 * * *", "2026-11-01 01:15-05:00", 1) == ["02 01:30 EST"]


def test_an_hourly_job_runs_in_both_passes_of_a_repeated_hour():
    assert firings("30 * * * *", "2026-11-01 01:00-04:00", 3) == ["01 01:30 EDT", "01 01:30 EST", "01 02:30 EST"]


@pytest.mark.parametrize("cron", ["30 1 * * *", "30 2 * * *", "0,30 1-3 * * *", "15 * * * *"])
@pytest.mark.parametrize("change", ["2026-03-08 07:00Z", "2026-11-01 06:00Z"])
def test_the_latest_time_is_the_one_that_walking_forward_reaches(cron, change):
    schedule, middle = Schedule(cron, NEW_YORK), datetime.fromisoformat(change)
    walked = schedule.after(middle - timedelta(days=2))
    for now in (middle + timedelta(minutes=minutes) for minutes in range(-150, 150, 5)):
        while schedule.after(walked) <= now:
            walked = schedule.after(walked)
        assert schedule.latest(now) == walked


@given(
    day=st.dates(date(1999, 1, 1), date(2040, 1, 1)),
    unit=st.sampled_from(["day", "week", "month", "quarter", "year"]),
    lag=st.integers(0, 100),
)
def test_calendar_windows_match_pandas(day, unit, lag):
    span = WindowRule.parse("day", f"previous {unit}", f"{lag} days").as_of(day)
    period = pd.Period(day - timedelta(days=lag), unit[0].upper()) - 1
    assert (span.start, span.end) == (period.start_time.date(), (period + 1).start_time.date())


def test_a_trailing_window_ends_yesterday():
    assert str(WindowRule.parse("day", "Last 1 month").as_of(date(2026, 3, 31))) == "2026-02-28 to 2026-03-30"
