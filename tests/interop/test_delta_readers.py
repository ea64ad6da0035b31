"""deltalake, Polars and chdb read from our Delta tables what was loaded."""

import json
import operator
import shutil
from datetime import date, datetime, timezone
from decimal import Context, Decimal
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable
from lakes import by_chdb, by_deltalake, by_polars, data_files, jsonmill, load, read_by_all, try_load, write_lines

APPEND = 'if_exists = "append"\nnew_columns = "add"'
MERGE = 'if_exists = "merge"\nkey = ["id"]\nnew_columns = "add"'


def instant(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=timezone.utc)


# By column: its type, and values in rising order. Each goes into a file of its own, whose bounds it then is.
COLUMNS = {
    "text": ("string", ["", "a" * 100 + "b", "a" * 100 + "c", "é" * 50, "\U0010ffff" * 20]),
    "whole": ("integer", [-(2**63), -1, 2**53, 2**53 + 1, 2**63 - 1]),
    "float": ("number", [-1.7976931348623157e308, -5e-324, 0.0, 0.1, 0.30000000000000004]),
    "big": ("bignumber", [Decimal(text) for text in ["-" + "9" * 28, "-1e-10", "0", "1" * 28 + ".1", "1" * 28 + ".2"]]),
    "price": ("decimal(9,2)", [Decimal(text) for text in ["-9999999.99", "-0.01", "0.00", "0.10", "9999999.99"]]),
    "day": ("date", [date(1900, 1, 1), date(1969, 12, 31), date(1970, 1, 1), date(2026, 2, 28), date(2299, 12, 31)]),
    "at": (
        "timestamp",
        [
            instant("1969-12-31T23:59:59.999001"),
            instant("1970-01-01T00:00:00"),
            instant("2026-01-01T00:00:00.000001"),
            instant("2026-01-01T00:00:00.000999"),
            instant("2200-01-01T00:00:00.999999"),
        ],
    ),
    "flag": ("boolean", [False, False, False, True, True]),
    "tree": ("json", ['"text"', "1.50", "[1,null]", "true", '{"a":{"b":1e400}}']),
}
TYPES = {"id": "integer"} | {name: kind for name, (kind, _) in COLUMNS.items()}
ROWS = [{"id": at} | {name: values[at] for name, (_, values) in COLUMNS.items()} for at in range(5)]
ROWS.append({"id": 5} | dict.fromkeys(COLUMNS))


def as_json(row: dict) -> str:
    def spelled(name: str, value) -> str:
        if isinstance(value, Decimal) or (name == "tree" and value is not None):
            return str(value)
        return json.dumps(value.isoformat() if isinstance(value, date) else value)

    return "{" + ",".join(f'"{name}":{spelled(name, value)}' for name, value in row.items()) + "}"


def as_sql(value) -> str:
    if isinstance(value, datetime):
        return f"toDateTime64('{value:%Y-%m-%d %H:%M:%S.%f}', 6, 'UTC')"
    if isinstance(value, date):
        return f"toDate32('{value}')"
    if isinstance(value, Decimal):
        return f"toDecimal128('{value:f}', 10)"
    return f"'{value}'" if isinstance(value, str) else str(value)


@pytest.fixture(scope="module")
def typed_table(tmp_path_factory):
    """Its first files are listed in a checkpoint, and the others after it."""
    folder = tmp_path_factory.mktemp("types")
    load(folder, [as_json(ROWS[1])], TYPES, APPEND)
    DeltaTable(folder / "lake/t").alter.set_table_properties({"delta.checkpointInterval": "4"})
    for row in ROWS[:1] + ROWS[2:]:
        load(folder, [as_json(row)], TYPES, APPEND)
    assert [file.name for file in folder.glob("lake/t/_delta_log/*.parquet")] == [f"{4:020}.checkpoint.parquet"]
    assert len(data_files(folder / "lake/t")) == len(ROWS)
    return folder / "lake/t"


