"""Programs that we didn't write read our files with the same values, and we read theirs."""

import datetime as dt
import json
import random
import subprocess
from decimal import Decimal

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from built import BINARY

ODD = 'x"); DROP TABLE t; --'
JOB = f"""
[[input]]
path = "in.jsonl"
[[step]]
use = "hen"
[step.tables.t]
each = "$"
[step.tables.t.fields]
id = "$.id"
ratio = "$.ratio"
mixed = "$.mixed"
'{ODD}' = "$.text"
flag = "$.flag"
price = {{ path = "$.price", type = "bignumber" }}
day = {{ path = "$.day", type = "date" }}
at = {{ path = "$.at", type = "timestamp" }}
"""
LINES = """\
{"id":9007199254740993,"ratio":0.1,"mixed":"007","text":"=1+1","flag":true,"price":12345678901234567890.10,"day":"2026-01-31","at":"2026-01-31T12:00:00.5+01:00"}
{"id":2,"ratio":3,"mixed":[1],"text":"é","price":0.5}
"""
AT = dt.datetime(2026, 1, 31, 11, 0, 0, 500_000)
ROWS = [
    (
        2**53 + 1,
        0.1,
        '"007"',
        "=1+1",
        True,
        Decimal("12345678901234567890.10"),
        dt.date(2026, 1, 31),
        AT.replace(tzinfo=dt.UTC),
    ),
    (2, 3.0, "[1]", "é", None, Decimal("0.5"), None, None),
]


