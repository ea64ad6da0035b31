"""Python's values from and to a column on the wire, with every digit: a JSON array, or a tag and machine words."""

import itertools
import json
import math
import os
import re
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from operator import countOf
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MOST_PLACES = 1000

# The encoder can't write a Decimal bare, so it writes a string between marks, which no data can foresee.
MARK = os.urandom(12).hex()

exactly: Callable[[str], Any] = json.JSONDecoder(parse_float=Decimal).decode

# By type: from a column's text to its values.
DECODERS: dict[str, Callable[[str], list[Any]]] = {
    "number": json.JSONDecoder(parse_int=float).decode,
    "bignumber": json.JSONDecoder(parse_int=Decimal, parse_float=Decimal).decode,
    "date": lambda text: [days if days is None else date.fromordinal(days + 719_163) for days in exactly(text)],
    "timestamp": lambda text: [time if time is None else EPOCH + MICROSECOND * time for time in exactly(text)],
}


def decode_column(column_type: str, text: bytes) -> list[Any]:
    if text.startswith(b"q"):
        return memoryview(text)[1:].cast("q").tolist()
    if text.startswith(b"d"):
        return memoryview(text)[1:].cast("d").tolist()
    decode: Callable[[str], list[Any]] = DECODERS[column_type] if column_type in DECODERS else exactly
    return decode(text.decode())


# Two numbers of fewer digits have a product that fits the 28 digits of Python's default precision.
LONG_NUMBER = b"0" * 15
LONG_NUMBERS = re.compile(LONG_NUMBER + b"+")
AS_ZEROS = bytes(ord("0") if ord("0") <= byte <= ord("9") else ord(" ") for byte in range(256))
# An integer that has only its sign in these bytes of its word is short.
HIGH_BYTES = range(5, 8) if sys.byteorder == "little" else range(3)
# A document may hold thousands of long numbers, and every quotient would get all their digits.
MOST_FACTORS = 3


def long_numbers(column_type: str, text: bytes) -> Iterator[tuple[int, list[int]]]:
    """For each row that has some in this column: its place, and how many digits the longest have.

    It goes by the text, which is far quicker than a walk of the values, and also finds digits in strings.
    """
    if column_type not in ("bignumber", "integer", "json", "string"):
        return
    if text.startswith(b"q"):
        if not any(text[1 + at :: 8].strip(b"\x00\xff") for at in HIGH_BYTES):
            return
        text = encode(decode_column(column_type, text))
    if LONG_NUMBER not in text.translate(AS_ZEROS, b"."):
        return
    array = text.decode()
    decoder = json.JSONDecoder(parse_int=len, parse_float=len)
    start = 1
    for place in itertools.count():
        _, end = decoder.raw_decode(array, start)
        runs = LONG_NUMBERS.findall(array[start:end].encode().translate(AS_ZEROS, b"."))
        if runs:
            yield place, sorted(map(len, runs))[-MOST_FACTORS:]
        if array[end] == "]":
            return
        start = end + 1


def as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise ValueError(f"{value} is not a number that JSON has")
        digits = str(value)
        if "E-" in digits and value.adjusted() > -MOST_PLACES:
            digits = f"{value:f}"
        return f"{MARK}{digits}{MARK}"
    if isinstance(value, datetime) and value.utcoffset() is None:
        raise ValueError(f"the datetime {value} has no time zone; give it one, or for a date take its .date()")
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if type(value).__module__ == "numpy" and not isinstance(plain := value.tolist(), type(value)):
        return plain
    raise ValueError(f"no column holds a value of type {type(value).__name__}")


ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=as_json)
UNFIT = (ValueError, TypeError, OverflowError, RecursionError)


def encode(value: object) -> bytes:
    return ENCODER.encode(value).replace(f'"{MARK}', "").replace(f'{MARK}"', "").encode()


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
    kind, tag = (float, "d") if column_type == "number" else (int, "q")
    if not values or type(values[0]) is not kind or countOf(map(type, values), kind) < len(values):
        return None
    if kind is float and not math.isfinite(sum(values)):
        return None
    try:
        return tag.encode() + struct.Struct(f"{len(values)}{tag}").pack(*values)
    except struct.error:
        return None


def encode_column(column_type: str, values: Sequence[object], refuse: Callable[[int, str], None]) -> bytes:
    """A value that doesn't fit becomes null, and `refuse` gets its place and the reason."""
    try:
        return as_words(column_type, values) or encode(values)
    except UNFIT:
        # One value doesn't fit, or is a snapshot.
        pass
    texts = []
    for place, value in enumerate(values):
        snapshot = value if type(value) is Snapshot else Snapshot(value)
        if snapshot.problem is not None:
            refuse(place, snapshot.problem)
        texts.append(snapshot.text)
    return b"[" + b",".join(texts) + b"]"


def report(facts: object) -> bytes:
    """For the host, whatever a message holds."""
    return json.dumps(facts, ensure_ascii=False).encode(errors="replace")
