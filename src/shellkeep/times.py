"""Lengths and points of time, as people write them."""

import re
import time
from contextlib import suppress
from datetime import date, datetime

from shellkeep.errors import InvalidRequest

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = r"(\d{1,9}(?:\.\d{1,9})?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"


def parse_duration(text: str) -> float:
    text = text.strip().lower()
    if len(text) > 100 or not re.fullmatch(f"(?:{_AMOUNT})+", text):
        raise InvalidRequest(f"{text[:40]!r} is not a length of time. Give a number and a unit: 90s, 30m, 2h or 1d.")
    return sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_AMOUNT, text))


def show_duration(secs: float) -> str:
    """In its two largest units."""
    left, pieces = round(secs), []
    for unit, size in reversed(_UNITS.items()):
        count, left = divmod(left, size)
        pieces += [f"{count}{unit}"] if count else []
    return " ".join(pieces[:2]) or "0s"


def parse_moment(text: str, argument: str) -> float:
    """An age, a time of today or a date. Without a zone it is local."""
    text = text.strip().upper()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(f"{date.today()} {text.zfill(5)}" if ":" in text[:3] else text).timestamp()
    with suppress(InvalidRequest):
        return time.time() - parse_duration(text.removesuffix("AGO"))
    raise InvalidRequest(
        f"{argument} is not a time. Give an age (30m, 2h, 1d), a time (14:05) or a date (2026-03-01 14:05)."
    )
