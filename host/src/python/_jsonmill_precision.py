"""Gives a row with long numbers enough decimal precision, since Python would round their product to 28 digits."""

import decimal
import itertools
import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from _jsonmill_values import INTEGERS, decode_column, encode

# Two numbers of fewer digits have a product that fits the default precision.
LONG_NUMBER = b"0" * 15
LONG_NUMBERS = re.compile(LONG_NUMBER + b"+")
# Translates each digit to a zero, and all else to a space.
AS_ZEROS = bytes(ord("0") if ord("0") <= byte <= ord("9") else ord(" ") for byte in range(256))
# An integer that has only its sign in these bytes of its word is short.
HIGH_BYTES = range(5, 8) if sys.byteorder == "little" else range(3)
# A document may hold thousands of long numbers, and every quotient would get all their digits.
MOST_FACTORS = 3


def long_numbers(column_type: str, part: bytes) -> Iterator[tuple[int, list[int]]]:
    """For each row that has some in this column: its place, and how many digits the longest have.

    It goes by the text, which is far quicker than a walk of the values, and also finds digits in strings.
    """
    if column_type not in ("bignumber", "integer", "json", "string"):
        return
    if part.startswith(INTEGERS):
        if not any(part[1 + at :: 8].strip(b"\x00\xff") for at in HIGH_BYTES):
            return
        part = encode(decode_column(column_type, part))
    if LONG_NUMBER not in part.translate(AS_ZEROS, b"."):
        return
    array = part.decode()
    # It only has to find where each value ends, so it converts no number.
    skipper = json.JSONDecoder(parse_int=len, parse_float=len)
    start = len("[")
    for place in itertools.count():
        _, end = skipper.raw_decode(array, start)
        runs = LONG_NUMBERS.findall(array[start:end].encode().translate(AS_ZEROS, b"."))
        if runs:
            yield place, sorted(map(len, runs))[-MOST_FACTORS:]
        if array[end] == "]":
            return
        start = end + len(",")


def precisions(types: list[str], columns: list[bytes]) -> dict[int, int]:
    """By row, where it has long numbers: the digits of their product, or of the longest one's square."""
    lengths: dict[int, list[int]] = {}
    for column_type, part in zip(types, columns, strict=True):
        for place, digits in long_numbers(column_type, part):
            lengths.setdefault(place, []).extend(digits)
    return {place: max(sum(digits), 2 * max(digits)) for place, digits in lengths.items()}


def with_precisions(rows: Iterable[Any], wanted: dict[int, int]) -> Iterator[Any]:
    """Raises the precision for one row at a time, so that no quotient depends on the rows around it."""
    for place, row in enumerate(rows):
        if place in wanted:
            with decimal.localcontext() as context:
                context.prec = max(wanted[place], context.prec)
                yield row
        else:
            yield row
