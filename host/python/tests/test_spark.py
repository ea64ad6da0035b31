"""On a real cluster: a master and two workers, each its own process."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from pyspark import TaskContext
from pyspark.sql import SparkSession

import jsonmill
from jsonmill.spark import transform

CLUSTER = Path(__file__).with_name("cluster")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    try:
        yield folder, subprocess.check_output([CLUSTER, "start", folder], text=True).strip()
    finally:
        subprocess.run([CLUSTER, "stop", folder], check=True)


@pytest.fixture(scope="module")
def spark(cluster):
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.files.maxPartitionBytes": "200000",
        "spark.sql.session.timeZone": "UTC",
        "spark.locality.wait": "0",
        "spark.shuffle.io.maxRetries": "0",
    }
    session = SparkSession.builder.master(cluster[1]).config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def data(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    subprocess.run([sys.executable, project / "tests/bench/generate.py", folder, "--tickets", "1000"], check=True)
    return folder


def spark_rows(frame, embedded=()):
    """Each row as JSON, as the command line would write it."""
    rows = [
        {name: json.loads(value) if name in embedded and value else value for name, value in row.asDict().items()}
        for row in frame.collect()
    ]
    return sorted(json.dumps(row) for row in rows)


def cli_rows(done):
    assert done.returncode == 0, done.stderr
    return sorted(json.dumps(json.loads(line)) for line in done.stdout.split("\n") if line)


def port_of(cli, job, port, tmp_path, *flags):
    """The job with one port on standard output in place of its outputs."""
    copy = tmp_path / "to-stdout.toml"
    copy.write_text(job.read_text().split("[[output]]")[0] + f"\n[[output]]\nfrom = '{port}'\npath = '-'")
    return cli_rows(cli("run", copy, *flags))


def comments_frame(spark, data):
    """In seven partitions, which cut through groups."""
    with open(data / "comments.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, 7), header)


def test_python_steps_are_shipped(spark, python_steps):
    rows = transform(spark.range(100, numPartitions=2), python_steps).collect()
    assert [row["sum"] for row in rows] == list(range(0, 300, 3))


def test_tabulate_gives_the_rows_of_the_command_line(spark, cli, project, data, tmp_path):
    job, lines = project / "tests/bench/jobs/tabulate.toml", spark.read.text(str(data / "tickets.jsonl"))
    assert lines.rdd.getNumPartitions() > 2
    for port in ("hen.tickets", "hen.tags", "hen.comments"):
        result = transform(lines, job, port)
        assert spark_rows(result, result.columns) == port_of(cli, job, port, tmp_path, "--var", f"data={data}")


def test_build_gets_its_groups_whole_and_in_order(spark, cli, project, data, tmp_path):
    job = project / "tests/bench/jobs/build.toml"
    result = transform(comments_frame(spark, data), job)
    assert result.schema.simpleString() == "struct<ticket_id:bigint,comments:string>"
    assert spark_rows(result, ["comments"]) == port_of(cli, job, "array-builder", tmp_path, "--var", f"data={data}")


def test_expressions_run_in_place_and_keys_are_shuffled(spark, cli, job_file, tmp_path):
    lines = [json.dumps({"id": n % 17, "town": "abc"[n % 17 % 3], "price": f"{n}.10"}) for n in range(60)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    job = job_file("""
        [[step]]
        use = "select"
        columns = [
          { as = "id", expr = "json.id::integer" },
          { as = "town", expr = "upper(json.town)" },
          { as = "gross", expr = "json.price * 3" },
        ]
        [[step]]
        use = "distinct"
        by = ["id"]
        keep = "last"
        [[step]]
        use = "aggregate"
        group_by = ["town"]
        columns = { total = "sum(gross)::string", ids = "string_agg(id)" }
    """)
    frame = spark.createDataFrame(spark.sparkContext.parallelize([(line,) for line in lines], 7), ["value"])
    assert spark_rows(transform(frame, job)) == port_of(cli, job, "aggregate", tmp_path)


def test_shipped_files_nested_groups_and_rejects(spark, cli, job_file, tmp_path):
    lines = [json.dumps({"zone": n // 12, "shop": n // 3, "items": [n, "x" if n == 5 else -n]}) for n in range(40)]
    (tmp_path / "in.jsonl").write_text("\n\n".join(lines))
    (tmp_path / "zones.csv").write_text("zone,title\n0,north\n1,south\n")
    (tmp_path / "items.hen").write_text(
        "tableName: t\ntableDriverSpecification: $.items[*]\nzone $.zone\nshop $.shop\nitem @\nfieldType: integer"
    )
    job = job_file("""
        [[input]]
        name = "zones"
        path = "zones.csv"
        [[step]]
        use = "hen"
        spec = "items.hen"
        [[step]]
        name = "shops"
        use = "array-builder"
        group_by = ["zone", "shop"]
        column = "item"
        [[step]]
        use = "array-builder"
        group_by = ["zone"]
        column = "array"
        [[step]]
        use = "lookup"
        table = "zones"
        on = { zone = "zone" }
        columns = ["title"]
        [rejects]
    """)
    untidy = ["", " \t", " " + lines[0], *lines[1:]]
    frame = spark.createDataFrame(spark.sparkContext.parallelize([(line,) for line in untidy], 7), ["value"])
    wanted = [port_of(cli, job, port, tmp_path) for port in ("lookup", "hen.rejected")]
    results = [transform(frame, job), transform(frame, job, "hen.rejected")]
    for name in ("zones.csv", "items.hen"):
        (tmp_path / name).unlink()
    assert [spark_rows(result, ["zone", "array", "json"]) for result in results] == wanted


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ("use = 'array-builder'", "needs all rows"),
        ("use = 'sort'\nby = ['json']", "needs all rows"),
        ("use = 'aggregate'\ncolumns = { n = 'count(*)' }", "needs all rows"),
        ("use = 'json-query'\nmode = 'flatten'", "list them in `columns`"),
        ("use = 'lookup'\ntable = 'input'\non = { json = 'json' }", "isn't at hand"),
        ("use = 'hen'\ntables.t = { each = '$', fields = { n = 'record()' } }", "numbers the records"),
        ("use = 'tokenize'\npath = '$'\n[rejects]\nmax = 3", "`max`"),
    ],
)
def test_what_cannot_be_right_on_partitions_is_refused(spark, job_file, steps, reason):
    with pytest.raises(jsonmill.JobError, match=reason):
        transform(spark.createDataFrame([], "value string"), job_file(f"[[step]]\n{steps}"))


UNFIT_FOR_SPARK = """
import jsonmill

