"""Runs a file of plugins, finds them in it, and describes them as a library would."""

import importlib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import ModuleType
from typing import Any

from _jsonmill_options import Options
from _jsonmill_protocol import Mistake
from _jsonmill_values import encode
from jsonmill._api import Declaration, Example, Row

# The host can't tell these from an example's JSON.
EXAMPLE_TYPES = {float: "number", Decimal: "bignumber", date: "date", datetime: "timestamp"}


def offer_api() -> None:
    """Lets the file import `jsonmill`, though the package may be missing, or of another release."""
    try:
        package = importlib.import_module("jsonmill")
    except ImportError:
        package = sys.modules["jsonmill"] = ModuleType("jsonmill")
    api = sys.modules["jsonmill._api"]
    vars(package).update({name: getattr(api, name) for name in api.__all__})


def run_file(file: Path, source: bytes) -> ModuleType:
    name = file.stem
    # A file such as `json.py` must not take the place of that module.
    if name in sys.modules or name in sys.stdlib_module_names:
        name += "_steps"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    sys.path.append(str(file.parent))
    exec(compile(source, file, "exec"), vars(module))
    return module


def declaration_of(plugin: Any) -> Declaration:
    declaration: Declaration = vars(plugin)["_jsonmill_declaration"]
    return declaration


def name_in_jobs(plugin: Any) -> str:
    name: str = plugin.__name__
    if inspect.isclass(plugin):
        # A word starts at a capital, and `HTTPLookup` has two.
        name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "-", name).lower()
    return name.replace("_", "-")


def find_plugins(module: ModuleType) -> dict[tuple[str, str], Any]:
    """By kind and name. A class doesn't inherit its base's declaration."""
    plugins: dict[tuple[str, str], Any] = {}
    for value in vars(module).values():
        if (inspect.isfunction(value) or inspect.isclass(value)) and "_jsonmill_declaration" in vars(value):
            kind = declaration_of(value).kind
            name = name_in_jobs(value)
            if plugins.setdefault((kind, name), value) is not value:
                raise Mistake(f"two of its {kind}s are named `{name}`")
    return plugins


def version_of(module: ModuleType) -> str:
    """`requires` compares three numbers, where Python's versions often have fewer, or zeros in front."""
    version = str(getattr(module, "__version__", "0"))
    if not re.fullmatch(r"[0-9]+(\.[0-9]+){0,2}", version):
        return version
    numbers = [int(number) for number in version.split(".")] + [0, 0]
    return ".".join(map(str, numbers[:3]))


def as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return encode(str(value) if isinstance(value, (Decimal, Path)) else value).decode()


def as_lines(rows: Sequence[Row]) -> str:
    return "\n".join(encode(row).decode() for row in rows)


def describe_example(example: Example, declared: Declaration) -> dict[str, Any]:
    types = {}
    for row in example.input:
        for name, value in row.items():
            if type(value) in EXAMPLE_TYPES:
                types[name] = EXAMPLE_TYPES[type(value)]
    ports: dict[str, Sequence[Row]] = {}
    if isinstance(example.output, Mapping):
        ports.update(example.output)
    elif declared.kind != "sink":
        ports[declared.ports[0]] = example.output
    if example.rejected:
        ports["rejected"] = example.rejected
    return {
        "title": example.title,
        "options": "\n".join(f"{key} = {as_toml(value)}" for key, value in example.options.items()),
        "input": as_lines(example.input),
        "types": list(types.items()),
        "ports": [(port, as_lines(rows)) for port, rows in ports.items()],
    }


def describe(plugin: Any, module: ModuleType) -> dict[str, Any]:
    """As the SDK's `Description`."""
    declared = declaration_of(plugin)
    try:
        options = Options(plugin, declared.kind).schema()
    except (TypeError, NameError) as error:
        raise Mistake(f"{plugin.__name__}, line {inspect.getsourcelines(plugin)[1]}: {error}") from None
    return {
        "kind": declared.kind,
        "name": name_in_jobs(plugin),
        "version": version_of(module),
        "options": {**options, "description": inspect.cleandoc(plugin.__doc__ or "")},
        "examples": [describe_example(example, declared) for example in declared.examples],
    }
