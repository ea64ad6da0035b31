"""Steps as they were written for release 1.1."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Literal

import jsonmill

__version__ = "1.1.0"

TAXED = jsonmill.Example(
    "adds a fifth",
    [{"json": {"price": 10}}, {"json": {}}],
    [{"json": {"price": 10}, "gross": Decimal("12.0")}],
    {},
    [{"json": {}, "error_code": "no_price", "error_message": "it has no price"}],
)


@jsonmill.step(adds={"gross": "bignumber"}, reads=["json"], batch=False, examples=[TAXED])
def add_tax(row: jsonmill.Row, *, rate: Decimal = Decimal("0.2")) -> jsonmill.Row | None:
    """Adds tax to the price, and drops what is free."""
    price = row["json"].get("price") if isinstance(row["json"], dict) else None
    if not isinstance(price, (int, Decimal)):
        raise jsonmill.Reject("it has no price", code="no_price")
    if price == 0:
        return None
    return {"gross": price * (1 + rate)}


@jsonmill.step(adds={"part": "string"})
def split(
    row: jsonmill.Row,
    *,
    column: jsonmill.Column,
    at: Annotated[Literal[".", " "], "What stands between the parts"] = " ",
) -> Iterator[jsonmill.Row]:
    """Gives a row for each part of a column's text."""
    for part in str(row[column]).split(at):
        yield {"part": part}
