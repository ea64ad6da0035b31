"""Calls a step with each row of a batch."""

from collections.abc import Callable, Iterator, Mapping
from itertools import repeat
from operator import length_hint
from typing import Any

from _jsonmill_instance import Instance
from _jsonmill_precision import precisions, with_precisions
from _jsonmill_protocol import Mistake, Stop, as_part, describe_fault, describe_reject
from _jsonmill_values import UNREADABLE, as_it_is_now, decode_column, encode_column
from jsonmill._api import Declaration, Reject, To

# Spelled out for each step, since building and taking apart the dictionaries in loops would double the time.
# It handles a dict of exactly the added columns by itself, and leaves any other result to `take_unusual`.
LOOP = """
def loop(rows, function, take_unusual, {added}):
    for {values} in rows:
        try:
            result = function({{{row}}}, {arguments})
            if type(result) is dict and len(result) == {width}:
                try:
                    {take_each}
                except KeyError:
                    pass
                else:
                    {append_each}
                    continue
            take_unusual(result)
        except Reject as reject:
            take_unusual(reject)
        except BaseException as error:
            return error
"""

Loop = Callable[..., BaseException | None]


def compile_loop(names: list[str], is_open: bool, adds: dict[str, str], arguments: dict[str, Any]) -> Loop:
    """The loop stops at the first exception that is no `Reject`, and returns that."""
    members = [f"{name!r}: value{at}" for at, name in enumerate(names)]
    if is_open:
        members.append(f"**(value{len(names)} or {{}})")
    appends = []
    for at, column_type in enumerate(adds.values()):
        # Only a document is likely to be changed and given again, and asking of every value would take time.
        kept = f"as_it_is_now(given{at})" if column_type == "json" else f"given{at}"
        appends.append(f"added{at}.append({kept})")
    source = LOOP.format(
        added="".join(f"added{at}, " for at in range(len(adds))),
        values=", ".join(f"value{at}" for at in range(len(members))) or "_",
        row=", ".join(members),
        arguments=", ".join(f"{name}=option{at}" for at, name in enumerate(arguments)),
        width=len(adds),
        take_each="; ".join(f"given{at} = result[{name!r}]" for at, name in enumerate(adds)) or "pass",
        append_each="; ".join(appends) or "pass",
    )
    scope = {f"option{at}": value for at, value in enumerate(arguments.values())}
    scope["Reject"] = Reject
    scope["as_it_is_now"] = as_it_is_now
    exec(compile(source, "<_jsonmill_loop>", "exec"), scope)
    loop: Loop = scope["loop"]
    return loop


def check_added_names(result: Any, adds: Mapping[str, str]) -> None:
    if not isinstance(result, Mapping):
        raise Mistake(f"the function must give a dict of the columns that it adds, not {type(result).__name__}")
    for name in result:
        if name not in adds:
            raise Mistake(f"the function gave the column `{name}`, which its `adds` doesn't declare; give only those")


class RowCalls:
    """It keeps nothing from batch to batch, so threads may share it."""

    def __init__(self, instance: Instance, declared: Declaration, fields: list[dict[str, Any]], is_open: bool) -> None:
        self.instance = instance
        self.adds = declared.adds
        self.ports = declared.ports
        names = [field["name"] for field in fields]
        self.loop = compile_loop(names, is_open, declared.adds, instance.arguments)
        self.types = [field["type"] for field in fields]
        self.shown_names = [f"`{name}`" for name in names]
        if is_open:
            self.types.append("json")
            self.shown_names.append("those of the data")

    def __call__(self, count: int, parts: list[bytes]) -> list[bytes]:
        """Takes each column of so many rows. Gives what became of the rows, and each added column."""
        try:
            columns = [decode_column(*column) for column in zip(self.types, parts, strict=True)]
            wanted_precisions = precisions(self.types, parts)
        except UNREADABLE as error:
            return [as_part({"unreadable": f"{type(error).__name__}: {error}"})]

        added: list[list[Any]] = [[] for _ in self.adds]
        fates: list[tuple[int, dict[str, Any]]] = []
        first_column = iter(columns[0]) if columns else repeat(None, count)

        def latest_row() -> int:
            """Counting every row would cost a tenth of the loop."""
            return count - length_hint(first_column) - 1

        def take_unusual(result: Any) -> None:
            fates.append((latest_row(), self.fate_of(result, added)))

        rows = zip(first_column, *columns[1:], strict=True) if len(columns) > 1 else first_column
        if wanted_precisions:
            rows = with_precisions(rows, wanted_precisions)
        raised = self.loop(rows, self.instance.function, take_unusual, *added)
        if isinstance(raised, Stop):
            raise raised
        if raised is not None:
            fault = describe_fault(raised)
            if isinstance(raised, KeyError):
                fault["message"] += f" (the row's columns are: {', '.join(self.shown_names)})"
            fates.append((latest_row(), {"faulted": fault}))
        return self.answer(fates, added)

    def fate_of(self, returned: Any, added: list[list[Any]]) -> dict[str, Any]:
        """Appends the row's results to the `added` columns, but none if one of them raises."""
        returned = self.instance.awaited(returned)
        if isinstance(returned, Reject):
            return {"rejected": describe_reject(returned)}
        ports = []
        results = []
        for result in returned if isinstance(returned, (Iterator, list, tuple)) else [returned]:
            if result is None:
                continue
            if isinstance(result, Reject):
                return {"rejected": describe_reject(result)}
            port = 0
            if isinstance(result, To):
                port = self.port_number(result.port)
                result = result.columns
            check_added_names(result, self.adds)
            ports.append(port)
            results.append([as_it_is_now(result.get(name)) for name in self.adds])
        for values in results:
            for column, value in zip(added, values, strict=True):
                column.append(value)
        return {"gives": ports}

    def port_number(self, port: str) -> int:
        if port not in self.ports:
            raise Mistake(f"the function chose the port `{port}`, but its `ports` are: {', '.join(self.ports)}")
        return self.ports.index(port)

    def answer(self, fates: list[tuple[int, dict[str, Any]]], added: list[list[Any]]) -> list[bytes]:
        parts = []
        unfit = {}
        for (name, column_type), values in zip(self.adds.items(), added, strict=True):
            part, problems = encode_column(column_type, values)
            parts.append(part)
            for place, problem in problems.items():
                unfit[place] = f"`{name}`: {problem}"
        return [as_part({"fates": fates, "unfit": unfit}), *parts]
