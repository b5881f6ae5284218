"""Keeps each mailbox within its provider's quota. All workers record their usage in the `spending` table.

Gmail's quota per project is not counted. If Gmail refuses a request because of it, only that mailbox is paused.
"""

from dataclasses import dataclass
from datetime import timedelta

import sqlalchemy as sa

from pipeline.errors import Throttled
from pipeline.model import now
from pipeline.settings import Settings
from pipeline.store.catalog.schema import spending

# A job's usage is recorded only when it ends, so 5% is reserved for the three other jobs that may be running.
LIVE_SHARE = 0.95
BACKFILL_SHARE = LIVE_SHARE - 0.2


class OverQuota(Throttled):
    """Postroom's own count shows that the quota is used up. The request was not sent."""


@dataclass(frozen=True)
class Quota:
    units: int
    period: timedelta
    name: str = "its quota"


def quota_of(provider: str, settings: Settings) -> Quota | None:
    return {
        "gmail": Quota(settings.gmail_units_per_minute, timedelta(minutes=1)),
        "graph": Quota(settings.graph_requests_per_10_minutes, timedelta(minutes=10)),
        # The unit is a kilobyte. An IMAP source counts usage only if its server is Gmail.
        "imap": Quota(settings.gmail_imap_mb_per_day * 1000, timedelta(days=1), "Gmail's daily limit for downloads"),
    }.get(provider)


class Allowance:
    """The part of a mailbox's quota that one job may use."""

    def __init__(self, db: sa.Connection, mailbox: str, quota: Quota, share: float) -> None:
        self.spent = 0
        self._mailbox = mailbox
        self._quota = quota
        self._recent = (spending.c.mailbox == mailbox) & (spending.c.at > now() - quota.period)
        used, self._oldest = db.execute(
            sa.select(sa.func.sum(spending.c.units), sa.func.min(spending.c.at)).where(self._recent)
        ).one()
        self._left = quota.units * share - int(used or 0)

    def spend(self, units: int) -> None:
        # With no recent usage a job always runs. Otherwise a job that needs more than the quota would wait forever.
        if self._oldest is not None and self.spent + units > self._left:
            seconds = (self._oldest + self._quota.period - now()).total_seconds()
            problem = f"{self._mailbox} is paused to stay within {self._quota.name}. Work goes on by itself."
            raise OverQuota(problem, max(seconds, 1))
        self.spent += units

    def save_usage(self, db: sa.Connection) -> None:
        db.execute(spending.delete().where(spending.c.mailbox == self._mailbox, ~self._recent))
        db.execute(spending.insert(), {"mailbox": self._mailbox, "at": now(), "units": self.spent})