def test_every_type_comes_back(typed_table):
    assert read_by_all(typed_table) == ROWS
    protocol = DeltaTable(typed_table).protocol()
    assert (protocol.min_reader_version, protocol.min_writer_version) == (1, 2)


@pytest.mark.parametrize("column", COLUMNS)
def test_statistics_hide_no_row(typed_table, column):
    comparisons = {"=": operator.eq, ">=": operator.ge, "<=": operator.le}
    for at, value in enumerate(COLUMNS[column][1]):
        sign = list(comparisons)[at % 3]
        compare = comparisons[sign]
        wanted = [row for row in ROWS if row[column] is not None and compare(row[column], value)]
        exact = value.quantize(Decimal("1e-10"), context=Context(prec=38)) if column == "big" else value
        assert by_deltalake(typed_table, [(column, sign, exact)]) == wanted, value
        assert by_polars(typed_table, compare(pl.col(column), exact)) == wanted, value
        assert by_chdb(typed_table, f"`{column}` {sign} {as_sql(value)}") == wanted, value
    assert by_polars(typed_table, pl.col(column).is_null()) == ROWS[-1:]


def test_statistics_are_there_to_skip_by(typed_table):
    files = pl.DataFrame(DeltaTable(typed_table).get_add_actions(flatten=True)).sort("min.id").to_dicts()
    for column in ["whole", "float", "big", "price", "day"]:
        assert [file[f"min.{column}"] for file in files[:5]] == COLUMNS[column][1]
        assert [file[f"max.{column}"] for file in files[:5]] == COLUMNS[column][1]
    for column in ["text", "at"]:
        assert all(
            file[f"min.{column}"] <= value <= file[f"max.{column}"]
            for file, value in zip(files[:5], COLUMNS[column][1], strict=True)
        )


def test_the_first_and_last_years_stay(tmp_path):
    records = [{"id": 1, "day": "0001-01-01", "at": "0001-01-01T00:00:00Z"}]
    records.append({"id": 2, "day": "9999-12-31", "at": "9999-12-31T23:59:59.999999Z"})
    load(tmp_path, records, {"id": "integer", "day": "date", "at": "timestamp"})
    last = {"id": 2, "day": date.max, "at": datetime.max.replace(tzinfo=timezone.utc)}
    assert by_deltalake(tmp_path / "lake/t", [("at", ">=", last["at"])]) == [last]
    assert by_polars(tmp_path / "lake/t", pl.col("day") < date(2, 1, 1))[0]["at"].year == 1


def test_partition_values_of_any_spelling(tmp_path):
    names = ["a b", "a/b", "100%25", "x=y", "../up", "Zürich 東京", "a:b?#'\"\\+", "long" * 100, None]
    rows = [{"id": at, "name": name, "n": 0} for at, name in enumerate(names)]
    types = {"id": "integer", "name": "string", "n": "integer"}
    load(tmp_path, rows, types, MERGE + '\npartition_by = "name"')
    # A record moves to another partition.
    rows[1] |= {"name": "a b", "n": 1}
    load(tmp_path, rows[1:3], types, MERGE + '\npartition_by = "name"')
    assert read_by_all(tmp_path / "lake/t") == rows
    assert by_polars(tmp_path / "lake/t", pl.col("name") == "100%25") == [rows[2]]
    assert by_deltalake(tmp_path / "lake/t", [("name", "=", "a b")]) == rows[:2]

    refused = try_load(tmp_path, [{"id": 1, "name": "", "n": 2}], types, MERGE)
    assert "the partition column `name` is empty" in refused.stderr


def test_partitions_of_other_types(tmp_path):
    columns = ["whole", "price", "day", "at", "flag"]
    types = {name: TYPES[name] for name in ["id", *columns]}
    rows = [{name: row[name] for name in types} for row in ROWS[2:]]
    for _ in range(2):
        load(tmp_path, [as_json(row) for row in rows], types, f"{MERGE}\npartition_by = {columns}")
    assert read_by_all(tmp_path / "lake/t") == rows


