#!/usr/bin/env python3
"""Time a merge of tickets into tables that hold them already, beside dlt and beside a plain replace.

Each tool makes its own linked tables of every field. dlt's time leaves out Python's start and its imports.
With the variables of tests/servers set and the `postgres` connector installed, it times PostgreSQL too, beside psql.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from generate import tickets


def timed(*command: str | Path) -> tuple[float, float]:
    """Seconds and peak MiB."""
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def write_tickets(file: Path, count: int, seed: int) -> Path:
    with file.open("w") as lines:
        lines.writelines(json.dumps(ticket) + "\n" for ticket in tickets(count, seed))
    return file


def dlt_merge(destination: str, folder: Path, file: Path) -> float:
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(folder / "dlt")}
    import dlt

    if destination == "duckdb":
        target = dlt.destinations.duckdb(str(folder / "peer.duckdb"))
    elif destination == "sqlite":
        target = dlt.destinations.sqlalchemy(f"sqlite:///{folder}/peer.sqlite")
    else:
        target = dlt.destinations.postgres(destination)
    start = time.perf_counter()
    pipeline = dlt.pipeline(f"to_{destination[:6]}", destination=target, dataset_name="loaded")
    with file.open() as lines:
        pipeline.run(map(json.loads, lines), table_name="tickets", primary_key="id", write_disposition="merge")
    return time.perf_counter() - start


def tabulate(jsonmill: Path, file: Path, destination: str | Path, *flags: str) -> tuple[float, float]:
    return timed(jsonmill, "tabulate", file, "-o", destination, "--name", "tickets", "--key", "id", *flags)


def show(name: str, runs: list[tuple[float, float]]) -> float:
    seconds = statistics.median(seconds for seconds, _ in runs)
    print(f"{name:32} {seconds:8.3f} s {max(peak for _, peak in runs):5.0f} MiB", flush=True)
    return seconds


def into_sqlite(args: argparse.Namespace, folder: Path, days: list[Path]) -> None:
    stored, work = folder / "stored.sqlite", folder / "work.sqlite"
    tabulate(args.jsonmill, days[0], stored, "--merge")

    def on_copy(file: Path, *flags: str) -> tuple[float, float]:
        return tabulate(args.jsonmill, file, shutil.copy(stored, work), *flags)

    merge = show("merge", [on_copy(days[1], "--merge") for _ in range(args.runs)])
    replace = show("replace", [on_copy(days[1], "--replace") for _ in range(args.runs)])
    print(f"merge over replace: {merge / replace:.2f}")
    few = write_tickets(folder / "few.jsonl", 1000, 3)
    show("merge of 1,000", [on_copy(few, "--merge") for _ in range(args.runs)])
    for peer in args.dlt:
        seconds = [dlt_merge(peer, folder, day) for day in days][-1]
        print(f"dlt into {peer}: {seconds:.1f} s, ratio {seconds / merge:.1f}", flush=True)


def into_postgres(args: argparse.Namespace, folder: Path, days: list[Path], url: str) -> None:
    """psql gets the second day's tables as ready-made files, and runs the statements that a merge needs."""

    def psql(script: str) -> tuple[float, float]:
        (folder / "script.sql").write_text(script)
        return timed(
            "psql", url, "--quiet", "--single-transaction", "-v", "ON_ERROR_STOP=1", "-f", folder / "script.sql"
        )

    def ask(query: str) -> list[str]:
        return subprocess.check_output(["psql", url, "-Atc", query], text=True).splitlines()

    def load(file: Path) -> None:
        psql("DROP SCHEMA IF EXISTS bench CASCADE; CREATE SCHEMA bench")
        tabulate(args.jsonmill, file, url, "--merge")
        psql("ANALYZE; CHECKPOINT")

    os.environ["PGOPTIONS"] = "-c search_path=bench"
    load(days[1])
    children = ask(
        "SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = 'bench' AND tablename !~ '^_|^tickets$'"
    )
    psql("".join(f"\\copy {table} TO '{folder}/{table}.copy'\n" for table in ["tickets", *children]))
    columns = ask("SELECT quote_ident(attname) FROM pg_attribute WHERE attrelid = 'tickets'::regclass AND attnum > 0")
    script = f"CREATE TEMP TABLE day (LIKE tickets);\n\\copy day FROM '{folder}/tickets.copy'\nANALYZE day (id);\n"
    script += "".join(f"DELETE FROM {table} USING day WHERE tickets_id = day.id;\n" for table in children)
    script += "INSERT INTO tickets SELECT * FROM day ON CONFLICT (id) DO UPDATE SET "
    script += ", ".join(f"{column} = excluded.{column}" for column in columns) + ";\n"
    script += "".join(f"\\copy {table} FROM '{folder}/{table}.copy'\n" for table in children)

    ours, theirs = [], []
    for _ in range(args.runs):
        load(days[0])
        ours.append(tabulate(args.jsonmill, days[1], url, "--merge"))
        load(days[0])
        theirs.append(psql(script))
    merge = show("merge into PostgreSQL", ours)
    print(f"merge over psql: {merge / show('psql', theirs):.2f}")
    psql("DROP SCHEMA bench CASCADE; DROP SCHEMA IF EXISTS loaded, loaded_staging CASCADE")
    del os.environ["PGOPTIONS"]
    if args.dlt:
        seconds = [dlt_merge(url, folder, day) for day in days][-1]
        print(f"dlt into PostgreSQL: {seconds:.1f} s, ratio {seconds / merge:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--tickets", type=int, default=50_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--dlt", nargs="*", default=["duckdb", "sqlite"], help="where dlt loads")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        days = [write_tickets(folder / f"day-{seed}.jsonl", args.tickets, seed) for seed in (1, 2)]
        into_sqlite(args, folder, days)
        if "JSONMILL_SERVERS" in os.environ:
            into_postgres(args, folder, days, os.environ["POSTGRES_URL"])


if __name__ == "__main__":
    main()
