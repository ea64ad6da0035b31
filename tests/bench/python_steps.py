#!/usr/bin/env python3
"""Time trivial steps in Python, beside a plain Python loop and beside the same job without them."""

import argparse
import json
import os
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


def plain_loops(file: Path) -> None:
    start = time.perf_counter()
    with file.open() as lines:
        rows = list(map(json.loads, lines))
    parsed = time.perf_counter()
    results = [row(each) for each in rows]
    print(
        f"plain Python: {parsed - start:.3f} s to parse, {time.perf_counter() - parsed:.3f} s for {len(results)} calls"
    )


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
        plain_loops(folder / "in.jsonl")
        for step in [None, "row", "batch"]:
            (folder / "job.toml").write_text(f"{JOB}[[step]]\nuse = '{step}'" if step else JOB.split("\n", 1)[1])
            for threads in "12":
                runs = [
                    timed(args.jsonmill, "run", folder / "job.toml", "--threads", threads) for _ in range(args.runs)
                ]
                show(f"{step or 'no'} step, threads: {threads}", runs)


if __name__ == "__main__":
    main()
