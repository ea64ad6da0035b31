"""Each optional plugin works at once, from the wheel's command and from its package. It needs tests/servers."""

import json
import os
import shutil
import sys
import threading
import uuid
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import deltalake
import fastavro
import pytest

import jsonmill

OPTIONAL_PLUGINS = ["postgres", "kafka", "http", "s3", "delta", "avro", "json-schema"]
ROWS = [{"id": 1, "name": "ash"}, {"id": 2, "name": "beech"}]
FROM_FILE = "[[input]]\npath = 'in.csv'\ntypes = { id = 'integer' }\n"
TO_FILE = "[[output]]\npath = 'out.jsonl'\n"
DOCUMENTS_TO_FILE = TO_FILE + "value = 'json'\n"


@pytest.fixture(autouse=True)
def _empty_machine(tmp_path, monkeypatch):
    """No plugin is installed, and no program is on the PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("NO_PROXY", "*")
    for name in ("JSONMILL_PLUGIN_PATH", "JSONMILL_PYTHON", "JSONMILL_S3_INSTANCE_CREDENTIALS"):
        monkeypatch.delenv(name, raising=False)
    Path("in.csv").write_text("id,name\n1,ash\n2,beech\n")


@pytest.fixture(params=["command", "package"])
def run(request, cli):
    def run_job(text):
        Path("job.toml").write_text(text)
        if request.param == "package":
            jsonmill.run("job.toml")
        else:
            outcome = cli("run", "job.toml")
            assert outcome.returncode == 0, outcome.stderr

    return run_job


@pytest.fixture
def unused_name():
    """For a table, topic or object on the servers."""
    assert "JSONMILL_SERVERS" in os.environ, "start tests/servers, and `source` its env file"
    return f"wheel_{uuid.uuid4().hex}"


def written_rows():
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    return sorted(rows, key=lambda row: row["id"])


def test_postgres(run, unused_name):
    server = "use = 'postgres'\nurl = '${env:POSTGRES_URL}'\n"
    run(f"{FROM_FILE}[[output]]\n{server}table = '{unused_name}'")
    run(f"[[input]]\n{server}query = 'SELECT id, name FROM {unused_name}'\n{TO_FILE}")
    assert written_rows() == ROWS


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_kafka(run, unused_name, codec):
    server = "use = 'kafka'\nbrokers = '${env:BROKERS}'\n"
    run(f"{FROM_FILE}[[output]]\n{server}topic = '{unused_name}'\nconfig = {{ 'compression.codec' = '{codec}' }}")
    run(f"[[input]]\n{server}topics = '{unused_name}'\nuntil = 'end'\n{DOCUMENTS_TO_FILE}")
    assert written_rows() == ROWS


def test_s3(run, unused_name):
    path = f"path = 's3://examples/{unused_name}.jsonl'\n"
    run(f"{FROM_FILE}[[output]]\n{path}")
    run(f"[[input]]\n{path}{DOCUMENTS_TO_FILE}")
    assert written_rows() == ROWS


def test_http(run, tmp_path):
    Path("trees.json").write_text(json.dumps({"data": ROWS}))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/trees.json"
        run(f"[[input]]\nuse = 'http'\nurl = '{url}'\nitems = '$.data'\n{DOCUMENTS_TO_FILE}")
        server.shutdown()
    assert written_rows() == ROWS


def test_delta(run):
    run(f"{FROM_FILE}[[output]]\nuse = 'delta'\npath = 'lake/trees'")
    assert deltalake.DeltaTable("lake/trees").to_pyarrow_table().sort_by("id").to_pylist() == ROWS


def test_avro(run):
    fields = [{"name": "id", "type": "long"}, {"name": "name", "type": "string"}]
    with open("in.avro", "wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Tree", "fields": fields}, ROWS)
    run(f"[[input]]\npath = 'in.avro'\n{DOCUMENTS_TO_FILE}")
    assert written_rows() == ROWS


def test_json_schema(run):
    Path("in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in [*ROWS, {"id": 3}]))
    Path("tree.json").write_text('{"required": ["name"]}')
    step = "[[step]]\nuse = 'json-schema'\nschema = 'tree.json'\n"
    run(f"rejects.path = 'rejects.jsonl'\n[[input]]\npath = 'in.jsonl'\n{step}{DOCUMENTS_TO_FILE}")
    assert written_rows() == ROWS


def test_a_python_step_runs_in_the_environment_of_the_wheel(run):
    Path("steps.py").write_text(
        "import jsonmill, sys\n@jsonmill.step(adds={'prefix': 'string'})\ndef place(row): return {'prefix': sys.prefix}"
    )
    run(f"plugins = ['steps.py']\n{FROM_FILE}[[step]]\nuse = 'place'\n{TO_FILE}")
    assert Path(written_rows()[0]["prefix"]).samefile(sys.prefix)


def test_the_examples_give_what_they_expect(cli, project):
    shutil.copytree(project / "examples", "examples", ignore=shutil.ignore_patterns("plugin-*", "out"))
    outcome = cli("test", "examples")
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_there_is_nothing_to_install(cli):
    outcome = cli("plugin", "install", *OPTIONAL_PLUGINS)
    assert outcome.returncode == 0, outcome.stderr
    assert (outcome.stdout + outcome.stderr).count("is built into this jsonmill") == len(OPTIONAL_PLUGINS)
    assert not Path("data").exists()


def test_the_flag_that_leaves_a_plugin_out_is_named(cli):
    Path("job.toml").write_text("[[input]]\nuse = 'postgres'")
    assert "is built in, but --no-builtin-plugins" in cli("check", "job.toml", "--no-builtin-plugins").stderr
