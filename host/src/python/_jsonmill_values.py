"""Python's values from and to the host, with every digit. `columns.rs` describes how a column is sent."""

import json
import math
import os
import struct
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from operator import countOf
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
EPOCH_DAY = EPOCH.toordinal()
MICROSECOND = timedelta(microseconds=1)

# The tags of a column of machine words, which are the letters that `struct` has for them.
INTEGERS = b"q"
FLOATS = b"d"

# A smaller Decimal keeps its exponent, since its zeros could fill the memory.
MOST_PLACES = 1000

# The encoder can't write a Decimal bare, so it writes a string between marks, which no data can foresee.
MARK = os.urandom(12).hex()
OPENING_MARK = f'"{MARK}'
CLOSING_MARK = f'{MARK}"'

# What decoding raises for a value that Python can't hold, and encoding for one that no column can.
UNREADABLE = (ValueError, ArithmeticError, RecursionError)
UNFIT = (ValueError, TypeError, OverflowError, RecursionError)

decode_exactly: Callable[[str], Any] = json.JSONDecoder(parse_float=Decimal).decode


def decode_dates(text: str) -> list[date | None]:
    return [None if days is None else date.fromordinal(EPOCH_DAY + days) for days in decode_exactly(text)]


def decode_timestamps(text: str) -> list[datetime | None]:
    return [None if micros is None else EPOCH + MICROSECOND * micros for micros in decode_exactly(text)]


# By type: from a column's JSON array to its values.
DECODERS: dict[str, Callable[[str], list[Any]]] = {
    "number": json.JSONDecoder(parse_int=float).decode,
    "bignumber": json.JSONDecoder(parse_int=Decimal, parse_float=Decimal).decode,
    "date": decode_dates,
    "timestamp": decode_timestamps,
}


def decode_column(column_type: str, part: bytes) -> list[Any]:
    if part.startswith(INTEGERS):
        return memoryview(part)[1:].cast("q").tolist()
    if part.startswith(FLOATS):
        return memoryview(part)[1:].cast("d").tolist()
    decode: Callable[[str], list[Any]] = DECODERS[column_type] if column_type in DECODERS else decode_exactly
    return decode(part.decode())


def as_json(value: Any) -> Any:
    """What the encoder writes for a value that JSON lacks."""
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise ValueError(f"{value} is not a number that JSON has")
        digits = str(value)
        if "E-" in digits and value.adjusted() > -MOST_PLACES:
            digits = f"{value:f}"
        return f"{MARK}{digits}{MARK}"
    if isinstance(value, datetime):
        if value.utcoffset() is None:
            raise ValueError(f"the datetime {value} has no time zone; give it one, or for a date take its .date()")
        return value.astimezone(timezone.utc).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if type(value).__module__ == "numpy":
        plain = value.tolist()
        # A long double gives itself.
        if not isinstance(plain, type(value)):
            return plain
    raise ValueError(f"no column holds a value of type {type(value).__name__}")


ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=as_json)


def encode(value: object) -> bytes:
    """Compact JSON, on one line. It raises one of UNFIT if there is none for the value."""
    return ENCODER.encode(value).replace(OPENING_MARK, "").replace(CLOSING_MARK, "").encode()


class Snapshot:
    """An array or object as it was when a step gave it. The step may go on to change it for its next row."""

    __slots__ = ("problem", "text")

    def __init__(self, value: object) -> None:
        self.text = b"null"
        self.problem: str | None = None
        try:
            self.text = encode(value)
        except UNFIT as error:
            self.problem = str(error)


UNCHANGING = frozenset([type(None), str, int, float, bool, Decimal, date, datetime])


def as_it_is_now(value: object) -> object:
    return value if type(value) in UNCHANGING else Snapshot(value)


def as_words(column_type: str, values: Sequence[Any]) -> bytes | None:
    """The column as machine words, if they can hold all of its values."""
    kind = float if column_type == "number" else int
    if not values or type(values[0]) is not kind or countOf(map(type, values), kind) < len(values):
        return None
    # One NaN or infinity shows in the sum.
    if kind is float and not math.isfinite(sum(values)):
        return None
    tag = FLOATS if kind is float else INTEGERS
    try:
        return tag + struct.Struct(f"{len(values)}{tag.decode()}").pack(*values)
    except struct.error:
        return None


def encode_column(column_type: str, values: Sequence[object]) -> tuple[bytes, dict[int, str]]:
    """A value that doesn't fit becomes null. Beside the column it gives why, by the places of such values."""
    try:
        return as_words(column_type, values) or encode(values), {}
    except UNFIT:
        # One value doesn't fit, or is a snapshot.
        pass
    texts = []
    problems = {}
    for place, value in enumerate(values):
        snapshot = value if type(value) is Snapshot else Snapshot(value)
        if snapshot.problem is not None:
            problems[place] = snapshot.problem
        texts.append(snapshot.text)
    return b"[" + b",".join(texts) + b"]", problems
