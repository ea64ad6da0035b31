"""Workbooks of openpyxl and of LibreOffice read the same."""

import datetime as dt
import random
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900
from reading import read_rows

HEADER = ["sku", "count", "price", "paid", "day", "at", "opens", "took", "mixed"]
CELLS = [
    ["007", 3, 19.9, True, dt.date(2026, 1, 31), dt.datetime(2026, 1, 31, 8), dt.time(9, 30), dt.timedelta(1.25), 7],
    [' <é> & "😀"\n2 ', -4, 5, False, dt.date(1969, 7, 20), dt.datetime(2026, 2, 1), None, None, dt.date(2026, 1, 1)],
    [None, None, 1e-7, None, None, dt.datetime(2026, 2, 1, 23, 59, 59, 250_000), dt.time(0), None, "n/a"],
]
ROWS = [
    ["007", 3, Decimal("19.9"), True, "2026-01-31", "2026-01-31T08:00:00Z", "09:30:00", "30:00:00", "7"],
    [' <é> & "😀"\n2 ', -4, 5, False, "1969-07-20", "2026-02-01T00:00:00Z", None, None, "2026-01-01"],
    [None, None, Decimal("1e-7"), None, None, "2026-02-01T23:59:59.25Z", "00:00:00", None, "n/a"],
]
EXPECTED = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def sample() -> openpyxl.Workbook:
    book = openpyxl.Workbook()
    for row in [["Stock of January"], [], HEADER, *CELLS]:
        book.active.append(row)
    sums = book.create_sheet("sums")
    for row in [["sum", "text"], ["=1+2", '="a"&"b"']]:
        sums.append(row)
    return book


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
@pytest.mark.parametrize("iso_dates", [False, True])
def test_openpyxl(tmp_path, epoch, iso_dates):
    book = sample()
    book.epoch = epoch
    book.iso_dates = iso_dates
    book.save(tmp_path / "in.xlsx")
    assert read_rows(tmp_path, {"path": "in.xlsx"}) == EXPECTED
    with pytest.raises(AssertionError, match="A2 was never calculated"):
        read_rows(tmp_path, {"path": "in.xlsx", "sheet": "sums"})


def test_libreoffice(tmp_path):
    """The file is `sample()` after `soffice --convert-to xlsx`."""
    path = str(Path(__file__).with_name("libreoffice.xlsx"))
    assert read_rows(tmp_path, {"path": path}) == EXPECTED
    assert read_rows(tmp_path, {"path": path, "sheet": "sums"}) == [{"sum": 3, "text": "ab"}]


def test_random_numbers_and_times(tmp_path):
    dice = random.Random(1)
    book = openpyxl.Workbook()
    book.active.append(["n", "x", "at"])
    for _ in range(500):
        at = dt.datetime(1900, 3, 1) + dt.timedelta(milliseconds=dice.randrange(10**13))
        book.active.append([dice.randrange(-(10**15), 10**15), dice.uniform(-1, 1) * 10 ** dice.randint(-20, 14), at])
    book.save(tmp_path / "in.xlsx")
    theirs = list(openpyxl.load_workbook(tmp_path / "in.xlsx").active.values)[1:]
    ours = read_rows(tmp_path, {"path": "in.xlsx"})
    assert [(row["n"], float(row["x"]), dt.datetime.fromisoformat(row["at"][:-1])) for row in ours] == theirs