def test_a_partition_column_widens(tmp_path):
    options = 'if_exists = "append"\nnew_columns = "add"\npartition_by = ["day"]'
    load(tmp_path, [{"id": 1, "day": "2026-01-01"}], {"id": "integer", "day": "date"}, options)
    load(tmp_path, [{"id": 2, "day": "2026-01-02T01:00:00Z"}], {"id": "integer", "day": "timestamp"}, options)
    assert [row["day"].hour for row in read_by_all(tmp_path / "lake/t")] == [0, 1]


def test_a_column_widens_without_losing_a_digit(tmp_path):
    def merge(record: str) -> tuple[str, list]:
        write_lines(tmp_path / "t.jsonl", [record])
        done = jsonmill(tmp_path, "tabulate", "t.jsonl", "-o", "lake", "--format=delta", "--key=id", "--merge")
        assert done.returncode == 0, done.stderr
        kind = DeltaTable(tmp_path / "lake/t").schema().fields[1].type.type
        return kind, [row["n"] for row in read_by_all(tmp_path / "lake/t")]

    large = 2**63 - 1
    assert merge(f'{{"id":1,"n":{large}}}') == ("long", [large])
    assert merge('{"id":2,"n":1.50}') == ("decimal(38,2)", [large, Decimal("1.5")])
    files = data_files(tmp_path / "lake/t")
    assert merge('{"id":3,"n":0.250}')[0] == "decimal(38,2)"
    assert files < data_files(tmp_path / "lake/t")
    assert merge('{"id":2,"n":0.125}') == ("decimal(38,3)", [large, Decimal("0.125"), Decimal("0.25")])
    kind, texts = merge('{"id":4,"n":1e-30}')
    assert (kind, [Decimal(text) for text in texts]) == ("string", [large, 0.125, 0.25, Decimal("1e-30")])


@pytest.mark.parametrize("kind", ["integer", "string", "timestamp"])
def test_a_merge_rewrites_only_the_files_with_its_keys(tmp_path, kind):
    def record(number: int, n: int) -> dict:
        keys = {"integer": number, "string": f"order-{number:04}", "timestamp": f"2026-01-01T00:00:{number:02}.000999Z"}
        return {"id": keys[kind], "n": n}

    table = tmp_path / "lake/t"
    types = {"id": kind, "n": "integer"}
    files = []
    for first in [0, 10, 20]:
        load(tmp_path, [record(number, 0) for number in range(first, first + 10)], types, MERGE)
        files += data_files(table) - set(files)
    # The merge would fail if it read the file between its keys.
    middle = table / files[1].rsplit("/", 1)[1]
    hidden = middle.rename(tmp_path / "hidden")
    load(tmp_path, [record(0, 1), record(29, 1)], types, MERGE)
    hidden.rename(middle)
    assert data_files(table) & set(files) == {files[1]}
    assert [row["n"] for row in by_deltalake(table)] == [1] + [0] * 28 + [1]


def test_the_example_keeps_linked_tables_current(tmp_path):
    def run(file: str, hour: int, skus: str) -> None:
        lines = [{"sku": sku, "price": 1.5} for sku in skus]
        order = {"id": 1, "day": "2026-03-01", "changed": f"2026-03-01T{hour}:00:00Z", "lines": lines}
        write_lines(tmp_path / "incoming" / file, [order])
        done = jsonmill(tmp_path, "run", "job.toml", "--var=lake=lake")
        assert done.returncode == 0, done.stderr

    shutil.copy(Path(__file__).parents[2] / "examples/connectors/orders-to-delta.toml", tmp_path / "job.toml")
    (tmp_path / "incoming").mkdir()
    run("1.jsonl", 10, "ab")
    run("2.jsonl", 12, "c")
    run("3.jsonl", 11, "d")
    order = {"id": 1, "day": date(2026, 3, 1), "changed": instant("2026-03-01T12:00:00")}
    assert read_by_all(tmp_path / "lake/orders") == [order]
    lines = DeltaTable(tmp_path / "lake/lines").to_pyarrow_table().to_pylist()
    assert lines == [{"order_id": 1, "sku": "c", "price": Decimal("1.50")}]
