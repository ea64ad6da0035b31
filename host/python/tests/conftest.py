import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def project():
    return PROJECT


@pytest.fixture(scope="session")
def cli():
    binary = os.environ.get("JSONMILL_BINARY", Path(sysconfig.get_path("scripts")) / "jsonmill")
    return lambda *arguments: subprocess.run(
        [binary, *map(str, arguments)], capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="session")
def sessionize():
    target = PROJECT / "target/tmp/plugins"
    subprocess.run(
        ["cargo", "build", "--quiet", "--target-dir", target], cwd=PROJECT / "examples/plugin-sessionize", check=True
    )
    return target / "debug" / ("libsessionize.dylib" if sys.platform == "darwin" else "libsessionize.so")


@pytest.fixture
def job_file(tmp_path):
    def write(steps, path="in.jsonl"):
        (tmp_path / "job.toml").write_text(f"[[input]]\npath = '{path}'\n{steps}")
        return tmp_path / "job.toml"

    return write


@pytest.fixture
def python_steps(tmp_path):
    (tmp_path / "steps.py").write_text(
        "import jsonmill, pyarrow.compute as pc\n"
        "@jsonmill.step(adds={'twice': 'integer'})\n"
        "def double(row): return {'twice': 2 * row['id']}\n"
        "@jsonmill.step(adds={'sum': 'integer'}, batch=True)\n"
        "def add_up(batch): return pc.add(batch['id'], batch['twice'])\n"
    )
    (tmp_path / "steps.toml").write_text(
        "plugins = ['steps.py']\n[[input]]\npath = 'in.parquet'\n[[step]]\nuse = 'double'\n[[step]]\nuse = 'add-up'"
    )
    return tmp_path / "steps.toml"
