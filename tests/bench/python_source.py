#!/usr/bin/env python3
"""Time a Python source that keeps a state, and measure the peak memory of the host and of Python together."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from loads import timed

SOURCE = """import resource
from pathlib import Path

import jsonmill

@jsonmill.source
def numbers(state, *, last: int, peak_file: Path):
    for n in range(state.get("n", 0) + 1, last + 1):
        state["n"] = n
        yield {"n": n, "name": f"item {n}"}
    peak_file.write_text(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
"""

JOB = """plugins = ["source.py"]
[state]
name = "numbers"
path = "numbers.state"
[[input]]
use = "numbers"
last = {records}
peak_file = "peak"
[[output]]
path = "out/{{commit}}.jsonl"
value = "json"
"""

MOST_MEBIBYTES = 128


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--records", type=int, default=10_000_000)
    args = parser.parse_args()
    os.environ["JSONMILL_PYTHON"] = sys.executable
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "source.py").write_text(SOURCE)
        (folder / "job.toml").write_text(JOB.format(records=args.records))
        # `time` gives the peak of the largest process, so the sum below is an upper bound.
        seconds, largest_peak = timed(args.jsonmill, "run", folder / "job.toml", "--report", folder / "report.json")
        python_peak = int((folder / "peak").read_text()) / 1024
        written = sum(file["rows"] for file in json.loads((folder / "report.json").read_text())["files"])
    peak = largest_peak + python_peak
    print(f"{written:,} records in {seconds:.1f} s and at most {peak:.0f} MiB, of which Python has {python_peak:.0f}")
    if written != args.records or peak > MOST_MEBIBYTES:
        sys.exit(f"wanted {args.records:,} records in {MOST_MEBIBYTES} MiB")


if __name__ == "__main__":
    main()
