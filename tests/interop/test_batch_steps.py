"""Steps in Python that take pyarrow batches."""

import json
import os
import subprocess
import sys

import pytest
from built import BINARY

COLUMNS = {
    "string": ['"é\\"\\n"', '""'],
    "integer": ["-9223372036854775808", "7"],
    "number": ["1e-300", "0.1"],
    "bignumber": ["123456789012345678901234567890123456789012.50", "1e400"],
    "decimal(38,2)": ["123456789012345678901234567890123456.70", "0.01"],
    "boolean": ["true", "false"],
    "date": ['"0001-01-01"', '"9999-12-31"'],
    "timestamp": ['"0001-01-01T00:00:00Z"', '"2026-01-31T10:00:00.000001Z"'],
    "json": ['{"a":[1.10,null]}', '"12"'],
}


def run(folder, adds, body, *flags):
    """On a column of each type, named after it."""
    rows = [*zip(*COLUMNS.values(), strict=True), ["null"] * len(COLUMNS)]
    (folder / "in.jsonl").write_text("".join(f"[{','.join(row)}]\n" for row in rows))
    fields = ", ".join(f"'{name}' = {{ path = '$[{at}]', type = '{name}' }}" for at, name in enumerate(COLUMNS))
    (folder / "job.toml").write_text(
        f"plugins = ['steps.py']\n[rejects]\n[[input]]\npath = 'in.jsonl'\n"
        f"[[step]]\nuse = 'hen'\ntables.t = {{ each = '$', fields = {{ {fields} }} }}\n[[step]]\nuse = 'mine'\n"
        "[[output]]\npath = '-'\n[[output]]\nfrom = 'hen'\npath = 'before.jsonl'"
    )
    (folder / "steps.py").write_text(
        "import jsonmill, pyarrow.compute as pc\n"
        f"@jsonmill.step(adds={adds}, batch=True)\ndef mine(batch): return {body}"
    )
    environment = os.environ | {"JSONMILL_PYTHON": sys.executable}
    return subprocess.run(
        [BINARY, "run", "job.toml", *flags], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )


@pytest.mark.parametrize("flags", [[], ["--threads", "2", "--batch-rows", "1"]])
def test_every_type_makes_the_round_trip(tmp_path, flags):
    done = run(tmp_path, {name: name for name in COLUMNS}, "batch", *flags)
    assert done.stdout.count("\n") == 3, done.stderr
    assert done.stdout == (tmp_path / "before.jsonl").read_text()


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("pc.utf8_length(batch['string'])", [3, 0, None]),
        ("batch.append_column('x', batch['integer'].is_null().cast('int8'))", [0, 0, 1]),
        ("{'x': [1, 2.5, 3]}", [1, 3]),
        ("{'x': [1, float('nan'), None]}", [1, None]),
    ],
)
def test_values_are_converted_or_reject_their_row(tmp_path, body, wanted):
    done = run(tmp_path, {"x": "integer"}, body)
    assert [json.loads(line)["x"] for line in done.stdout.splitlines()] == wanted, done.stderr


@pytest.mark.parametrize(
    ("body", "said"),
    [("{'x': [1]}", "1 values of `x` for 3 rows"), ("{}", "no column `x`"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_mistake_fails_the_job(tmp_path, body, said):
    done = run(tmp_path, {"x": "integer"}, body)
    assert done.returncode == 1
    assert said in done.stderr
    assert not (tmp_path / "before.jsonl").exists()
