#!/usr/bin/env python3
"""Time XML records into tables beside xmltodict, and Avro into Parquet beside Polars and ClickHouse.

xmltodict only streams the records, and writes nothing. The peers' times leave out Python's start and their imports.
The Avro part needs the `avro` plugin, installed or in JSONMILL_PLUGIN_PATH.
"""

import argparse
import datetime as dt
import io
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import fastavro
import polars
import xmltodict

from generate import tickets

HERE = Path(__file__).resolve().parent
# A file repeats this many distinct records at most, so that it is quick to make.
DISTINCT = 100_000
AVRO_FIELDS = {
    "id": "long",
    "url": "string",
    "created_at": {"type": "long", "logicalType": "timestamp-micros"},
    "raw_subject": "string",
    "description": "string",
    "priority": ["null", "string"],
    "requester_id": ["null", "long"],
    "comments": "int",
    "is_tagged": "boolean",
    "score": "double",
}
# Each peer's imports, and its work from `source` to `target`.
PEERS = {
    "xmltodict": (
        "import xmltodict",
        "xmltodict.parse(open(source, 'rb'), item_depth=2, item_callback=lambda path, item: True)",
    ),
    "polars": ("import polars", "polars.read_avro(source).write_parquet(target, compression='snappy')"),
    "chdb": (
        "import chdb",
        "chdb.query(f\"INSERT INTO FUNCTION file('{target}', Parquet) SELECT * FROM file('{source}', Avro)"
        " SETTINGS engine_file_truncate_on_insert = 1, output_format_parquet_compression_method = 'snappy'\")",
    ),
}


def repeat(file: Path, head: bytes, body: bytes, tail: bytes, megabytes: int) -> int:
    """Gives how often the body stands in the file."""
    times = max(1, round(megabytes * 1e6 / len(body)))
    with file.open("wb") as stream:
        stream.writelines([head, *[body] * times, tail])
    return times


def write_xml(file: Path, sample: list[dict], megabytes: int) -> int:
    lines = []
    for ticket in sample:
        element = {"@id": ticket["id"]} | {name: value for name, value in ticket.items() if name != "id"}
        element = {name: value for name, value in element.items() if value != []}
        lines.append(xmltodict.unparse({"ticket": element}, full_document=False) + "\n")
    return len(sample) * repeat(file, b"<tickets>\n", "".join(lines).encode(), b"</tickets>\n", megabytes)


def write_avro(file: Path, sample: list[dict], megabytes: int, codec: str) -> int:
    fields = [{"name": name, "type": field_type} for name, field_type in AVRO_FIELDS.items()]
    records = [
        ticket
        | {
            "created_at": dt.datetime.fromisoformat(ticket["created_at"]),
            "requester_id": ticket.get("requester", {}).get("id"),
            "comments": len(ticket["comments"]),
            "is_tagged": bool(ticket["tags"]),
        }
        for ticket in sample
    ]
    stream = io.BytesIO()
    fastavro.writer(stream, {"type": "record", "name": "Ticket", "fields": fields}, records, codec, 64_000)
    # The header ends in the marker that ends each block.
    sync = stream.getvalue()[-16:]
    header, blocks = stream.getvalue().split(sync, 1)
    return len(sample) * repeat(file, header + sync, blocks, b"", megabytes)


def timed(*command: str | Path, own_time: bool = False) -> tuple[float, float]:
    """Seconds and peak MiB. With `own_time`, the command prints its seconds."""
    done = subprocess.run(["/usr/bin/time", "-f", "%e %M", *command], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    seconds, kibibytes = done.stderr.split()[-2:]
    return float(done.stdout if own_time else seconds), int(kibibytes) / 1024


def peer(name: str, source: Path, target: Path) -> tuple[float, float]:
    imports, work = PEERS[name]
    lines = ["import sys, time", imports, "source, target = sys.argv[1:]", "start = time.perf_counter()", work]
    script = "\n".join([*lines, "print(time.perf_counter() - start)"])
    return timed(sys.executable, "-c", script, source, target, own_time=True)


def show(name: str, runs: list[tuple[float, float]]) -> None:
    seconds = statistics.median(seconds for seconds, _ in runs)
    print(f"{name:32} {seconds:8.2f} s {max(peak for _, peak in runs):6.0f} MiB", flush=True)


def check_rows(file: Path, expected: int) -> None:
    scan = polars.scan_csv(file, infer_schema=False) if file.suffix == ".csv" else polars.scan_parquet(file)
    found = scan.select(polars.len()).collect().item()
    if found != expected:
        sys.exit(f"{file} has {found} rows, and not {expected}")


def time_jsonmill(args, source: Path, count: int, table_format: str, *flags: str) -> None:
    """Once with a job that names the columns, and once with `tabulate`, which first reads the file to find them."""
    kind = source.suffix[1:]
    with tempfile.TemporaryDirectory(dir=source.parent) as out:
        job = [args.jsonmill, "run", HERE / f"jobs/{kind}.toml", source, "--var", f"out={out}/job"]
        show(f"{kind}: jsonmill run", [timed(*job) for _ in range(args.runs)])
        check_rows(Path(out, f"job/tickets.{table_format}"), count)
        tabulate = [args.jsonmill, "tabulate", source, "-o", f"{out}/found", "--format", table_format, *flags]
        show(f"{kind}: jsonmill tabulate", [timed(*tabulate, "--name", "tickets") for _ in range(args.runs)])
        check_rows(Path(out, f"found/tickets.{table_format}"), count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of each input")
    parser.add_argument("--runs", type=int, default=3, help="for all but xmltodict, which runs once")
    parser.add_argument("--codec", default="null", help="of the Avro file")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    args = parser.parse_args()
    sample = list(tickets(min(DISTINCT, args.megabytes * 500), seed=1))

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "tickets.xml")
        target = Path(scratch, "peer.parquet")
        time_jsonmill(args, source, write_xml(source, sample, args.megabytes), "csv", "--input-option=record=ticket")
        if "xmltodict" in args.peers:
            show("xml: xmltodict", [peer("xmltodict", source, target)])
        source.unlink()

        source = Path(scratch, "tickets.avro")
        count = write_avro(source, sample, args.megabytes, args.codec)
        time_jsonmill(args, source, count, "parquet")
        for name in ["polars", "chdb"]:
            if name in args.peers:
                show(f"avro: {name}", [peer(name, source, target) for _ in range(args.runs)])
                check_rows(target, count)


if __name__ == "__main__":
    main()
