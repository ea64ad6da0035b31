#!/usr/bin/env python3
"""Time a merge of a local API's pages into SQLite, beside dlt's REST source.

Each tool makes its own linked tables of every field, and keeps a cursor. jsonmill's time includes inferring its tables from
the first pages. dlt's leaves out Python's start and its imports. The `http` connector must be installed or built in.
"""

import argparse
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from generate import tickets
from loads import show, timed

PAGE_RECORDS = 100
SAMPLE_PAGES = 10
START = "2020-01-01T00:00:00Z"

JOB = """
[state]
name = "tickets"

[[input]]
use = "http"
url = "{url}/tickets"
items = "$.data"
next = {{ token = "$.next", param = "page" }}
cursor = {{ path = "$.data[*].created_at", param = "since", start = "{start}" }}

[[step]]
use = "hen"
spec = "tickets.hen"

[[output]]
from = "hen.*"
path = "ours.sqlite"
if_exists = "merge"
"""


def serve(records: list[dict]) -> str:
    """The pages are made beforehand, so that the server takes little of the machine."""
    pages = []
    for start in range(0, len(records), PAGE_RECORDS):
        end = start + PAGE_RECORDS
        following = str(end // PAGE_RECORDS) if end < len(records) else None
        pages.append(json.dumps({"data": records[start:end], "next": following}).encode())

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            # Otherwise the body would wait for the head to be acknowledged.
            self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            page = pages[int(parse_qs(urlsplit(self.path).query).get("page", ["0"])[0])]
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def check_counts(database: Path, comments_table: str, records: list[dict]) -> None:
    wanted = [len(records), sum(len(record["comments"]) for record in records)]
    with closing(sqlite3.connect(database)) as connection:
        tables = ["tickets", comments_table]
        stored = [connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in tables]
    if stored != wanted:
        sys.exit(f"{database.name} has {stored} tickets and comments, and the API {wanted}")


def run_jsonmill(jsonmill: Path, url: str, records: list[dict]) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        sample = folder / "tickets.jsonl"
        sample.write_text("".join(json.dumps(record) + "\n" for record in records[: SAMPLE_PAGES * PAGE_RECORDS]))
        (folder / "job.toml").write_text(JOB.format(url=url, start=START))
        start = time.perf_counter()
        (folder / "tickets.hen").write_bytes(subprocess.check_output([jsonmill, "infer", sample, "--key", "id"]))
        inferring = time.perf_counter() - start
        loading, peak = timed(jsonmill, "run", folder / "job.toml")
        check_counts(folder / "ours.sqlite", "comments", records)
        return inferring + loading, peak


def run_dlt(url: str, records: list[dict]) -> tuple[float, float]:
    """In a process of its own, whose peak memory can be measured."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        code = f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import api; api.load_with_dlt(*sys.argv[1:])"
        _, peak = timed(sys.executable, "-c", code, url, folder)
        check_counts(folder / "peer.sqlite", "tickets__comments", records)
        return float((folder / "seconds").read_text()), peak


def load_with_dlt(url: str, folder: str) -> None:
    os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": f"{folder}/dlt"}
    import dlt
    from dlt.sources.rest_api import rest_api_source

    endpoint = {
        "path": "tickets",
        "data_selector": "data",
        "paginator": {"type": "cursor", "cursor_path": "next", "cursor_param": "page"},
        "incremental": {"cursor_path": "created_at", "start_param": "since", "initial_value": START},
    }
    resource = {"name": "tickets", "primary_key": "id", "write_disposition": "merge", "endpoint": endpoint}
    start = time.perf_counter()
    destination = dlt.destinations.sqlalchemy(f"sqlite:///{folder}/peer.sqlite")
    pipeline = dlt.pipeline("api", destination=destination, dataset_name="main")
    pipeline.run(rest_api_source({"client": {"base_url": url}, "resources": [resource]}))
    Path(folder, "seconds").write_text(str(time.perf_counter() - start))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jsonmill", type=Path, help="the release binary")
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--no-dlt", action="store_true")
    args = parser.parse_args()
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    records = list(tickets(args.pages * PAGE_RECORDS, 1))
    url = serve(records)
    ours = show("jsonmill", [run_jsonmill(args.jsonmill, url, records) for _ in range(args.runs)])
    if not args.no_dlt:
        theirs = show("dlt", [run_dlt(url, records)])
        print(f"ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
