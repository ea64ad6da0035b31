#!/usr/bin/env python3
"""Time jsonmill.spark beside Spark's own from_json and explode: one row for each comment of the tickets.

Both read the same lines on the test cluster and hand their rows to Spark's `noop` sink. Runs alternate.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from jsonmill.spark import transform

CLUSTER = Path(__file__).resolve().parents[2] / "host/python/tests/cluster"
SCHEMA = "id bigint, comments array<struct<id bigint, author_id bigint, public boolean, body string>>"
JOB = """
[[input]]
path = "tickets.jsonl"
[[step]]
use = "hen"
[step.tables.comments]
each = "$.comments[*]"
[step.tables.comments.fields]
ticket_id = { path = "$.id", type = "integer" }
id = { path = "@.id", type = "integer" }
author_id = { path = "@.author_id", type = "integer" }
public = { path = "@.public", type = "boolean" }
body = { path = "@.body", type = "string" }
"""


def measure(spark, job, file, runs):
    lines = spark.read.text(str(file))
    parsed = lines.select(sql.from_json("value", SCHEMA).alias("t"))
    frames = {
        "jsonmill": transform(lines, job),
        "from_json": parsed.select(sql.col("t.id").alias("ticket_id"), sql.explode("t.comments").alias("c")).select(
            "ticket_id", "c.*"
        ),
        "read only": lines,
        "to Python": lines.mapInArrow(lambda batches: (batch.slice(0, 0) for batch in batches), lines.schema),
    }
    digests = [
        frames[name].select(sql.count("*"), sql.sum(sql.hash("*"))).first() for name in ("jsonmill", "from_json")
    ]
    assert digests[0] == digests[1], digests
    times = {name: [] for name in frames}
    for _ in range(runs):
        for name, frame in frames.items():
            start = time.perf_counter()
            frame.write.format("noop").mode("overwrite").save()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(own) for name, own in times.items()}
    for name, median in medians.items():
        print(f"{name:10} {median:6.2f} s")
    print(f"ratio      {medians['from_json'] / medians['jsonmill']:6.2f} x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir()) / "jsonmill-bench")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.toml").write_text(JOB)
        try:
            master = subprocess.check_output([CLUSTER, "start", folder], text=True).strip()
            settings = {
                "spark.driver.host": "127.0.0.1",
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
            }
            with SparkSession.builder.master(master).config(map=settings).getOrCreate() as spark:
                measure(spark, Path(folder, "job.toml"), args.data.resolve() / "tickets.jsonl", args.runs)
        finally:
            subprocess.run([CLUSTER, "stop", folder], check=True)


if __name__ == "__main__":
    main()
