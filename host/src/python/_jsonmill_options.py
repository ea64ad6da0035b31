"""A plugin's options: from its parameters to a JSON Schema, and from a job's values to its arguments."""

import inspect
import json
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from _jsonmill_protocol import WrongOption
from _jsonmill_values import UNFIT, encode
from jsonmill._api import Column

# By kind: what a function takes before its options, and the keys of its table in a job that stay with the host.
FIRST_PARAMETERS = {"step": "row", "source": "state", "sink": "rows"}
HOST_KEYS = {
    "step": ("name", "use"),
    "source": ("name", "use", "retries", "timeout_seconds", "record_column"),
    "sink": ("use", "retries", "timeout_seconds", "columns", "drop", "min_rows"),
}


class OptionContext(NamedTuple):
    """What converting a value needs to know of the job."""

    job_folder: Path
    columns: list[str]
    """Collects what options of type Column name."""


class Option(NamedTuple):
    """What an annotation means."""

    schema: dict[str, Any]
    convert: Callable[[Any, OptionContext], Any]
    """Raises if the value doesn't fit."""


def scalar(name: str, *kinds: type, make: Callable[[Any], Any] = lambda value: value) -> Option:
    def convert(value: Any, _: OptionContext) -> Any:
        if type(value) not in kinds:
            raise TypeError
        return make(value)

    return Option({"type": name}, convert)


def convert_column(value: Any, context: OptionContext) -> str:
    if not isinstance(value, str):
        raise TypeError
    context.columns.append(value)
    return value


def convert_decimal(value: Any, _: OptionContext) -> Decimal:
    if isinstance(value, bool) or not Decimal(value).is_finite():
        raise ValueError
    return Decimal(value)


def with_floats(value: Any, _: OptionContext) -> Any:
    """An option without a type gets `float` for a fraction, as from any TOML parser."""
    return json.loads(encode(value))


SIMPLE: dict[Any, Option] = {
    Any: Option({}, with_floats),
    NoneType: scalar("null", NoneType),
    str: scalar("string", str),
    bool: scalar("boolean", bool),
    int: scalar("integer", int),
    float: scalar("number", int, Decimal, make=float),
    Decimal: Option({"type": ["number", "string"]}, convert_decimal),
    date: scalar("string", str, make=date.fromisoformat),
    datetime: scalar("string", str, make=lambda text: datetime.fromisoformat(text.replace("Z", "+00:00"))),
    Path: Option({"type": "string"}, lambda value, context: context.job_folder / value),
}
# What `convert` raises for a value that doesn't fit.
WRONG = (TypeError, ValueError, ArithmeticError, LookupError, AttributeError)


def one_of(options: list[Option]) -> Option:
    def convert(value: Any, context: OptionContext) -> Any:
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


def list_of(item: Option) -> Option:
    def convert(values: Any, context: OptionContext) -> list[Any]:
        if not isinstance(values, list):
            raise TypeError
        return [item.convert(value, context) for value in values]

    return Option({"type": "array", "items": item.schema}, convert)


def table_of(item: Option) -> Option:
    def convert(values: Any, context: OptionContext) -> dict[str, Any]:
        return {key: item.convert(value, context) for key, value in values.items()}

    return Option({"type": "object", "additionalProperties": item.schema}, convert)


def option_of(hint: Any) -> Option:
    origin = get_origin(hint) or hint
    inner = get_args(hint)
    if hint == Column:
        return Option({"type": "string"}, convert_column)
    if origin is Annotated:
        option = option_of(inner[0])
        words = " ".join(note for note in inner[1:] if isinstance(note, str))
        return option._replace(schema={**option.schema, "description": words})
    if origin in (Union, UnionType):
        return one_of([option_of(member) for member in inner])
    if origin is Literal:
        return choice({value: value for value in inner})
    if origin in (list, Sequence):
        return list_of(option_of(inner[0] if inner else Any))
    if origin in (dict, Mapping):
        return table_of(option_of(inner[1] if inner else Any))
    if isinstance(origin, type) and issubclass(origin, Enum):
        return choice({member.value: member for member in origin})
    if origin in SIMPLE:
        return SIMPLE[origin]
    raise TypeError(f"a job file can't give an option of type {inspect.formatannotation(hint)}")


def option_parameters(plugin: Any, kind: str) -> list[inspect.Parameter]:
    """It raises `TypeError` if the function or class isn't of the shape that its kind needs."""
    parameters = list(inspect.signature(plugin).parameters.values())
    options = [parameter for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    first = FIRST_PARAMETERS[kind]
    if inspect.isclass(plugin):
        if len(parameters) != len(options):
            raise TypeError("`__init__` takes `*`, then the options, as in (self, *, url: str)")
        if not any("__call__" in vars(base) for base in plugin.__mro__):
            raise TypeError(f"the class needs `def __call__(self, {first})`")
    elif len(parameters) != len(options) + 1 or parameters[0] in options:
        raise TypeError(f"a {kind} takes the {first}, then `*`, then its options, as in ({first}, *, url: str)")
    for option in options:
        if option.name in HOST_KEYS[kind]:
            raise TypeError(f"no option can be called `{option.name}`, which is a key of every {kind} in a job")
    return options


def type_hints(plugin: Any, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Of these parameters alone: the other annotations may name what only a type checker imports."""
    annotations = {each.name: each.annotation for each in parameters if each.annotation is not each.empty}
    holder = type("Options", (), {"__annotations__": annotations})
    if inspect.isclass(plugin):
        scope = vars(sys.modules[plugin.__module__])
    else:
        scope = inspect.unwrap(plugin).__globals__
    hints = typing.get_type_hints(holder, scope, scope, include_extras=True)
    for parameter in parameters:
        if parameter.default is not None and type(parameter.default) in SIMPLE:
            hints.setdefault(parameter.name, type(parameter.default))
    return hints


class Options:
    """The options of one function or class."""

    def __init__(self, plugin: Any, kind: str) -> None:
        self.parameters = option_parameters(plugin, kind)
        self.hints = type_hints(plugin, self.parameters)
        self.options = {each.name: option_of(self.hints.get(each.name, Any)) for each in self.parameters}

    def schema(self) -> dict[str, Any]:
        properties = {name: dict(option.schema) for name, option in self.options.items()}
        required = []
        for parameter in self.parameters:
            default = parameter.default
            if default is parameter.empty:
                required.append(parameter.name)
                continue
            if isinstance(default, Enum):
                default = default.value
            try:
                properties[parameter.name]["default"] = json.loads(encode(default))
            except UNFIT:
                # The manual can't show it, but the call still gets it.
                pass
        return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}

    def arguments(self, given: dict[str, Any], context: OptionContext) -> dict[str, Any]:
        arguments = {}
        for name, value in given.items():
            try:
                arguments[name] = self.options[name].convert(value, context)
            except WRONG:
                wanted = inspect.formatannotation(self.hints[name]).replace("decimal.Decimal", "a number")
                raise WrongOption(name, f"`{name}` must be {wanted}, and can't be {encode(value).decode()}") from None
        # The columns that defaults name are read too, and converting them puts them into the context.
        for parameter in self.parameters:
            if parameter.name not in given and repr(Column) in repr(self.hints.get(parameter.name)):
                self.options[parameter.name].convert(json.loads(encode(parameter.default)), context)
        return arguments
