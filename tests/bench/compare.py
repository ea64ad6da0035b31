#!/usr/bin/env python3
"""Time jsonmill beside its peers on the same files, and check that the results agree.

A ratio is the fastest peer's median over jsonmill's, and a gain is an older jsonmill's over it.
Runs alternate, so drift hits all alike.
flatterer chooses its own tables and writes every field, so its result is not compared.
jsonmill is timed as a whole process; the peers' times leave out Python's start and imports.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from generate import generate, shuffle_keys
from peers import UNSUPPORTED

HERE = Path(__file__).resolve().parent
WORKLOADS = ["extract", "tabulate", "document", "explode", "build", "parquet", "join", "report", "group"]
# `extract`, on tickets whose keys come in random order. They lie in a folder of this name within the data.
SHUFFLED = "shuffled"
# `jsonmill tabulate` with no .hen file, which only flatterer can be set beside.
INFERRED = {"infer-lines": ("tabulate", "tickets.jsonl"), "infer-document": ("document", "tickets.json")}


def digest(folder: Path) -> dict[str, tuple]:
    """Row count and an order-blind hash of each output; headers and quoting style don't count."""
    queries = {
        ".csv": "SELECT count(*), sum(hash(t)) FROM read_csv(?, all_varchar=true, header=true, delim=',', quote='\"', escape='\"') t",
        ".parquet": "SELECT count(*), sum(hash(t)) FROM read_parquet(?) t",
        ".jsonl": "SELECT count(*), sum(hash(json(json))) FROM read_ndjson_objects(?)",
    }
    return {
        file.name: duckdb.execute(queries[file.suffix], [str(file)]).fetchone()
        for file in sorted(folder.iterdir())
        if file.suffix in queries
    }


def run_once(tool: str, workload: str, args, out: Path) -> tuple[float, float] | None:
    """Seconds and peak MiB of one run, or None where the tool has no such workload."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    jsonmill = args.older if tool == "jsonmill-older" else args.jsonmill
    data = args.data.resolve()
    if workload == SHUFFLED:
        workload = "extract"
        data /= SHUFFLED
    if not tool.startswith("jsonmill"):
        work = INFERRED[workload][0] if workload in INFERRED else workload
        command = [sys.executable, HERE / "peers.py", tool, work, data, out]
    elif workload in INFERRED:
        command = [jsonmill, "tabulate", data / INFERRED[workload][1], "-o", out / "all"]
    else:
        job = HERE / "jobs" / f"{workload}.toml"
        command = [jsonmill, "run", job, "--var", f"data={data}", "--var", f"out={out}"]
    if tool == "jsonmill-libraries":
        command += ["--no-builtin-plugins", "--plugin", Path(args.jsonmill).parent]
    elif tool == "jsonmill-1-thread":
        command += ["--threads", "1"]
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", *command], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if not tool.startswith("jsonmill") and done.returncode == UNSUPPORTED:
        return None
    if done.returncode:
        sys.exit(f"{tool} failed on {workload}:\n{done.stderr[-2000:]}")
    if not tool.startswith("jsonmill"):
        seconds = float(done.stdout.split()[-1])
    return seconds, int(done.stderr.split()[-1]) / 1024


def measure(workload: str, tools: list[str], args, out: Path) -> dict[str, dict]:
    runs: dict[str, list] = {}
    digests = {}
    for round_ in range(args.runs):
        for tool in tools:
            if figures := run_once(tool, workload, args, out):
                runs.setdefault(tool, []).append(figures)
                if round_ == 0:
                    digests[tool] = digest(out)
    reference = digests[tools[0]]
    return {
        tool: {
            "seconds": statistics.median(s for s, _ in figures),
            "mib": max(m for _, m in figures),
            "agrees": tool == "flatterer" or digests[tool] == reference,
        }
        for tool, figures in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=[*WORKLOADS, SHUFFLED])
    parser.add_argument("--jsonmill", help="the release binary; without it only the peers run")
    parser.add_argument("--older", help="an older jsonmill, to time in the same run")
    parser.add_argument(
        "--peers", default="duckdb,clickhouse,polars,flatterer", help="the first gives the reference result"
    )
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "jsonmill-bench")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="where outputs go")
    parser.add_argument("--variants", action="store_true", help="also run with plugin libraries, and on one thread")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()
    if not args.data.exists():
        partial = args.data.with_suffix(".partial")
        generate(partial, 400_000)
        partial.rename(args.data)
    shuffled = args.data / SHUFFLED / "tickets.jsonl"
    if SHUFFLED in args.workloads and not shuffled.exists():
        shuffled.parent.mkdir(exist_ok=True)
        shuffle_keys(args.data / "tickets.jsonl", shuffled.with_suffix(".partial"))
        shuffled.with_suffix(".partial").rename(shuffled)
    own = ["jsonmill", "jsonmill-libraries", "jsonmill-1-thread"][: 3 if args.variants else 1]
    if args.older:
        own.append("jsonmill-older")
    results = {}
    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        for workload in args.workloads:
            peers = ["flatterer"] if workload in INFERRED else args.peers.split(",")
            tools = peers + own * bool(args.jsonmill)
            rows = results[workload] = measure(workload, tools, args, Path(scratch) / "out")
            for tool, row in rows.items():
                note = "" if row["agrees"] else "  RESULT DIFFERS"
                print(f"{workload:14} {tool:18} {row['seconds']:7.3f} s {row['mib']:7.0f} MiB{note}", flush=True)
            if args.jsonmill:
                best = min(
                    row["seconds"] for tool, row in rows.items() if not tool.startswith("jsonmill") and row["agrees"]
                )
                rows["jsonmill"]["ratio"] = best / rows["jsonmill"]["seconds"]
                print(f"{workload:14} {'ratio':18} {rows['jsonmill']['ratio']:7.2f} x")
                if args.older:
                    rows["jsonmill"]["gain"] = rows["jsonmill-older"]["seconds"] / rows["jsonmill"]["seconds"]
                    print(f"{workload:14} {'gain':18} {rows['jsonmill']['gain']:7.2f} x")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))
    if args.jsonmill and not all(rows[tool]["agrees"] for rows in results.values() for tool in own if tool in rows):
        sys.exit("jsonmill's result differs from the reference")


if __name__ == "__main__":
    main()
