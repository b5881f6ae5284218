"""The Jinja filters that write an invoice's values."""

import calendar
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from textwrap import wrap

from markupsafe import Markup


def format_amount(value: str, negated: bool = False) -> str:
    """Groups the thousands, and writes at least two decimals. It never rounds."""
    amount = Decimal(value).copy_negate() if negated and Decimal(value) else Decimal(value)
    whole, _, decimals = f"{amount:,f}".partition(".")
    return f"{whole}.{decimals.ljust(2, '0')}"


def format_calendar_day(iso_date: str) -> Markup:
    day = date.fromisoformat(iso_date)
    return Markup('<time datetime="{}">{}</time>').format(iso_date, f"{day.day} {day:%b %Y}")


FILTERS: dict[str, Callable[..., object]] = {
    "amount": format_amount,
    "calendar_day": format_calendar_day,
    "month": lambda month: f"{calendar.month_name[int(month[5:])]} {month[:4]}",
    "iban": lambda iban: " ".join(wrap(iban.replace(" ", ""), 4)),
}
