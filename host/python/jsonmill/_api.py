"""What a plugin in Python is written with. The binary has this file built in, so that a plugin needs no package.

A decorator only attaches a declaration to its function or class, which a unit test can therefore call as any other.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, overload

__all__ = ["Column", "Example", "Reject", "Retry", "Row", "State", "To", "sink", "source", "step"]

Row: TypeAlias = dict[str, Any]
"""A row's values, by column."""

State: TypeAlias = dict[str, Any]
"""What a source remembers from run to run: JSON's values, `Decimal`, `date` and `datetime`."""

Column: TypeAlias = Annotated[str, "column"]
"""The annotation of an option that names a column to read."""

Plugin = TypeVar("Plugin", bound=Callable[..., Any])


class Reject(Exception):
    """Sends a row to the rejects, with this message and `error_code`.

    A step raises it. A source yields it in place of a record. A sink yields it, with the row's `index` in its batch.
    """

    def __init__(self, message: str, *, code: str = "bad_value", index: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.index = index


class Retry(Exception):
    """Raise it for a fault that may pass. The host waits, at least `after_seconds`, and makes the call again."""

    def __init__(self, message: str, *, after_seconds: float = 0) -> None:
        super().__init__(message)
        self.after_seconds = float(after_seconds)


class To:
    """A step's result that leaves by one of its `ports`, with the columns that it adds."""

    __slots__ = ("columns", "port")

    def __init__(self, port: str, columns: Mapping[str, Any] = {}) -> None:
        self.port = port
        self.columns = columns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, To) and self.port == other.port and self.columns == other.columns

    def __repr__(self) -> str:
        return f"To({self.port!r}, {self.columns!r})"


class Example(NamedTuple):
    """Options, input rows and the whole rows that they give. `plugin show` prints it and `plugin check` runs it."""

    title: str
    input: Sequence[Row] = ()
    output: Sequence[Row] | Mapping[str, Sequence[Row]] = ()
    """The rows of the first port, or the rows by port."""
    options: Mapping[str, Any] = {}
    rejected: Sequence[Row] = ()
    """With their `error_code` and `error_message`."""


class Declaration(NamedTuple):
    """What a decorator was given. The fields that its kind lacks keep their defaults."""

    kind: str
    examples: list[Example]
    adds: dict[str, str] = {}
    reads: list[str] | None = None
    ports: list[str] = ["output"]
    batch: bool = False
    in_order: bool = False
    effects: bool = False
    endless: bool = False
    batch_rows: int = 0


def _declare(plugin: Plugin | None, declaration: Declaration) -> Plugin | Callable[[Plugin], Plugin]:
    """Serves a decorator with arguments or without."""

    def attach(plugin: Plugin) -> Plugin:
        plugin._jsonmill_declaration = declaration  # type: ignore[attr-defined]
        return plugin

    return attach if plugin is None else attach(plugin)


def _list_of_names(argument: str, names: Sequence[str]) -> list[str]:
    if isinstance(names, str):
        raise TypeError(f"`{argument}` takes a list, as in {argument}=[{names!r}]")
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"`{argument}` takes names as text")
    return list(names)


@overload
def step(function: Plugin, /) -> Plugin: ...


@overload
def step(
    *,
    adds: Mapping[str, str] = ...,
    reads: Sequence[str] | None = None,
    batch: bool = False,
    examples: Sequence[Example] = (),
    ports: Sequence[str] = ...,
    in_order: bool = False,
    effects: bool = False,
) -> Callable[[Plugin], Plugin]: ...


def step(
    function: Plugin | None = None,
    /,
    *,
    adds: Mapping[str, str] = {},
    reads: Sequence[str] | None = None,
    batch: bool = False,
    examples: Sequence[Example] = (),
    ports: Sequence[str] = ("output",),
    in_order: bool = False,
    effects: bool = False,
) -> Plugin | Callable[[Plugin], Plugin]:
    """Makes a function or a class a step. `word_count` and `WordCount` are both used as `word-count`.

    A function takes a row, and its options as keyword-only parameters. A class takes the options in `__init__` and
    each row in `__call__`, and may have `close`. The call returns the columns of `adds`, which gives their types;
    or a `To`, to choose one of `ports`; or `None` to drop the row. Or it yields any number of such results.

    It gets all columns, unless `reads` or an option of type `Column` names some. With `batch` it takes a
    pyarrow RecordBatch instead, and returns an array for each added column.

    With `in_order`, one instance gets all rows in order, and its `self.state` is stored with each commit.
    `effects` says that it changes the outside world, so that `peek` and `test` don't run it unasked.
    """
    if not isinstance(adds, Mapping) or not all(isinstance(text, str) for pair in adds.items() for text in pair):
        raise TypeError('`adds` takes names and types as text, as in adds={"total": "integer"}')
    if not ports:
        raise TypeError("`ports` needs at least one name")
    declaration = Declaration(
        "step",
        list(examples),
        adds=dict(adds),
        reads=None if reads is None else _list_of_names("reads", reads),
        ports=_list_of_names("ports", ports),
        batch=bool(batch),
        in_order=bool(in_order),
        effects=bool(effects),
    )
    if batch and len(ports) > 1:
        raise TypeError("a batch step has one port; add a column for a later step to route by")
    return _declare(function, declaration)


@overload
def source(function: Plugin, /) -> Plugin: ...


@overload
def source(*, endless: bool = False, examples: Sequence[Example] = ()) -> Callable[[Plugin], Plugin]: ...


def source(
    function: Plugin | None = None, /, *, endless: bool = False, examples: Sequence[Example] = ()
) -> Plugin | Callable[[Plugin], Plugin]:
    """Makes a generator, or a class whose `__call__` is one, an input. Each value is a record, in the column `json`.

    It takes a `State` and its options. What the state holds when a record is yielded is stored with the commit that
    holds that record, so change it just before the `yield`. An `endless` source makes a stream, which needs
    `[commit]` and commits when it is told to stop.
    """
    return _declare(function, Declaration("source", list(examples), endless=bool(endless)))


@overload
def sink(function: Plugin, /) -> Plugin: ...


@overload
def sink(*, batch_rows: int = 500, examples: Sequence[Example] = ()) -> Callable[[Plugin], Plugin]: ...


def sink(
    function: Plugin | None = None, /, *, batch_rows: int = 500, examples: Sequence[Example] = ()
) -> Plugin | Callable[[Plugin], Plugin]:
    """Makes a function or a class an output. It takes a list of at most `batch_rows` rows, and its options.

    It may yield a `Reject` for each row that the destination refuses. When the call ends, the others count as
    delivered, and the job's state may move past them.
    """
    if type(batch_rows) is not int or not 1 <= batch_rows < 2**31:
        raise TypeError("`batch_rows` takes a number of rows, from 1")
    return _declare(function, Declaration("sink", list(examples), batch_rows=batch_rows))
