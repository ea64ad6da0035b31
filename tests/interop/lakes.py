"""Loads Delta tables with the binary, and reads them with other programs."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import chdb
import polars as pl
import pyarrow as pa
from built import BINARY, library
from deltalake import DeltaTable


def jsonmill(folder: Path, *arguments: str, crash_at: int = 0) -> subprocess.CompletedProcess:
    command = [BINARY, *arguments, f"--plugin={library('delta')}"]
    environment = os.environ | {"JSONMILL_CRASH_AT": str(crash_at)}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=False, timeout=100
    )


def write_lines(file: Path, records: list) -> None:
    """A record that is a string is JSON already."""
    file.write_text("".join((record if isinstance(record, str) else json.dumps(record)) + "\n" for record in records))


def try_load(
    folder: Path, records: list, types: dict[str, str], options: str = "", *flags: str, crash_at: int = 0
) -> subprocess.CompletedProcess:
    """Runs a job that loads the table `lake/t`. The options are those of its output, and may add sections."""
    write_lines(folder / "in.jsonl", records)
    fields = "".join(
        f'fields."{name}" = {{ path = "$[\'{name}\']", type = "{kind}" }}\n' for name, kind in types.items()
    )
    (folder / "job.toml").write_text(
        '[[input]]\npath = "in.jsonl"\n[[step]]\nuse = "hen"\n[step.tables.t]\neach = "$"\n'
        f'{fields}[[output]]\nuse = "delta"\npath = "lake/t"\n{options}\n'
    )
    return jsonmill(folder, "run", "job.toml", *flags, crash_at=crash_at)


def load(folder: Path, records: list, types: dict[str, str], options: str = "", *flags: str) -> None:
    done = try_load(folder, records, types, options, *flags)
    assert done.returncode == 0, done.stderr


def in_order(rows: list[dict]) -> list[dict]:
    return sorted(rows, key=lambda row: row["id"])


def by_deltalake(table: Path, filters: list | None = None) -> list[dict]:
    return in_order(DeltaTable(table).to_pyarrow_table(filters=filters).to_pylist())


def by_polars(table: Path, condition: pl.Expr | None = None) -> list[dict]:
    frame = pl.scan_delta(str(table))
    return in_order((frame if condition is None else frame.filter(condition)).collect().to_dicts())


def by_chdb(table: Path, condition: str = "true") -> list[dict]:
    query = f"SELECT * FROM deltaLakeLocal('{table}') WHERE {condition} SETTINGS session_timezone = 'UTC'"
    # It reads only below the current folder.
    with contextlib.chdir(table.parent):
        answer = chdb.query(query, "Arrow").bytes()
    return in_order(pa.ipc.open_file(answer).read_all().to_pylist()) if answer else []


def read_by_all(table: Path) -> list[dict]:
    rows = by_deltalake(table)
    assert by_polars(table) == rows
    assert by_chdb(table) == rows
    return rows


def data_files(table: Path) -> set[str]:
    return set(DeltaTable(table).file_uris())


def contents(folder: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}
