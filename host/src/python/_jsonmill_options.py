"""A step's options: from its parameters to a JSON Schema, and from a job's values to its arguments."""

import inspect
import json
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from _jsonmill_values import UNFIT, encode
from jsonmill._step import Column


class Context(NamedTuple):
    job_folder: Path
    columns: list[str]
    """Collects what options of type Column name."""


class Option(NamedTuple):
    schema: dict[str, Any]
    convert: Callable[[Any, Context], Any]
    """Raises if the value doesn't fit."""


def scalar(name: str, *kinds: type, make: Callable[[Any], Any] = lambda value: value) -> Option:
    def convert(value: Any, _: Context) -> Any:
        if type(value) not in kinds:
            raise TypeError
        return make(value)

    return Option({"type": name}, convert)


def column(value: Any, context: Context) -> str:
    context.columns.append(SIMPLE[str].convert(value, context))
    return context.columns[-1]


def decimal(value: Any, _: Context) -> Decimal:
    if isinstance(value, bool) or not Decimal(value).is_finite():
        raise ValueError
    return Decimal(value)


def with_floats(value: Any, _: Context) -> Any:
    return json.loads(encode(value))


SIMPLE: dict[Any, Option] = {
    Any: Option({}, with_floats),
    NoneType: scalar("null", NoneType),
    str: scalar("string", str),
    bool: scalar("boolean", bool),
    int: scalar("integer", int),
    float: scalar("number", int, Decimal, make=float),
    Decimal: Option({"type": ["number", "string"]}, decimal),
    date: scalar("string", str, make=date.fromisoformat),
    datetime: scalar("string", str, make=lambda text: datetime.fromisoformat(text.replace("Z", "+00:00"))),
    Path: Option({"type": "string"}, lambda value, context: context.job_folder / value),
}
WRONG = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError)


def one_of(options: list[Option]) -> Option:
    def convert(value: Any, context: Context) -> Any:
        for option in options[:-1]:
            try:
                return option.convert(value, context)
            except WRONG:
                continue
        return options[-1].convert(value, context)

    return Option({"anyOf": [option.schema for option in options]}, convert)


def choice(values: dict[Any, Any]) -> Option:
    kind = {"type": "string"} if all(isinstance(value, str) for value in values) else {}
    return Option({**kind, "enum": list(values)}, lambda value, _: values[value])


def option_of(hint: Any) -> Option:
    origin, inner = get_origin(hint) or hint, get_args(hint)
    if hint == Column:
        return Option({"type": "string"}, column)
    if origin is Annotated:
        option = option_of(inner[0])
        words = " ".join(note for note in inner[1:] if isinstance(note, str))
        return option._replace(schema={**option.schema, "description": words})
    if origin in (Union, UnionType):
        return one_of([option_of(member) for member in inner])
    if origin is Literal:
        return choice({value: value for value in inner})
    if origin in (list, Sequence):
        item = option_of(inner[0] if inner else Any)
        return Option(
            {"type": "array", "items": item.schema},
            lambda values, context: [item.convert(one, context) for one in scalar("", list).convert(values, context)],
        )
    if origin in (dict, Mapping):
        item = option_of(inner[1] if inner else Any)
        return Option(
            {"type": "object", "additionalProperties": item.schema},
            lambda values, context: {key: item.convert(value, context) for key, value in values.items()},
        )
    if isinstance(origin, type) and issubclass(origin, Enum):
        return choice({member.value: member for member in origin})
    if origin in SIMPLE:
        return SIMPLE[origin]
    raise TypeError(f"a job file can't give an option of type {inspect.formatannotation(hint)}")


class WrongOption(Exception):
    def __init__(self, name: str, hint: Any, value: Any) -> None:
        wanted = inspect.formatannotation(hint).replace("decimal.Decimal", "a number")
        super().__init__(f"`{name}` must be {wanted}, and can't be {encode(value).decode()}")
        self.name = name


class Options:
    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = list(inspect.signature(function).parameters.values())
        self.named = [parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
        if len(parameters) != len(self.named) + 1 or parameters[0] in self.named:
            raise TypeError("a step takes the row, then `*`, then its options, as in (row, *, column: str)")
        for parameter in self.named:
            if parameter.name in ("name", "use"):
                raise TypeError(f"no option can be called `{parameter.name}`, which is a key of every [[step]]")
        # The other annotations may name what only a type checker imports.
        annotated = {each.name: each.annotation for each in self.named if each.annotation is not each.empty}
        holder, scope = type("Options", (), {"__annotations__": annotated}), inspect.unwrap(function).__globals__
        self.hints = typing.get_type_hints(holder, scope, scope, include_extras=True)
        for each in self.named:
            if each.default is not None and type(each.default) in SIMPLE:
                self.hints.setdefault(each.name, type(each.default))
        self.options = {each.name: option_of(self.hints.get(each.name, Any)) for each in self.named}

    def schema(self) -> dict[str, Any]:
        properties = {name: dict(option.schema) for name, option in self.options.items()}
        for each in self.named:
            try:
                default = each.default.value if isinstance(each.default, Enum) else each.default
                properties[each.name]["default"] = json.loads(encode(default))
            except UNFIT:
                continue
        required = [each.name for each in self.named if each.default is each.empty]
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def arguments(self, given: dict[str, Any], context: Context) -> dict[str, Any]:
        arguments = {}
        for name, value in given.items():
            try:
                arguments[name] = self.options[name].convert(value, context)
            except WRONG:
                raise WrongOption(name, self.hints[name], value) from None
        for each in self.named:
            if each.name not in given and repr(Column) in repr(self.hints.get(each.name)):
                self.options[each.name].convert(json.loads(encode(each.default)), context)
        return arguments
