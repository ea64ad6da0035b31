"""A file of each Arrow type, as pyarrow, DuckDB and Polars write it, reads back as its writer meant."""

import datetime as dt
import subprocess
import uuid
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from built import BINARY

MOMENT = dt.datetime(2026, 1, 31, 11, 0, 5)
ID = uuid.UUID("12345678-1234-5678-1234-567812345678")
TEXT_KEYS = pa.map_(pa.string(), pa.int8())

# A type, a value of it, and that value as JSON.
TYPES = [
    (pa.null(), None, "null"),
    (pa.bool_(), True, "true"),
    *[(kind(), -7, "-7") for kind in (pa.int8, pa.int16, pa.int32, pa.int64)],
    *[(kind(), 7, "7") for kind in (pa.uint8, pa.uint16, pa.uint32)],
    (pa.uint64(), 2**64 - 1, "18446744073709551615"),
    *[(kind(), 1.5, "1.5") for kind in (pa.float16, pa.float32, pa.float64)],
    *[(kind(9, 2), Decimal("1.10"), "1.10") for kind in (pa.decimal32, pa.decimal64, pa.decimal128)],
    (pa.decimal256(50, 1), Decimal("1" * 45 + ".5"), "1" * 45 + ".5"),
    *[(kind(), "é", '"é"') for kind in (pa.string, pa.large_string, pa.string_view)],
    *[(kind, b"\xff\0", '"/wA="') for kind in (pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(2))],
    *[(kind(), MOMENT.date(), '"2026-01-31"') for kind in (pa.date32, pa.date64)],
    *[(pa.timestamp(unit), MOMENT, '"2026-01-31T11:00:05Z"') for unit in ("s", "ms", "us", "ns")],
    (pa.timestamp("us", "Asia/Tokyo"), MOMENT.replace(tzinfo=dt.UTC), '"2026-01-31T11:00:05Z"'),
    *[(kind, MOMENT.time(), '"11:00:05"') for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"))],
    *[(pa.duration(unit), dt.timedelta(seconds=90), '"PT90S"') for unit in ("s", "ms", "us", "ns")],
    *[(kind(pa.int8()), [1, None], "[1,null]") for kind in (pa.list_, pa.large_list, pa.list_view)],
    (pa.list_(pa.int8(), 2), [1, 2], "[1,2]"),
    (pa.struct({"a": pa.binary(), "b": pa.date32()}), {"a": b"x", "b": None}, '{"a":"eA==","b":null}'),
    (TEXT_KEYS, {"k": 1}, '{"k":1}'),
    (pa.dictionary(pa.int8(), pa.string()), "red", '"red"'),
    (pa.uuid(), ID.bytes, f'"{ID}"'),
    (pa.json_(), '{"n": 1.10}', '{"n":1.10}'),
]


def read(file):
    job = file.with_name("job.toml")
    job.write_text(f"[[input]]\npath = '{file.name}'\n[[output]]\npath = '-'\nvalue = 'v'")
    done = subprocess.run([BINARY, "run", job], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def write_arrow(table, file):
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)


@pytest.mark.parametrize(("kind", "value", "wanted"), TYPES, ids=[str(kind) for kind, *_ in TYPES])
def test_pyarrow(tmp_path, kind, value, wanted):
    table = pa.table({"v": pa.array([value, None], kind)})
    write_arrow(table, tmp_path / "in.arrow")
    assert read(tmp_path / "in.arrow") == [wanted, "null"]
    pq.write_table(table, tmp_path / "in.parquet")
    assert read(tmp_path / "in.parquet") == [wanted, "null"]


@pytest.mark.parametrize(
    ("array", "wanted"),
    [
        (pa.RunEndEncodedArray.from_arrays([2], ["a"]), ['"a"', '"a"']),
        (
            pa.UnionArray.from_sparse(pa.array([0, 1], pa.int8()), [pa.array([1, 2]), pa.array(["a", "b"])]),
            ["1", '"b"'],
        ),
        (pa.array([(1, 2, 3_000_000_000)], pa.month_day_nano_interval()), ['"P1M2DT3S"']),
    ],
)
def test_types_that_only_arrow_has(tmp_path, array, wanted):
    write_arrow(pa.table({"v": array}), tmp_path / "in.arrow")
    assert read(tmp_path / "in.arrow") == wanted


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("255::UTINYINT", "255"),
        ("18446744073709551615::UBIGINT", "18446744073709551615"),
        ("1.10::DECIMAL(30, 2)", "1.10"),
        ("'ab'::BLOB", '"YWI="'),
        (f"'{ID}'::UUID", f'"{ID}"'),
        ("'b'::ENUM('a', 'b')", '"b"'),
        ("TIME '11:00:05'", '"11:00:05"'),
        ("TIMESTAMP_NS '2026-01-31 11:00:05'", '"2026-01-31T11:00:05Z"'),
        ("TIMESTAMPTZ '2026-01-31 12:00:05+01'", '"2026-01-31T11:00:05Z"'),
        ("INTERVAL '1 month 2 days 3 seconds'", '"P1M2DT3S"'),
        ("[{'a': [1]}]", '[{"a":[1]}]'),
        ("MAP {1: 'a'}", '{"1":"a"}'),
        ("[1, 2]::INTEGER[2]", "[1,2]"),
        ("'[1.10]'::JSON", "[1.10]"),
    ],
)
def test_duckdb(tmp_path, expression, wanted):
    duckdb.sql(f"SELECT {expression} AS v").write_parquet(str(tmp_path / "in.parquet"))
    assert read(tmp_path / "in.parquet") == [wanted]


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        (pl.Null, None, "null"),
        (pl.UInt64, 2**64 - 1, "18446744073709551615"),
        (pl.Decimal(10, 2), Decimal("1.10"), "1.10"),
        (pl.String, "a text of more than twelve bytes", '"a text of more than twelve bytes"'),
        (pl.Binary, b"ab", '"YWI="'),
        (pl.Categorical, "red", '"red"'),
        (pl.Enum(["red"]), "red", '"red"'),
        (pl.Time, MOMENT.time(), '"11:00:05"'),
        (pl.Datetime("ns"), MOMENT, '"2026-01-31T11:00:05Z"'),
        (pl.Duration("ms"), dt.timedelta(seconds=90), '"PT90S"'),
        (pl.Array(pl.Int8, 2), [1, 2], "[1,2]"),
        (pl.List(pl.Struct({"a": pl.String})), [{"a": "x"}], '[{"a":"x"}]'),
    ],
)
def test_polars(tmp_path, kind, value, wanted):
    frame = pl.Series("v", [value, None], kind).to_frame()
    frame.write_parquet(tmp_path / "in.parquet")
    frame.write_ipc(tmp_path / "in.arrow", compression="zstd")
    assert read(tmp_path / "in.parquet") == read(tmp_path / "in.arrow") == [wanted, "null"]
