"""Formats a spreadsheet's serial day number as the date, time or duration that its format code specifies."""

from datetime import date, timedelta
from decimal import Decimal

Token = tuple[str, str]  # kind and text

ISO_DATE = "yyyy-mm-dd"
LAST_DAY = 2_957_003  # the last day that both the 1900 and the 1904 date system can show
FALSE_LEAP_DAY = 60  # the serial number of 29 February 1900, which exists only in Excel


def format_date(value: Decimal, tokens: tuple[Token, ...], from_1904: bool) -> str | None:
    """Returns None if the number is outside the range of dates."""
    codes = [text.lower() for kind, text in tokens if kind == "date"]
    elapsed = any(code.startswith("[") for code in codes)
    if (value < 0 and not elapsed) or abs(value) >= LAST_DAY + (0 if from_1904 else 1_463):
        return None
    places = min(3, sum(kind == "0" for kind, _ in tokens))
    seconds, fraction = divmod(int(abs(value) * 86_400 * 10**places + Decimal("0.5")), 10**places)
    days = min(seconds // 86_400, int(abs(value)) + 1, LAST_DAY + (0 if from_1904 else 1_462))
    day = (date(1904, 1, 1) if from_1904 else date(1899, 12, 30 + (days < FALSE_LEAP_DAY))) + timedelta(days)
    decimals = iter(str(fraction).zfill(places))
    twelve_hours = "am/pm" in codes or "a/p" in codes
    shown = ["-" if value < 0 else ""]
    index = 0
    for kind, text in tokens:
        if kind != "date":
            shown.append(next(decimals, "0") if kind == "0" else text)
            continue
        code = codes[index]
        after_hours = index > 0 and codes[index - 1].lstrip("[")[0] == "h"
        before_seconds = index + 1 < len(codes) and codes[index + 1][0] == "s"
        if code in ("m", "mm") and (after_hours or before_seconds):
            shown.append(str(seconds // 60 % 60).zfill(len(code)))
        else:
            shown.append(_day_part(code, day) if code[0] in "ymd" else _time_part(code, seconds, twelve_hours))
        index += 1
    return "".join(shown).strip()


def _day_part(code: str, day: date) -> str:
    if code[0] == "y":
        return f"{day:%Y}" if len(code) > 2 else f"{day.year % 100:02}"  # Windows has no %y before 1900
    if len(code) <= 2:
        return str(day.month if code[0] == "m" else day.day).zfill(len(code))
    name = f"{day:%B}" if code[0] == "m" else f"{day:%A}"
    return name[0] if code == "mmmmm" else name[:3] if len(code) == 3 else name


def _time_part(code: str, seconds: int, twelve_hours: bool) -> str:
    hour = seconds // 3_600 % 24
    if code[0] == "[":
        return str(seconds // {"h": 3_600, "m": 60, "s": 1}[code[1]]).zfill(len(code) - 2)
    if code[0] == "a":
        return code.upper().split("/")[hour >= 12]
    number = seconds % 60 if code[0] == "s" else (hour % 12 or 12) if twelve_hours else hour
    return str(number).zfill(min(2, len(code)))
