"""A plugin's state as the JSON text that the host stores. Later releases must read what this one writes.

A `Decimal`, `date` or `datetime`, which rows hold and JSON lacks, is an object of one member: {"$date": "2026-01-31"}.
Whatever else wouldn't come back as it was is refused, such as a tuple, a set, or a key that is a number.
"""

import json
import math
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from _jsonmill_protocol import Mistake

TAGS: dict[type, str] = {Decimal: "$decimal", date: "$date", datetime: "$datetime"}
PARSERS: dict[str, Callable[[str], Any]] = {
    "$decimal": Decimal,
    "$date": date.fromisoformat,
    "$datetime": datetime.fromisoformat,
}
PLAIN = frozenset([type(None), bool, int, str])
ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
ALLOWED = "a state holds dicts with text keys, lists, str, int, float, bool, None, Decimal, date and datetime"


class Unstorable(Exception):
    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        # The subscripts that lead to the value. They are added on the way out, which costs a good state nothing.
        self.path = ""


def as_storable(value: Any) -> Any:
    kind = type(value)
    if kind in PLAIN:
        return value
    if kind is dict:
        return as_storable_dict(value)
    if kind is list:
        return [item if type(item) in PLAIN else as_storable_item(at, item) for at, item in enumerate(value)]
    if kind is float and not math.isfinite(value) or kind is Decimal and not value.is_finite():
        raise Unstorable(f"is {value}")
    if kind is float:
        return value
    if kind in TAGS:
        return {TAGS[kind]: str(value) if kind is Decimal else value.isoformat()}
    raise Unstorable(f"is of type {kind.__name__}")


def as_storable_item(subscript: object, item: Any) -> Any:
    try:
        return as_storable(item)
    except Unstorable as error:
        error.path = f"[{subscript!r}]{error.path}"
        raise


def as_storable_dict(members: dict[Any, Any]) -> dict[str, Any]:
    storable = {}
    for key, item in members.items():
        if type(key) is not str:
            raise Unstorable(f"has the key {key!r}, which is no str")
        if key in PARSERS and len(members) == 1:
            raise Unstorable(f"has only the key {key!r}, which stands for a {key[1:]}")
        storable[key] = item if type(item) in PLAIN else as_storable_item(key, item)
    return storable


def dump_state(state: Any, name: str) -> bytes:
    """On one line. `name` is the plugin's own for the state. See `restore_state` for the outermost dict."""
    try:
        storable = as_storable_dict(state) if isinstance(state, dict) else as_storable(state)
        return ENCODER.encode(storable).encode()
    except Unstorable as error:
        problem = f"{name}{error.path} {error}"
    except RecursionError:
        problem = f"{name} holds itself, or is too deep"
    except UnicodeEncodeError:
        problem = f"{name} holds half of a surrogate pair"
    raise Mistake(f"its state wouldn't come back equal: {problem}; {ALLOWED}")


def untag(members: dict[str, Any]) -> Any:
    if len(members) == 1:
        [(key, text)] = members.items()
        if key in PARSERS:
            return PARSERS[key](text)
    return members


def restore_state(text: str | bytes, initial: Any) -> Any:
    """A `Counter` or `defaultdict` that the plugin starts with is refilled, so that it stays one."""
    try:
        stored = json.loads(text, object_hook=untag)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise Mistake(f"its stored state can't be read ({error}); `jsonmill state reset` forgets it") from None
    if not isinstance(initial, dict) or not isinstance(stored, dict):
        return stored
    initial.clear()
    for key, value in stored.items():
        initial[key] = value
    return initial
