"""Runs an input through the binary, and gives its rows with every digit."""

import json
import subprocess
from decimal import Decimal
from pathlib import Path

from built import BINARY, library


def read_rows(folder: Path, input_options: dict, *plugins: str) -> list:
    options = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in input_options.items())
    (folder / "job.toml").write_text(f"[[input]]\n{options}[[output]]\npath = '-'\n")
    flags = [f"--plugin={library(name)}" for name in plugins]
    done = subprocess.run([BINARY, "run", "job.toml", *flags], cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    return [json.loads(line, parse_float=Decimal) for line in done.stdout.splitlines()]
