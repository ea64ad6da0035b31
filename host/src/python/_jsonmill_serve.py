"""A process's talk with the host: run the file, describe its steps, choose one, learn its columns, take batches."""

import gc
import importlib.util
import inspect
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from types import ModuleType
from typing import Any

from _jsonmill_calls import BatchCalls, Mistake, RowCalls, explain
from _jsonmill_options import Context, Options, WrongOption
from _jsonmill_values import encode, exactly, report

Receive = Callable[[], list[bytes]]
Send = Callable[[Sequence[bytes]], None]

# The host can't tell these from an example's JSON.
EXAMPLE_TYPES = {float: "number", Decimal: "bignumber", date: "date", datetime: "timestamp"}


def offer_api() -> None:
    """The package may be missing, or of another release."""
    try:
        package = importlib.import_module("jsonmill")
    except ImportError:
        package = sys.modules["jsonmill"] = ModuleType("jsonmill")
    api = sys.modules["jsonmill._step"]
    vars(package).update({name: getattr(api, name) for name in api.__all__})


def load(file: Path) -> ModuleType:
    name = f"{file.stem}_steps" if file.stem in sys.modules or file.stem in sys.stdlib_module_names else file.stem
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(file)
    sys.path.append(str(file.parent))
    exec(compile(file.read_bytes(), file, "exec"), vars(module))
    return module


def as_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return encode(str(value) if isinstance(value, (Decimal, Path)) else value).decode()


def describe_example(example: Any) -> dict[str, Any]:
    def lines(rows: Sequence[Any]) -> str:
        return "\n".join(encode(row).decode() for row in rows)

    kinds = [(name, type(value)) for row in example.input for name, value in row.items()]
    return {
        "title": example.title,
        "options": "\n".join(f"{key} = {as_toml(value)}" for key, value in example.options.items()),
        "input": lines(example.input),
        "types": list({name: EXAMPLE_TYPES[kind] for name, kind in kinds if kind in EXAMPLE_TYPES}.items()),
        "ports": [("output", lines(example.output))] + [("rejected", lines(example.rejected))] * bool(example.rejected),
    }


def describe(name: str, function: Any, module: ModuleType) -> dict[str, Any]:
    try:
        options = Options(function).schema()
    except (TypeError, NameError) as error:
        raise Mistake(f"{function.__name__}, line {inspect.getsourcelines(function)[1]}: {error}") from None
    return {
        "kind": "step",
        "name": name,
        "version": str(getattr(module, "__version__", "0.0.0")),
        "options": {**options, "description": inspect.getdoc(function) or ""},
        "examples": [describe_example(example) for example in function._jsonmill_step.examples],
    }


def talk(receive: Receive, send: Send, file: Path) -> None:
    offer_api()
    # Nothing so far is garbage. Looking through it again and again would be a fifth of the start and the end.
    gc.freeze()
    gc.enable()
    if not receive():
        return
    module = load(file)
    functions = [each for each in vars(module).values() if inspect.isfunction(each) and "_jsonmill_step" in vars(each)]
    steps = {function.__name__.replace("_", "-"): function for function in functions}
    send([report({}), report([describe(name, function, module) for name, function in steps.items()])])

    if not (message := receive()):
        return
    chosen = exactly(message[0].decode())
    function, context = steps[chosen["name"]], Context(Path(chosen["job_folder"]), [])
    arguments, declared = Options(function).arguments(chosen["options"], context), vars(function)["_jsonmill_step"]
    if declared.batch and not importlib.util.find_spec("pyarrow"):
        raise Mistake(f"a batch step needs pyarrow, which {sys.executable} lacks; install it, or set JSONMILL_PYTHON")
    reads = None if declared.reads is None and not context.columns else (declared.reads or []) + context.columns
    send([report({}), report({"adds": declared.adds, "reads": reads, "batch": declared.batch})])

    if not (message := receive()):
        return
    calls: RowCalls | BatchCalls = BatchCalls(function, arguments, list(declared.adds))
    if not declared.batch:
        calls = RowCalls(function, arguments, declared.adds, json.loads(message[0]))
    send([report({})])
    while message := receive():
        send(calls(message))


def serve(receive: Receive, send: Send, file: str) -> None:
    sys.setrecursionlimit(5000)
    getattr(sys, "set_int_max_str_digits", int)(0)
    try:
        talk(receive, send, Path(file))
    except WrongOption as error:
        send([report({"error": str(error), "option": error.name})])
    except BaseException as error:
        send([report({"error": explain(error)})])
