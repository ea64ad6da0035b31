#!/usr/bin/env python3
"""Time merges into a Delta table, beside deltalake.

Both read the same JSON Lines and merge into a table that they have made themselves. deltalake's time has its reading,
by pyarrow, and leaves out Python's start and its imports. The `delta` connector must be installed or linked in.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow.compute
import pyarrow.json
from deltalake import DeltaTable, write_deltalake

from generate import TAGS, WORDS
from loads import show, timed

FLAGS = ["--format", "delta", "--name", "orders", "--key", "id", "--merge"]
NARROW_JOB = """
[[input]]
path = "-"
format = "jsonl"
[[step]]
use = "hen"
[step.tables.orders]
each = "$"
fields.id = { path = "$.id", type = "integer" }
fields.customer = { path = "$.customer", type = "integer" }
fields.status = { path = "$.status", type = "string" }
[[output]]
use = "delta"
path = "lake/{port}"
if_exists = "merge"
key = ["id"]
"""


def orders(ids: Iterable[int], revision: int) -> Iterator[str]:
    rng = random.Random(revision)
    notes = [json.dumps(" ".join(rng.choices(WORDS, k=rng.randint(3, 12)))) for _ in range(20_000)]
    for number in ids:
        customer = rng.randrange(10**7)
        stamp = f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T{customer % 24:02}:{customer % 60:02}:00Z"
        yield (
            f'{{"id":{number},"revision":{revision},"at":"{stamp}","customer":{customer},'
            f'"email":"user{customer}@example.com","status":"{rng.choice(TAGS)}","total":{rng.randrange(10**5) / 100},'
            f'"paid":{"true" if customer % 3 else "false"},"note":{rng.choice(notes)}}}\n'
        )


def write_orders(file: Path, ids: Iterable[int], revision: int) -> Path:
    with file.open("w") as lines:
        lines.writelines(orders(ids, revision))
    return file


def linked_copy(stored: Path) -> Path:
    """Delta never changes a file in place, so links will do."""
    work = stored.with_name("work")
    shutil.rmtree(work, ignore_errors=True)
    return shutil.copytree(stored, work, copy_function=os.link)


def deltalake_merge(table: Path, file: Path) -> float:
    start = time.perf_counter()
    merge = DeltaTable(table).merge(pyarrow.json.read_json(file), "t.id = s.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    return time.perf_counter() - start


def check(table: Path, stored_count: int, changed_count: int) -> None:
    revisions = DeltaTable(table).to_pyarrow_table(columns=["revision"])["revision"]
    assert (len(revisions), pyarrow.compute.sum(revisions).as_py()) == (stored_count, changed_count)


def beside_deltalake(args: argparse.Namespace, folder: Path, stored_count: int) -> None:
    changed_ids = random.Random(0).sample(range(stored_count), stored_count // 8)
    first = write_orders(folder / "first.jsonl", range(stored_count), 0)
    changed = write_orders(folder / "changed.jsonl", changed_ids, 1)
    print(f"{len(changed_ids):,} changed records into {stored_count:,}")
    show("first load", [timed(args.jsonmill, "tabulate", first, "-o", folder / "ours", *FLAGS)])
    write_deltalake(folder / "theirs", pyarrow.json.read_json(first))

    ours, theirs = [], []
    for _ in range(args.runs):
        ours.append(timed(args.jsonmill, "tabulate", changed, "-o", linked_copy(folder / "ours"), *FLAGS))
        check(folder / "work/orders", stored_count, len(changed_ids))
        theirs.append(deltalake_merge(linked_copy(folder / "theirs"), changed))
        check(folder / "work", stored_count, len(changed_ids))
    seconds = show("merge", ours)
    peer = statistics.median(theirs)
    print(f"{'deltalake':32} {peer:8.3f} s, ratio {peer / seconds:.2f}", flush=True)


def recent_records(args: argparse.Namespace, folder: Path, stored_count: int) -> None:
    """The stored rows are narrow and come through a pipe, so that making them takes little time and disk."""
    job = folder / "job.toml"
    job.write_text(NARROW_JOB)
    line = '{"id":%d,"customer":%d,"status":"open"}\n'
    with subprocess.Popen([args.jsonmill, "run", job, "--quiet"], stdin=subprocess.PIPE, text=True) as first_load:
        for start in range(0, stored_count, 100_000):
            ids = range(start, min(start + 100_000, stored_count))
            first_load.stdin.write("".join([line % (number, number * 7919 % 10**7) for number in ids]))
    assert first_load.returncode == 0

    recent = folder / "recent.jsonl"
    recent.write_text("".join(line % (number, 0) for number in range(stored_count - 500, stored_count + 500)))
    stored = (folder / "lake").rename(folder / "stored")
    runs = []
    for _ in range(args.runs):
        shutil.rmtree(folder / "lake", ignore_errors=True)
        linked_copy(stored).rename(folder / "lake")
        runs.append(timed(args.jsonmill, "run", job, recent))
    before = {Path(uri).name for uri in DeltaTable(stored / "orders").file_uris()}
    after = {Path(uri).name for uri in DeltaTable(folder / "lake/orders").file_uris()}
    print(f"1,000 recent records into {stored_count:,}: {len(before - after)} of {len(before)} files rewritten")
    show("merge", runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--stored", type=int, nargs="*", default=[400_000, 4_000_000], help="an eighth of them change")
    parser.add_argument("--ordered", type=int, nargs="*", default=[1_000_000, 50_000_000], help="1,000 are merged")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for measure, counts in [(beside_deltalake, args.stored), (recent_records, args.ordered)]:
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                measure(args, Path(folder), count)


if __name__ == "__main__":
    main()