def run(folder, job, lines=LINES, status=0):
    (folder / "job.toml").write_text(job)
    (folder / "in.jsonl").write_text(lines)
    done = subprocess.run([BINARY, "run", "job.toml"], cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done


def write(folder, name, more="", **options):
    run(folder, f"{JOB}[[output]]\npath = '{name}'\n{more}", **options)
    return folder / name


def tuples(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def test_parquet_and_arrow_read_back_in_pyarrow_and_duckdb(tmp_path):
    parquet, arrow = write(tmp_path, "out.parquet"), pa.ipc.open_file(write(tmp_path, "out.arrow")).read_all()
    assert tuples(pq.read_table(parquet)) == tuples(arrow) == ROWS
    assert tuples(pa.table(duckdb.read_parquet(str(parquet)))) == tuples(pa.table(duckdb.from_arrow(arrow))) == ROWS


def test_row_groups_keep_their_order_on_any_number_of_threads(tmp_path):
    texts = [f"{number:0500}" for number in range(60_000)]
    (tmp_path / "in.csv").write_text("\n".join(["text", *texts]))
    (tmp_path / "job.toml").write_text("vars.out = ''\n[[input]]\npath = 'in.csv'\n[[output]]\npath = '${out}'")
    files = [tmp_path / f"{threads}.parquet" for threads in (1, 3)]
    for file in files:
        subprocess.check_call([BINARY, "run", tmp_path / "job.toml", "--threads", file.stem, "--var", f"out={file}"])
    assert pq.ParquetFile(files[0]).num_row_groups > 2
    assert pq.read_table(files[0])["text"].to_pylist() == texts
    assert files[0].read_bytes() == files[1].read_bytes()


@pytest.mark.parametrize("longest", [64, 65, 200_000])
def test_long_distinct_texts_keep_their_nulls_and_true_extremes(tmp_path, longest):
    rng = random.Random(longest)
    texts = [None if rng.random() < 0.3 else f"{rng.getrandbits(160):040x}é" for _ in range(20_003)]
    texts[9_000:9_100] = ["", "z" * longest, *[None] * 98]
    job = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'select'\ncolumns = [{ as = 'text', expr = 'json::string' }]"
    lines = "\n".join(map(json.dumps, texts))
    run(tmp_path, f"{job}\n[[output]]\npath = 'out.parquet'", lines)
    file = tmp_path / "out.parquet"
    assert pq.read_table(file)["text"].to_pylist() == texts
    assert duckdb.execute("SELECT count(*) FROM read_parquet(?) WHERE text > 'z'", [str(file)]).fetchall() == [(1,)]
    chunk = pq.ParquetFile(file).metadata.row_group(0).column(0)
    assert (chunk.has_dictionary_page, chunk.statistics.null_count) == (False, texts.count(None))
    assert (chunk.statistics.min, chunk.statistics.max) == ("", "z" * 63 + ("z" if longest == 64 else "{"))
    (tmp_path / "back.toml").write_text("[[input]]\npath = 'out.parquet'")
    back = subprocess.check_output([BINARY, "run", tmp_path / "back.toml"])
    assert [json.loads(line)["text"] for line in back.splitlines()] == texts


def test_columns_that_repeat_get_a_dictionary_for_as_long_as_it_pays(tmp_path):
    rng, rows = random.Random(5), range(45_001)
    columns = {
        "few": [rng.choice(["", "é", "low", "a longer text than most", None]) for _ in rows],
        "hundreds": [f"{rng.randrange(700)}" for _ in rows],
        "one": [None if 20_000 <= row < 40_000 else "same" for row in rows],
        "few_then_many": [f"{row % 3 if row < 25_000 else row:020}" for row in rows],
        "few_numbers": [rng.randrange(100) for _ in rows],
        "many": [f"{row}" for row in rows],
        "none": [None for _ in rows],
        "many_numbers": list(rows),
    }
    kinds = {name: "integer" if "numbers" in name else "string" for name in columns}
    items = ", ".join(f"{{ as = '{name}', expr = 'json.{name}::{kind}' }}" for name, kind in kinds.items())
    job = f"[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'select'\ncolumns = [{items}]"
    lines = [{name: values[row] for name, values in columns.items()} for row in rows]
    run(tmp_path, f"{job}\n[[output]]\npath = 'out.parquet'", "\n".join(map(json.dumps, lines)))
    file = tmp_path / "out.parquet"
    assert pq.read_table(file).to_pydict() == pa.table(duckdb.read_parquet(str(file))).to_pydict() == columns
    (tmp_path / "back.toml").write_text("[[input]]\npath = 'out.parquet'")
    assert list(map(json.loads, subprocess.check_output([BINARY, "run", tmp_path / "back.toml"]).splitlines())) == lines
    chunks = [pq.ParquetFile(file).metadata.row_group(0).column(at) for at in range(len(columns))]
    assert [chunk.has_dictionary_page for chunk in chunks] == [True] * 5 + [False] * 3
    for chunk, values in zip(chunks, columns.values(), strict=True):
        present, statistics = [value for value in values if value is not None], chunk.statistics
        assert (statistics.min, statistics.max) == (min(present, default=None), max(present, default=None))
        assert statistics.null_count == len(values) - len(present)
        assert chunk.has_column_index


def test_a_parquet_file_without_columns_is_valid(tmp_path):
    run(
        tmp_path,
        "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'json-query'\nmode = 'flatten'\n[[output]]\npath = 'o.parquet'",
        "{}\n{}",
    )
    assert len(duckdb.read_parquet(str(tmp_path / "o.parquet")).fetchall()) == 2


def test_the_sqlite_shell_reads_the_same_values(tmp_path):
    write(tmp_path, "out.sqlite")
    file = write(tmp_path, "out.sqlite", "if_exists = 'append'")
    rows = json.loads(subprocess.check_output(["sqlite3", "-json", file, "SELECT * FROM t"]))
    assert list(rows[0])[3] == ODD
    assert [tuple(row.values()) for row in rows] == 2 * [
        (2**53 + 1, 0.1, "007", "=1+1", 1, "12345678901234567890.10", "2026-01-31", "2026-01-31T11:00:00.5Z"),
        (2, 3, "[1]", "é", None, 0.5, None, None),
    ]


def test_appending_never_turns_text_into_a_number(tmp_path):
    subprocess.check_call(["sqlite3", tmp_path / "out.sqlite", "CREATE TABLE t (mixed INTEGER)"])
    file = write(tmp_path, "out.sqlite", "if_exists = 'append'\ncolumns = ['mixed']", status=1)
    assert subprocess.check_output(["sqlite3", file, "SELECT count(*) FROM t"]) == b"0\n"


def test_openpyxl_reads_the_same_values_and_no_formula(tmp_path):
    sheet = openpyxl.load_workbook(write(tmp_path, "out.xlsx"))["t"]
    assert list(sheet.values)[1:] == [
        (str(2**53 + 1), 0.1, "007", "=1+1", True, "12345678901234567890.10", dt.datetime(2026, 1, 31), AT),
        (2, 3, "[1]", "é", None, 0.5, None, None),
    ]
    assert sheet["D2"].data_type == "s"


@pytest.mark.parametrize(
    ("output", "lines", "status", "saying"),
    [
        ("path = 'out.xlsx'", json.dumps({"a": "x" * 32_768}), 1, "32767 characters"),
        ("path = 'out.xlsx'", '{"a":1}\n' * 2**20, 1, "1048576 rows"),
        ("path = 'out.xlsx'\ntable = 'a/b'", "{}", 2, "sheet name"),
        ("path = 'out.sqlite'", json.dumps(dict.fromkeys(range(2001), 1)), 1, "takes at most 2000"),
    ],
    ids=["cell", "rows", "sheet", "columns"],
)
def test_a_formats_own_limit_is_refused(tmp_path, output, lines, status, saying):
    job = f"[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'json-query'\nmode = 'flatten'\n[[output]]\n{output}"
    assert saying in run(tmp_path, job, lines, status).stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.jsonl", "job.toml"]


@pytest.mark.parametrize("writer", ["duckdb", "pyarrow", "arrow stream"])
def test_we_read_their_nested_columns(tmp_path, writer):
    rows = duckdb.sql("""SELECT 18446744073709551615::UBIGINT AS big, 1.50::DECIMAL(9, 2) AS price, DATE '2026-01-31' AS day,
        TIMESTAMP '2026-01-31 11:00:00.5' AS at, [{'a': 1, 'b': ['x', NULL]}] AS list, MAP {'k': 0.25::DOUBLE} AS map""")
    name = "in.arrow" if writer == "arrow stream" else "in.parquet"
    if writer == "duckdb":
        rows.write_parquet(str(tmp_path / name))
    elif writer == "pyarrow":
        pq.write_table(pa.table(rows), tmp_path / name, compression="zstd")
    else:
        with pa.ipc.new_stream(tmp_path / name, pa.table(rows).schema) as stream:
            stream.write(pa.table(rows))
    assert run(tmp_path, f"[[input]]\npath = '{name}'").stdout == (
        '{"big":18446744073709551615,"price":1.50,"day":"2026-01-31","at":"2026-01-31T11:00:00.5Z",'
        '"list":[{"a":1,"b":["x",null]}],"map":{"k":0.25}}\n'
    )


def read_parquet(folder):
    (folder / "job.toml").write_text("[[input]]\npath = 'in.parquet'\n[rejects]\npath = 'rejects.jsonl'")
    return subprocess.run([BINARY, "run", folder / "job.toml"], capture_output=True, text=True, check=False)


def test_a_parquet_page_with_a_wrong_checksum_fails(tmp_path):
    file = tmp_path / "in.parquet"
    table = pa.table({"a": ["steady"]})
    pq.write_table(table, file, compression="none", write_page_checksum=True, write_statistics=False)
    assert read_parquet(tmp_path).stdout == '{"a":"steady"}\n'
    file.write_bytes(file.read_bytes().replace(b"steady", b"steamy"))
    done = read_parquet(tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert "checksum" in done.stderr


def test_int96_keeps_its_years_and_never_loses_nanoseconds(tmp_path):
    far = [dt.datetime(9999, 12, 31, 0, 0, 0, 1), dt.datetime(1500, 1, 1)]
    table = pa.table({"a": [[far[0]], [far[1]], []], "ns": pa.array([0, 1000, 1], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "in.parquet", use_deprecated_int96_timestamps=True)
    rows = [json.loads(line)["a"] for line in read_parquet(tmp_path).stdout.splitlines()]
    assert rows == [["9999-12-31T00:00:00.000001Z"], ["1500-01-01T00:00:00Z"]]
    assert "finer than a microsecond" in (tmp_path / "rejects.jsonl").read_text()


def test_query_keeps_the_nanoseconds_of_parquet(tmp_path):
    pq.write_table(pa.table({"at": pa.array([0, 1], pa.timestamp("ns"))}), tmp_path / "in.parquet")
    done = subprocess.run([BINARY, "query", "$.at", "in.parquet"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.splitlines() == ['"1970-01-01T00:00:00Z"', '"1970-01-01T00:00:00.000000001Z"']
