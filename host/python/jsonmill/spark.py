"""Apply a job to a Spark DataFrame. Spark schedules, shuffles, ships files and retries; jsonmill runs in its tasks."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pyarrow as pa
from pyspark import SparkContext, SparkFiles, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from . import Job, RunError, StrPath, _names, _native, _Spec

__all__ = ["transform"]

# The rows between two stages, which `stage.rs` explains.
_PACKED = "key binary, place binary, row binary"


def transform(
    frame: DataFrame,
    job: Job | StrPath,
    port: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    vars: Mapping[str, object] | None = None,
) -> DataFrame:
    """Gives one port of the job, with `frame` in place of its first input.

    `port` and `columns` are those of `Job.transform`. A job that can't be right on partitions raises
    `JobError` here, with the reason, before anything runs.
    """
    if isinstance(job, Job) and vars is not None:
        raise TypeError("give `vars` to the Job")
    if not isinstance(job, Job):
        job = Job(job, vars)
    spec = job._spec
    columns = _names(columns)
    schema = to_arrow_schema(frame.schema, timezone="UTC")
    plan = _native.plan_stages(spec, schema.empty_table(), port, columns)
    if plan["has_rejects_file"] and not (port or "").endswith(".rejected"):
        warnings.warn("no rejects file is written on Spark; read each step's `rejected` port instead", stacklevel=2)
    if plan["reads_json"] and frame.dtypes == [("value", "string")]:
        # These are the lines of `spark.read.text`, and the command line skips blank lines of JSON.
        # The comparison spares most lines the regular expression, for which Spark would decode them.
        frame = frame.where((frame["value"] >= "!") | frame["value"].rlike(r"\S"))

    context = frame.sparkSession.sparkContext
    named = re.findall(r"\$\{env:([^}]*)\}", spec.text)
    spec = replace(
        spec,
        plugins=[_ship(context, library) for library in dict.fromkeys(plan["libraries"])],
        shipped=[(spelled, _ship(context, path)) for spelled, path in dict(plan["files"]).items()],
        environment=[(name, os.environ[name]) for name in named if name in os.environ],
        started=time.time_ns() // 1000,
    )
    groupings = plan["groupings"]
    for number in range(len(groupings)):
        packed = frame.mapInArrow(_Stage(spec, schema, number, groupings, port, columns), _PACKED)
        frame = packed.repartition("key").sortWithinPartitions("key", "place").drop("key")
    last_stage = _Stage(spec, schema, len(groupings), groupings, port, columns)
    return frame.mapInArrow(last_stage, from_arrow_schema(pa.schema(plan["result"])))


@cache
def _shipping_folder() -> Path:
    """Spark serves a file from where it is, for as long as the application runs."""
    folder = tempfile.mkdtemp(prefix="jsonmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


# By application and name.
_shipped: set[tuple[str, str]] = set()


def _ship(context: SparkContext, path: StrPath) -> str:
    """Names the copy by its content, since Spark knows a file by its name alone and never replaces one."""
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    name = f"jsonmill-{digest.hexdigest()[:32]}" + (".py" if Path(path).suffix == ".py" else "")
    if (context.applicationId, name) not in _shipped:
        context.addFile(str(shutil.copyfile(path, _shipping_folder() / name)))
        _shipped.add((context.applicationId, name))
    return name


@dataclass(frozen=True)
class _Stage:
    """The steps from one grouping up to the next, on one partition."""

    spec: _Spec
    schema: pa.Schema
    number: int
    groupings: list[tuple[str, list[str]]]
    port: str | None
    columns: list[str] | None

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        spec = replace(
            self.spec,
            plugins=[SparkFiles.get(name) for name in self.spec.plugins],
            shipped=[(spelled, SparkFiles.get(name)) for spelled, name in self.spec.shipped or []],
            threads=self.spec.threads or (int(task.cpus()) if task else 1),
        )
        schema = self.schema if self.number == 0 else pa.schema([("place", pa.binary()), ("row", pa.binary())])
        rows = pa.RecordBatchReader.from_batches(
            schema, (batch if batch.schema == schema else batch.cast(schema) for batch in batches)
        )
        partition = task.partitionId() if task else 0
        if self.number == 0:
            stream = _native.run_stage(spec, self, partition, rows, None)
        else:
            stream = _native.run_stage(spec, self, partition, self.schema.empty_table(), rows)
        try:
            yield from pa.RecordBatchReader.from_stream(stream)
        except pa.ArrowException as error:
            raise RunError(str(error).removeprefix("External error: ")) from None
