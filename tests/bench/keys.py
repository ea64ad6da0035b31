#!/usr/bin/env python3
"""Time the steps that remember keys, on some millions of distinct ones and on ten times as many."""

import argparse
import statistics
import tempfile
from pathlib import Path

from loads import show, timed

STEPS = {
    "aggregate": 'group_by = ["key"]\ncolumns = { rows = "count(*)", total = "sum(amount)" }',
    "lookup": 'table = "table"\nfrom = "rows"\non = { key = "key" }\ncolumns = [{ column = "amount", as = "found" }]',
    "distinct": 'by = ["key"]',
}
INPUT = '[[input]]\nname = "{name}"\npath = "{keys}.csv"\ntypes = {{ key = "integer", amount = "integer" }}\n'


def write_keys(file: Path, count: int) -> None:
    """An odd factor scatters the keys and keeps them distinct."""
    with file.open("w") as lines:
        lines.write("key,amount\n")
        lines.writelines(f"{at * 2_654_435_761 % 2**32},{at % 100}\n" for at in range(count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("steps", nargs="*", default=list(STEPS))
    parser.add_argument("--keys", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, sizes = Path(scratch), [args.keys, 10 * args.keys]
        for keys in sizes:
            write_keys(folder / f"{keys}.csv", keys)
        for step in args.steps:
            runs: dict[int, list[tuple[float, float]]] = {keys: [] for keys in sizes}
            for keys in sizes * args.runs:
                names = ["table", "rows"] if step == "lookup" else ["rows"]
                inputs = "".join(INPUT.format(name=name, keys=keys) for name in names)
                job = f'{inputs}[[step]]\nuse = "{step}"\n{STEPS[step]}\n[[output]]\npath = "out.csv"\n'
                (folder / "job.toml").write_text(job)
                runs[keys].append(timed(args.jsonmill, "run", folder / "job.toml"))
                (folder / "out.csv").unlink()
            for keys in sizes:
                show(f"{step}, {keys:,} keys", runs[keys])
            few, many = (statistics.median(seconds for seconds, _ in runs[keys]) for keys in sizes)
            print(f"{step}: {many / few:.1f} times as long", flush=True)


if __name__ == "__main__":
    main()
