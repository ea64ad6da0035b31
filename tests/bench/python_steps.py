#!/usr/bin/env python3
"""Time trivial steps in Python, beside a plain Python loop and beside the same job without them."""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from loads import show, timed

STEPS = """import jsonmill

@jsonmill.step(adds={"next": "integer"}, reads=["id"])
def row(row):
    return {"next": row["id"] + 1}

@jsonmill.step(adds={"next": "integer"}, reads=["id"], batch=True)
def batch(batch):
    return batch["id"]
"""

JOB = """plugins = ["steps.py"]
[[input]]
path = "in.jsonl"
[[step]]
use = "json-query"
mode = "extract"
keep_source = false
queries = { id = { query = "$.id", type = "integer" }, name = "$.name", price = "$.price" }
[[output]]
path = "out.jsonl"
"""


def row(row: dict[str, int]) -> dict[str, int]:
    return {"next": row["id"] + 1}


def plain_loops(file: Path) -> tuple[float, float]:
    """Seconds to parse the rows, and to call the function on them."""
    start = time.perf_counter()
    with file.open() as lines:
        rows = list(map(json.loads, lines))
    parsed = time.perf_counter()
    [row(each) for each in rows]
    return parsed - start, time.perf_counter() - parsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=7)
    args = parser.parse_args()
    os.environ["JSONMILL_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with (folder / "in.jsonl").open("w") as lines:
            lines.writelines(f'{{"id":{at},"name":"item {at}","price":{at % 997}.50}}\n' for at in range(args.rows))
        (folder / "steps.py").write_text(STEPS)
        parsing, calling = zip(*(plain_loops(folder / "in.jsonl") for _ in range(args.runs)), strict=True)
        print(f"plain Python: {statistics.median(parsing):.3f} s to parse, {statistics.median(calling):.3f} s to call")
        runs: dict[str, list[tuple[float, float]]] = {}
        for _, step, threads in itertools.product(range(args.runs), [None, "row", "batch"], "12"):
            (folder / "job.toml").write_text(f"{JOB}[[step]]\nuse = '{step}'" if step else JOB.split("\n", 1)[1])
            figures = timed(args.jsonmill, "run", folder / "job.toml", "--threads", threads)
            runs.setdefault(f"{step or 'no'} step, threads: {threads}", []).append(figures)
        for name, each in runs.items():
            show(name, each)


if __name__ == "__main__":
    main()
