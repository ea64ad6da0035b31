"""Calls a step's function on a batch: with each row, or with all as Arrow."""

import decimal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import repeat
from operator import length_hint
from typing import Any

from _jsonmill_values import as_it_is_now, decode_column, encode_column, long_numbers, report
from jsonmill._step import Reject

# Spelled out for each step, since building and taking apart the dictionaries in loops would double the time.
LOOP = """
def loop(rows, function, unusual, {added}):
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
            unusual(result)
        except Reject as reject:
            unusual(reject)
        except BaseException as error:
            return error
"""


class Mistake(Exception):
    """The function has returned what it shouldn't."""


def explain(error: BaseException) -> str:
    """The traceback, without our own frames."""
    if isinstance(error, Mistake):
        return str(error)
    shown = traceback.TracebackException.from_exception(error)
    ours = ("<_jsonmill", "<jsonmill", "<frozen")
    shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
    is_missing = isinstance(error, ModuleNotFoundError)
    return "".join(shown.format()).rstrip() + f" (in {sys.executable}; JSONMILL_PYTHON names another)" * is_missing


def check_names(result: Any, adds: list[str]) -> None:
    if not isinstance(result, Mapping):
        raise Mistake(f"the function must give a dict of the columns that it adds, not {type(result).__name__}")
    for name in result:
        if name not in adds:
            raise Mistake(f"the function gave the column `{name}`, which its `adds` doesn't declare; give only those")


def precisions(types: list[str], columns: list[bytes]) -> dict[int, int]:
    """By row, where it has long numbers: the digits of their product, or of the longest one's square."""
    lengths: dict[int, list[int]] = {}
    for column_type, text in zip(types, columns, strict=True):
        for place, digits in long_numbers(column_type, text):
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


class RowCalls:
    def __init__(self, function: Any, arguments: dict[str, Any], adds: dict[str, str], reads: dict[str, Any]) -> None:
        self.function, self.adds, self.added_types = function, list(adds), list(adds.values())
        self.types = [column["type"] for column in reads["columns"]]
        names = [f"`{column['name']}`" for column in reads["columns"]] + ["those of the data"] * reads["open"]
        self.columns_hint = f" (the row's columns are: {', '.join(names)})"
        row = [f"{column['name']!r}: value{at}" for at, column in enumerate(reads["columns"])]
        if reads["open"]:
            row.append(f"**(value{len(row)} or {{}})")
            self.types.append("json")
        # Only a document is likely to be changed and given again, and asking of every value would take time.
        kept = [f"as_it_is_now(given{at})" if to == "json" else f"given{at}" for at, to in enumerate(self.added_types)]
        source = LOOP.format(
            added="".join(f"added{at}, " for at in range(len(adds))),
            values=", ".join(f"value{at}" for at in range(len(row))) or "_",
            row=", ".join(row),
            arguments=", ".join(f"{name}=option{at}" for at, name in enumerate(arguments)),
            width=len(adds),
            take_each="; ".join(f"given{at} = result[{name!r}]" for at, name in enumerate(adds)) or "pass",
            append_each="; ".join(f"added{at}.append({value})" for at, value in enumerate(kept)) or "pass",
        )
        scope = {f"option{at}": value for at, value in enumerate(arguments.values())}
        scope["Reject"] = Reject
        scope["as_it_is_now"] = as_it_is_now
        exec(compile(source, "<_jsonmill_loop>", "exec"), scope)
        self.loop: Callable[..., BaseException | None] = scope["loop"]

    def __call__(self, parts: list[bytes]) -> list[bytes]:
        """Takes the number of rows and each column. Gives what became of the rows, and each added column."""
        try:
            columns = [decode_column(*column) for column in zip(self.types, parts[1:], strict=True)]
            wanted_precisions = precisions(self.types, parts[1:])
        except (ValueError, ArithmeticError, RecursionError) as error:
            return [report({"unreadable": f"{type(error).__name__}: {error}"})]
        added: list[list[Any]] = [[] for _ in self.adds]
        fates: list[tuple[int, dict[str, Any]]] = []
        unfit: dict[int, str] = {}

        count = int(parts[0])
        leader = iter(columns[0]) if columns else repeat(None, count)

        def latest_row() -> int:
            """Counting every row would cost a tenth of the loop."""
            return count - length_hint(leader) - 1

        def unusual(result: Any) -> None:
            number = latest_row()
            if isinstance(result, Reject):
                fates.append((number, {"rejected": {"code": str(result.code), "message": str(result)}}))
                return
            results = []
            for one in result if isinstance(result, (Iterator, list, tuple)) else [result]:
                if one is not None:
                    check_names(one, self.adds)
                    results.append([as_it_is_now(one.get(name)) for name in self.adds])
            for values in results:
                for column, value in zip(added, values, strict=True):
                    column.append(value)
            fates.append((number, {"gives": len(results)}))

        def encoded(name: str, column_type: str, values: list[Any]) -> bytes:
            return encode_column(column_type, values, lambda place, why: unfit.update({place: f"`{name}`: {why}"}))

        rows = zip(leader, *columns[1:], strict=True) if columns[1:] else leader
        if wanted_precisions:
            rows = with_precisions(rows, wanted_precisions)
        cause = self.loop(rows, self.function, unusual, *added)
        if cause is not None:
            fates.append((latest_row(), {"failed": explain(cause) + self.columns_hint * isinstance(cause, KeyError)}))
        added_parts = list(map(encoded, self.adds, self.added_types, added))
        return [report({"fates": fates, "unfit": unfit}), *added_parts]


class BatchCalls:
    def __init__(self, function: Any, arguments: dict[str, Any], adds: list[str]) -> None:
        self.function, self.arguments, self.adds = function, arguments, adds

    def __call__(self, parts: list[bytes]) -> list[bytes]:
        """Takes and gives one batch, as an Arrow stream."""
        import pyarrow as pa

        batch = pa.ipc.open_stream(parts[1]).read_next_batch()
        try:
            result = self.function(batch, **self.arguments)
        except Reject as error:
            raise Mistake(f"a batch step can't reject rows ({error}); add a column for `validate` to test") from None
        if isinstance(result, (pa.RecordBatch, pa.Table)):
            given = zip(result.schema.names, result.columns, strict=True)
            result = {name: values for name, values in given if name in self.adds}
        elif isinstance(result, (pa.Array, pa.ChunkedArray)) and len(self.adds) == 1:
            result = {self.adds[0]: result}
        check_names(result, self.adds)
        columns = {}
        for name in self.adds:
            if name not in result:
                raise Mistake(f"the function gave no column `{name}`")
            values = result[name]
            if isinstance(values, pa.ChunkedArray):
                values = values.combine_chunks()
            columns[name] = values if isinstance(values, pa.Array) else pa.array(values)
            if pa.types.is_timestamp(columns[name].type) and columns[name].type.tz is None:
                raise Mistake(f"the timestamps of `{name}` have no time zone")
            if len(values) != batch.num_rows:
                raise Mistake(f"the function gave {len(values)} values of `{name}` for {batch.num_rows} rows")
        added, sink = pa.RecordBatch.from_pydict(columns), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, added.schema) as writer:
            writer.write_batch(added)
        return [report({}), sink.getvalue()]
