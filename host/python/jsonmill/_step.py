"""What a step in Python is written with. The binary has this file built in, so that a step needs no package."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, overload

__all__ = ["Column", "Example", "Reject", "Row", "step"]

Row: TypeAlias = dict[str, Any]
"""A row's values, by column."""

Column: TypeAlias = Annotated[str, "column"]
"""The annotation of an option that names a column to read."""

Function = TypeVar("Function", bound=Callable[..., Any])


class Reject(Exception):
    """Raise it to send the row to the port `rejected`, with this message and `error_code`."""

    def __init__(self, message: str, *, code: str = "bad_value") -> None:
        super().__init__(message)
        self.code = code


class Example(NamedTuple):
    """Options, input rows and the whole rows that they give. `plugin show` prints it and `plugin check` runs it."""

    title: str
    input: Sequence[Row]
    output: Sequence[Row] = ()
    options: Mapping[str, Any] = {}
    rejected: Sequence[Row] = ()
    """With their `error_code` and `error_message`."""


class Declaration(NamedTuple):
    adds: dict[str, str]
    reads: list[str] | None
    batch: bool
    examples: list[Example]


@overload
def step(function: Function, /) -> Function: ...


@overload
def step(
    *,
    adds: Mapping[str, str] = ...,
    reads: Sequence[str] | None = None,
    batch: bool = False,
    examples: Sequence[Example] = (),
) -> Callable[[Function], Function]: ...


def step(
    function: Function | None = None,
    /,
    *,
    adds: Mapping[str, str] = {},
    reads: Sequence[str] | None = None,
    batch: bool = False,
    examples: Sequence[Example] = (),
) -> Function | Callable[[Function], Function]:
    """Makes a function a step, named as it is but with `-` for `_`. The function itself stays as it was.

    It takes a row, and its options as keyword-only parameters. It returns the columns of `adds`, which gives
    their types, or `None` to drop the row; or it yields any number of such results.

    It gets all columns, unless `reads` or an option of type `Column` names some. With `batch` it takes a
    pyarrow RecordBatch instead, and returns an array for each added column.
    """
    if not isinstance(adds, Mapping) or not all(isinstance(text, str) for pair in adds.items() for text in pair):
        raise TypeError('`adds` takes names and types as text, as in adds={"total": "integer"}')
    if isinstance(reads, str):
        raise TypeError(f"`reads` takes a list, as in reads=[{reads!r}]")
    declaration = Declaration(dict(adds), None if reads is None else list(reads), batch, list(examples))

    def declare(function: Function) -> Function:
        function.__dict__["_jsonmill_step"] = declaration
        return function

    return declare if function is None else declare(function)
