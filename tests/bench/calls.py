#!/usr/bin/env python3
"""Time a step in Python that waits for each row, one call after another and with `concurrency`."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from loads import show, timed

STEPS = """import asyncio
import time

import jsonmill

@jsonmill.step(adds={"echo": "integer"})
def blocking(row, *, seconds: float):
    time.sleep(seconds)
    return {"echo": row["json"]}

@jsonmill.step(adds={"echo": "integer"})
async def awaiting(row, *, seconds: float):
    await asyncio.sleep(seconds)
    return {"echo": row["json"]}
"""

JOB = """plugins = ["steps.py"]
[[input]]
path = "in.jsonl"
[[step]]
use = "{step}"
seconds = {seconds}
host = {{ concurrency = {concurrency} }}
[[output]]
path = "out.jsonl"
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--calls", type=int, default=400)
    parser.add_argument("--milliseconds", type=int, default=50, help="how long each call waits")
    parser.add_argument("--concurrency", type=int, default=16)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.environ["JSONMILL_PYTHON"] = sys.executable
    wanted = "".join(f'{{"json":{number},"echo":{number}}}\n' for number in range(args.calls))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "in.jsonl").write_text("".join(f"{number}\n" for number in range(args.calls)))
        (folder / "steps.py").write_text(STEPS)

        def median_seconds(step: str, concurrency: int) -> float:
            job = JOB.format(step=step, seconds=args.milliseconds / 1000, concurrency=concurrency)
            (folder / "job.toml").write_text(job)
            runs = [timed(args.jsonmill, "run", folder / "job.toml") for _ in range(args.runs)]
            if (folder / "out.jsonl").read_text() != wanted:
                sys.exit(f"{step} with concurrency {concurrency} gave other rows")
            return show(f"{step}, concurrency {concurrency}", runs)

        serial = median_seconds("blocking", 1)
        for step in ["blocking", "awaiting"]:
            concurrent = median_seconds(step, args.concurrency)
            print(f"{step}: {serial / concurrent:.1f} times as fast as one call after another")


if __name__ == "__main__":
    main()
