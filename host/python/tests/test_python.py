import _thread
import itertools
import os
import shutil
import signal
import threading

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import jsonmill

TAGS = """
[[step]]
use = "hen"
[step.tables.tags]
each = "$.tags[*]"
fields = { id = { path = "$.id", type = "integer" }, tag = { path = "@", type = "string" }, raw = "@" }
[rejects]
"""
LINES = ['{"id":1,"tags":["a",2.50]}', "{oops", '{"id":3,"tags":["b"]}']
ROWS = [(1, "a", '"a"'), (1, "2.50", "2.50"), (3, "b", '"b"')]


def test_run_writes_the_tickets_example_and_reports(project, tmp_path):
    folder = shutil.copytree(project / "examples/tickets", tmp_path / "tickets")
    report = jsonmill.run(folder / "job.toml")
    assert (report["status"], len(report["files"])) == ("ok", 2)
    for expected in (folder / "expected").iterdir():
        assert (folder / "out" / expected.name).read_text() == expected.read_text()


def test_variables_keep_their_types(job_file, tmp_path):
    (tmp_path / "in.jsonl").write_text("1\n20\n")
    job = job_file("[[step]]\nuse = 'run-if'\nwhen = '@.json > $.least && $.on == true'\n[vars]\nleast = 0\non = false")
    assert jsonmill.run(job, vars={"least": 9, "on": True})["steps"][0]["ports"]["then"] == 1


@pytest.mark.parametrize(("steps", "kind"), [("[[step]]\nuse = 'hem'", jsonmill.JobError), ("", jsonmill.RunError)])
def test_exceptions_carry_the_messages_of_the_command_line(cli, job_file, tmp_path, steps, kind):
    (tmp_path / "in.jsonl").write_text("{oops")
    job = job_file(steps)
    with pytest.raises(kind) as raised:
        jsonmill.run(job)
    assert cli("run", job, "--quiet").stderr == f"error: {raised.value}\n"
    assert raised.value.report["status"] == "failed"


def test_any_arrow_stream_goes_in_and_out(job_file):
    job, table = jsonmill.Job(job_file(TAGS)), pa.table({"line": LINES})
    for data in (table, pl.DataFrame({"json": LINES}), duckdb.connect().from_arrow(table)):
        assert [tuple(row.values()) for row in pa.table(job.transform(data)).to_pylist()] == ROWS
    assert pl.DataFrame(job.transform(table.to_reader())).rows() == ROWS
    stream = job.transform(table)
    assert duckdb.sql("SELECT * FROM stream").fetchall() == ROWS
    assert stream.report["rejected"] == 1
    assert pa.table(job.transform(table, "hen.rejected"))["error_code"].to_pylist() == ["invalid_json"]


def test_a_failure_is_never_taken_for_the_end_of_a_stream(job_file):
    stream = jsonmill.Job(job_file("")).transform(pa.table({"json": LINES}))
    with pytest.raises(pa.ArrowException, match="record 2"):
        pa.table(stream)
    with pytest.raises(pa.ArrowException, match="read already"):
        pa.table(stream)


def test_an_open_port_needs_its_columns(job_file):
    job, data = jsonmill.Job(job_file("[[step]]\nuse = 'json-query'\nmode = 'flatten'")), pa.table({"json": LINES[:1]})
    with pytest.raises(jsonmill.JobError, match="`columns`"):
        job.transform(data)
    assert pa.table(job.transform(data, columns=["id"])).to_pylist() == [{"id": "1"}]


def test_an_endless_stream_flows(job_file):
    batch = pa.record_batch({"json": LINES})
    stream = jsonmill.Job(job_file(TAGS)).transform(
        pa.RecordBatchReader.from_batches(batch.schema, itertools.repeat(batch))
    )
    assert pa.RecordBatchReader.from_stream(stream).read_next_batch()["id"][0].as_py() == 1


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(job_file, tmp_path):
    # A process that a shell starts in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.mkfifo(tmp_path / "in.jsonl")
    job, stopped = job_file("[[output]]\npath = 'out.csv'"), threading.Event()

    def feed_then_interrupt():
        with open(tmp_path / "in.jsonl", "w") as pipe:
            print(1, file=pipe, flush=True)
            _thread.interrupt_main()
            stopped.wait(60)

    threading.Thread(target=feed_then_interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        jsonmill.run(job)
    stopped.set()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["in.jsonl", "job.toml"]


def test_the_manual_runs(project, tmp_path, monkeypatch):
    shutil.copytree(project / "examples/tickets", tmp_path / "examples/tickets")
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in (project / "docs/python.md").read_text().split("```python\n")[1:]:
        exec(block.split("```")[0], names)
    assert [file["rows"] for file in names["report"]["files"]] == [3, 3]
    assert names["tags"]["tag"].len() == 2


def test_python_steps_run_in_this_interpreter(python_steps, monkeypatch):
    monkeypatch.setenv("PATH", "")
    stream = jsonmill.Job(python_steps).transform(pa.table({"id": [1, 2]}))
    assert pa.table(stream)["sum"].to_pylist() == [3, 6]


def test_a_step_is_still_a_function():
    @jsonmill.step(adds={"next": "integer"})
    def following(row, *, by=1):
        return {"next": row["id"] + by}

    assert following({"id": 1}, by=2) == {"next": 3}


def test_classes_ports_sources_and_sinks_are_plain_python():
    @jsonmill.step(ports=["small", "large"], in_order=True)
    class Route:
        def __init__(self, *, limit: int):
            self.limit = limit

        def __call__(self, row):
            return jsonmill.To("large" if row["n"] > self.limit else "small", {})

    @jsonmill.source
    def numbers(state):
        state["n"] = 1
        yield {"n": 1}

    @jsonmill.sink(batch_rows=2)
    def refuse(rows):
        yield jsonmill.Reject("no", index=len(rows) - 1)

    state = {}
    assert Route(limit=9)({"n": 10}) == jsonmill.To("large")
    assert list(numbers(state)) == [state]
    assert [reject.index for reject in refuse([{}, {}])] == [1]


CONNECTORS = """
from pathlib import Path

import jsonmill

@jsonmill.source
def numbers(state, *, last: int):
    for n in range(state.get("n", 0) + 1, last + 1):
        state["n"] = n
        yield n

@jsonmill.step(adds={"total": "integer"}, in_order=True, effects=True)
class Total:
    state = 0

    async def __call__(self, row):
        self.state += row["json"]
        return {"total": self.state}

@jsonmill.sink
def log(rows, *, file: Path):
    with file.open("a") as lines:
        lines.writelines(f"{row['total']}\\n" for row in rows)
"""


def test_a_source_a_class_and_a_sink_go_on_from_run_to_run(tmp_path):
    (tmp_path / "plugins.py").write_text(CONNECTORS)
    (tmp_path / "job.toml").write_text(
        "plugins = ['plugins.py']\n[vars]\nlast = 2\n[state]\nname = 's'\npath = 's.state'\n"
        "[[input]]\nuse = 'numbers'\nlast = '${last}'\n[[step]]\nuse = 'total'\n"
        "[[output]]\nuse = 'log'\nfile = 'totals.log'"
    )
    jsonmill.run(tmp_path / "job.toml")
    jsonmill.run(tmp_path / "job.toml", vars={"last": 4})
    assert (tmp_path / "totals.log").read_text().split() == ["1", "3", "6", "10"]
