#!/usr/bin/env python3
"""Time jsonmill beside DuckDB on inputs of other shapes than compare.py's, to find cliffs.

Each input is about 100 MB, made by repeating 2,000 records. The outputs must have the same number of rows.
"""

import argparse
import gzip
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from generate import tickets

RANDOM = random.Random(1)
TICKETS = list(tickets(2000, 1))
WIDE = [f"field_{number}" for number in range(1000)]
EXTRACT = 'use = "json-query"\nmode = "extract"\nkeep_source = false\nqueries = '
PLAIN = (
    EXTRACT + '{ id = "$.id", text = "$.description" }',
    "SELECT id, description FROM read_json(FILE, columns={id: 'BIGINT', description: 'VARCHAR'})",
)


def lines(records, **spelling):
    return "".join(json.dumps(record, **{"separators": (",", ":"), **spelling}) + "\n" for record in records)


# Name: the input's file and text, the step, the output's extension, and DuckDB's query.
SHAPES = {
    "pretty": ("in.json", lines(TICKETS, indent=2, separators=None), PLAIN[0], "csv", PLAIN[1]),
    "escapes": (
        "in.jsonl",
        lines({"id": n, "description": '東京 "é"\\\n' * 40} for n in range(2000)),
        PLAIN[0],
        "csv",
        PLAIN[1],
    ),
    "gzip": ("in.jsonl.gz", lines(TICKETS), PLAIN[0], "csv", PLAIN[1]),
    "parquet": ("in.jsonl", lines(TICKETS), PLAIN[0], "parquet", PLAIN[1]),
    "numbers": (
        "in.jsonl",
        lines({"values": [RANDOM.uniform(-180, 180) for _ in range(50)]} for _ in range(2000)),
        'use = "tokenize"\npath = "$.values"',
        "csv",
        "SELECT unnest(values) FROM read_json(FILE, columns={values: 'DOUBLE[]'})",
    ),
    "wide": (
        "in.jsonl",
        lines({name: RANDOM.randrange(1000) for name in WIDE} for _ in range(2000)),
        EXTRACT + "{" + ", ".join(f'{name} = "$.{name}"' for name in WIDE) + "}",
        "csv",
        f"FROM read_json(FILE, columns={dict.fromkeys(WIDE, 'INT')})",
    ),
    "filter": (
        "in.jsonl",
        lines(TICKETS),
        'use = "tokenize"\npath = "$.comments[?@.public == true && @.author_id > 500000000].body"',
        "csv",
        """SELECT c.body FROM (SELECT unnest(comments) AS c FROM read_json(FILE,
            columns={comments: 'STRUCT(public BOOLEAN, author_id BIGINT, body VARCHAR)[]'})) WHERE c.public AND c.author_id > 500000000""",
    ),
    "flatten": (
        "in.jsonl",
        lines({key: value for key, value in ticket.items() if not isinstance(value, list)} for ticket in TICKETS),
        'use = "json-query"\nmode = "flatten"\nrecursive = true',
        "csv",
        "SELECT * EXCLUDE (via, requester), via.channel, via.source.from, via.source.rel, requester.* FROM read_json(FILE)",
    ),
}


def seconds(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill")
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--older", help="an older jsonmill, to time in the same run")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    duckdb.execute("SET enable_progress_bar = false")
    for name in args.shapes:
        file, text, step, extension, query = SHAPES[name]
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            source, job, ours, theirs = (
                Path(folder, own) for own in (file, "job.toml", f"a.{extension}", f"b.{extension}")
            )
            content = gzip.compress(text.encode(), 6) if file.endswith(".gz") else text.encode()
            source.write_bytes(content * (10**8 // len(text)))
            job.write_text(f"[[input]]\npath = '{file}'\n[[step]]\n{step}\n[[output]]\npath = '{ours.name}'")
            copy = f"COPY ({query.replace('FILE', repr(str(source)))}) TO '{theirs}'"
            times = {"jsonmill": [], "duckdb": [], "older": []}
            for _ in range(args.runs):
                # It runs first, so that the output that is compared is the newer one's.
                if args.older:
                    times["older"].append(seconds(subprocess.check_call, [args.older, "run", job, "-q"]))
                times["jsonmill"].append(seconds(subprocess.check_call, [args.jsonmill, "run", job, "-q"]))
                times["duckdb"].append(seconds(duckdb.execute, copy))
            counts = {duckdb.execute(f"SELECT count(*) FROM '{output}'").fetchone() for output in (ours, theirs)}
            own = statistics.median(times.pop("jsonmill"))
            line = f"{name:8} jsonmill {own:6.3f} s"
            for tool, runs in times.items():
                if runs:
                    other = statistics.median(runs)
                    line += f"  {tool} {other:6.3f} s  {other / own:5.2f} x"
            print(line if len(counts) == 1 else f"{line}  ROWS DIFFER", flush=True)


if __name__ == "__main__":
    main()