@jsonmill.step(in_order=True)
def ordered(row): ...

@jsonmill.step(effects=True)
def post(row): ...

@jsonmill.source
def rates(state): ...
"""


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ("use = 'ordered'", "needs all rows"),
        ("use = 'post'", "changes the outside world"),
        (
            "use = 'lookup'\nfrom = 'input'\ntable = 'rates'\non = { json = 'json' }\n"
            "[[input]]\nname = 'rates'\nuse = 'rates'",
            "each task would run",
        ),
    ],
)
def test_python_plugins_that_cannot_be_right_on_partitions_are_refused(spark, job_file, tmp_path, steps, reason):
    (tmp_path / "steps.py").write_text(UNFIT_FOR_SPARK)
    job = jsonmill.Job(job_file(f"[[step]]\n{steps}"), plugins=tmp_path / "steps.py")
    with pytest.raises(jsonmill.JobError, match=reason):
        transform(spark.createDataFrame([], "value string"), job)


def test_a_third_party_plugin_and_the_benchmark_survive_a_killed_worker(
    spark, cluster, cli, project, data, sessionize, tmp_path
):
    clicks = [(f"v{n * n % 7}", f"2026-01-31 {n // 6:02}:{n % 6}0", "home") for n in range(140)]
    (tmp_path / "clicks.csv").write_text("visitor,at,page\n" + "".join(",".join(click) + "\n" for click in clicks))
    demo, jobs, marker = (
        project / "examples/plugin-sessionize/demo/job.toml",
        project / "tests/bench/jobs",
        tmp_path / "killed",
    )
    workers = {int(file.read_text()) for file in cluster[0].glob("worker*.pid")}

    def kill_own_worker_once(batches):
        for batch in batches:
            yield batch
            if TaskContext.get().partitionId() == 4 and not marker.exists():
                marker.touch()
                process = os.getpid()
                while os.getpgid(process) not in workers:
                    process = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(process)]))
                os.killpg(os.getpgid(process), signal.SIGKILL)

    events = transform(
        spark.createDataFrame(spark.sparkContext.parallelize(clicks, 7), ["visitor", "at", "page"]),
        jsonmill.Job(demo, plugins=sessionize),
    )
    tags = transform(spark.read.text(str(data / "tickets.jsonl")), jobs / "tabulate.toml", "hen.tags")
    built = transform(comments_frame(spark, data), jobs / "build.toml")
    # One query, so that the worker dies with shuffled rows of both grouping jobs on it.
    parts = [tags.mapInArrow(kill_own_worker_once, tags.schema), events, built]
    together = (
        parts[0]
        .unionByName(parts[1], True)
        .unionByName(parts[2].withColumnRenamed("ticket_id", "ticket"), True)
        .collect()
    )
    assert marker.exists()

    def part(key, names, embedded=()):
        rows = [row for row in together if row[key] is not None]
        return sorted(
            json.dumps({name: json.loads(row[own]) if own in embedded else row[own] for name, own in names.items()})
            for row in rows
        )

    flags = ("--var", f"data={data}")
    assert part("tag", {name: name for name in tags.columns}, tags.columns) == port_of(
        cli, jobs / "tabulate.toml", "hen.tags", tmp_path, *flags
    )
    assert part("ticket", {"ticket_id": "ticket", "comments": "comments"}, ["comments"]) == port_of(
        cli, jobs / "build.toml", "array-builder", tmp_path, *flags
    )
    assert part("visitor", {name: name for name in events.columns}) == port_of(
        cli, demo, "sessionize", tmp_path, "--plugin", sessionize
    )


def test_every_type_of_a_parquet_input_is_taken(spark, job_file):
    frame = spark.sql("""SELECT 1Y a, 2S b, 1.5F c, 1.50BD d, DATE'2026-01-31' e, TIMESTAMP'2026-01-31 12:00:00.25' f,
        TIMESTAMP_NTZ'2026-01-31 12:00:00' g, array(TIMESTAMP'2026-01-31 12:00:00') h, map('k', true) i,
        named_struct('t', TIMESTAMP'2026-01-31 12:00:00') j""")
    job = job_file("[[step]]\nuse = 'object-builder'\nmappings = " + str(list("abcdefghij")), "in.parquet")
    result = transform(frame, job)
    assert result.select("f").collect() == frame.select("f").collect()
    assert result.first()["json"] == (
        '{"a":1,"b":2,"c":1.5,"d":1.50,"e":"2026-01-31","f":"2026-01-31T12:00:00.25Z","g":"2026-01-31T12:00:00Z",'
        '"h":["2026-01-31T12:00:00Z"],"i":{"k":true},"j":{"t":"2026-01-31T12:00:00Z"}}'
    )


def test_a_text_job_keeps_blank_lines(spark, job_file):
    lines = spark.createDataFrame([("a",), ("",), (" ",)], "value string")
    assert transform(lines, job_file("column = 'value'", "in.txt")).count() == 3


def test_the_manual_runs(spark, project, tmp_path, monkeypatch):
    shutil.copytree(project / "examples/tickets", tmp_path / "examples/tickets")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tickets.jsonl").write_text('{"store": [{"id": 1, "tags": ["a", "b"]}]}\n{\n')
    with open(tmp_path / "examples/tickets/job.toml", "a") as job:
        job.write("\n[rejects]\n")
    block = (project / "docs/spark.md").read_text().split("```python\n")[1].split("```")[0]
    names = {"spark": spark}
    exec(block.replace("tickets/*.jsonl", str(tmp_path / "*.jsonl")), names)
    assert (names["tags"].count(), names["bad"].count()) == (2, 1)
