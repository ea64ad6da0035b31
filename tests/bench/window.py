#!/usr/bin/env python3
"""Time the step `window` on one group of many rows, with its peak memory, beside `sort` on the same rows.

Fails if a job takes more memory than --most-mib, or if its last row is wrong.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from loads import show, timed

INPUT = '[[input]]\npath = "in.csv"\ntypes = { key = "integer", amount = "integer" }\n'
ORDERED = 'use = "window"\norder_by = ["key"]\ncolumns = '


def write_rows(file: Path, count: int) -> None:
    """Each key below `count` comes once. A prime factor scatters them."""
    with file.open("w") as lines:
        lines.write("key,amount\n")
        keys = (at * 2_654_435_761 % count for at in range(count))
        lines.writelines(f"{key},{key % 100}\n" for key in keys)


def workloads(count: int) -> dict[str, tuple[str, int]]:
    """Each step, and the last cell that it must write."""
    far = count // 2
    total = sum(key % 100 for key in range(count))
    return {
        "sort": ('use = "sort"\nby = ["key"]', (count - 1) % 100),
        "rank and running total": (ORDERED + '{ place = "rank()", running = "sum(amount)" }', total),
        "lead": (ORDERED + '{ next = "lead(key, 1, -1)" }', -1),
        "far lead": (ORDERED + f'{{ later = "lead(key, {far}, -1)" }}', -1),
        "far lag": (ORDERED + f'{{ earlier = "lag(key, {far})" }}', count - 1 - far),
        "total of the group": ('use = "window"\ncolumns = { total = "sum(amount)" }', total),
        "running distinct count": (ORDERED + '{ keys = "count(distinct key)" }', count),
    }


def last_cell(file: Path) -> int:
    with file.open("rb") as lines:
        lines.seek(max(file.stat().st_size - 100, 0))
        return int(lines.read().rsplit(b",", 1)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--most-mib", type=int, default=128)
    args = parser.parse_args()
    faults = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_rows(folder / "in.csv", args.rows)
        for name, (step, wanted) in workloads(args.rows).items():
            (folder / "job.toml").write_text(f'{INPUT}[[step]]\n{step}\n[[output]]\npath = "out.csv"\n')
            runs = []
            for _ in range(args.runs):
                runs.append(timed(args.jsonmill, "run", folder / "job.toml"))
                if last_cell(folder / "out.csv") != wanted:
                    faults.append(f"{name}: the last row is wrong")
                (folder / "out.csv").unlink()
            show(name, runs)
            if max(peak for _, peak in runs) > args.most_mib:
                faults.append(f"{name}: more than {args.most_mib} MiB")
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
