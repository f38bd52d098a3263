"""When a job is due."""

from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

from fairast_connectors.runtime.errors import InputError


@dataclass(frozen=True)
class Schedule:
    """A cron expression read in a time zone. Times go in and come out in UTC.

    As in Debian's cron, a fixed time that the clocks skip runs when they resume, and one that
    they repeat runs once.
    """

    cron: str
    zone: tzinfo
    catch_up: bool = True

    def __post_init__(self) -> None:
        try:
            self.after(datetime.now(UTC))
        except (CronSimError, StopIteration) as error:
            raise InputError(
                f"{self.cron!r} is not a usable cron expression ({str(error) or 'it never fires'}). "
                "Give minute, hour, day, month and weekday, such as '0 6 * * mon-fri'."
            ) from None
        fields = self.cron.split()
        # cronsim applies its daylight-saving rule to five fields only.
        if len(fields) == 6 and fields[2] != "*":
            raise InputError(f"{self.cron!r} starts with a field for seconds, so its hour must be '*'.")

    def after(self, moment: datetime) -> datetime:
        """Return the first time that is later than ``moment``."""
        times = (each.astimezone(UTC) for each in CronSim(self.cron, moment.astimezone(self.zone)))
        # From within a repeated hour, cronsim offers that hour's first pass, which is over.
        return next(each for each in times if each > moment)

    def latest(self, now: datetime) -> datetime:
        """Return the last time that is not later than ``now``."""
        time = next(CronSim(self.cron, now.astimezone(self.zone), reverse=True)).astimezone(UTC)
        while (following := self.after(time)) <= now:
            time = following
        return time
