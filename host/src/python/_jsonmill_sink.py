"""Calls a sink with a list of rows, and collects its rejects."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from _jsonmill_instance import Instance
from _jsonmill_protocol import Mistake, as_part, describe_reject
from _jsonmill_values import UNREADABLE, decode_exactly
from jsonmill._api import Reject, Row

HOW_TO_REJECT = "a sink rejects a row with `yield jsonmill.Reject(why, index=..)`"


def parse_timestamp(text: str) -> datetime:
    """Python 3.10 takes no `Z`, and only fractions of three or six digits."""
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{seconds}.{fraction:0<6}+00:00")


# By type: from a value of the row's JSON to the value that a step would get.
CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "number": float,
    "bignumber": Decimal,
    "date": date.fromisoformat,
    "timestamp": parse_timestamp,
}


class SinkCalls:
    def __init__(self, instance: Instance, fields: list[dict[str, Any]]) -> None:
        self.instance = instance
        self.converters = {field["name"]: CONVERTERS[field["type"]] for field in fields if field["type"] in CONVERTERS}

    def __call__(self, count: int, parts: list[bytes]) -> list[bytes]:
        """Takes each row as a JSON object, and says which of them are rejected."""
        rows = []
        # For each of `rows`, its place among the host's.
        places = []
        rejected: dict[int, Reject] = {}
        for place, text in enumerate(parts):
            try:
                rows.append(self.decode(text))
                places.append(place)
            except UNREADABLE as error:
                rejected[place] = Reject(f"Python can't hold a value: {type(error).__name__}: {error}")
        if rows:
            for index, reject in self.deliver(rows):
                rejected.setdefault(places[index], reject)
        fates = [(place, {"rejected": describe_reject(rejected[place])}) for place in sorted(rejected)]
        return [as_part({"fates": fates})]

    def decode(self, text: bytes) -> Row:
        row: Row = decode_exactly(text.decode())
        for name, convert in self.converters.items():
            if row[name] is not None:
                row[name] = convert(row[name])
        return row

    def deliver(self, rows: list[Row]) -> Iterator[tuple[int, Reject]]:
        """Yields each reject with its index."""
        # The sink may change the list.
        count = len(rows)
        try:
            returned = self.instance.call(rows)
            if returned is None:
                return
            for reject in returned if isinstance(returned, Iterable) else [returned]:
                if not isinstance(reject, Reject):
                    raise Mistake(f"it gave a {type(reject).__name__}, but may give only rejects; {HOW_TO_REJECT}")
                if not isinstance(reject.index, int) or not 0 <= reject.index < count:
                    raise Mistake(f"the reject `{reject}` has the index {reject.index}, in a batch of {count} rows")
                yield reject.index, reject
        except Reject as reject:
            # It has ended the call, so nobody knows what has become of the other rows.
            raise Mistake(f"it raised Reject ({reject}); {HOW_TO_REJECT}") from None
