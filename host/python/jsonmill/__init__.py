"""Run jsonmill jobs from Python, on their own files or on any Arrow stream."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from . import _native
from ._api import Column, Example, Reject, Retry, Row, State, To, sink, source, step
from ._errors import Error, JobError, RunError

__all__ = [
    "ArrowStream",
    "Column",
    "Error",
    "Example",
    "Job",
    "JobError",
    "Reject",
    "Retry",
    "Row",
    "RunError",
    "State",
    "Stream",
    "To",
    "run",
    "sink",
    "source",
    "step",
]

StrPath = str | os.PathLike[str]


class ArrowStream(Protocol):
    """A pyarrow Table or reader, a Polars DataFrame, a DuckDB relation, or the like."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


@dataclass(frozen=True)
class _Spec:
    """All that it takes to load a job, here or on an executor. `spec.rs` reads it."""

    name: str
    text: str
    folder: str
    variables: list[tuple[str, str]]
    plugins: list[str]
    threads: int | None
    shipped: list[tuple[str, str]] | None = None
    environment: list[tuple[str, str]] | None = None
    started: int | None = None


def _paths(paths: StrPath | Iterable[StrPath]) -> list[str]:
    return [os.fspath(paths)] if isinstance(paths, (str, os.PathLike)) else [os.fspath(path) for path in paths]


def _names(columns: Iterable[str] | None) -> list[str] | None:
    return None if columns is None else _paths(columns)


def _as_text(value: object) -> str:
    return json.dumps(value) if isinstance(value, (bool, list, tuple, dict)) else str(value)


class Stream:
    """The rows of one port, as an Arrow stream. The job runs while they are read, and they can be read once."""

    def __init__(self, native: _native.Stream) -> None:
        self._native = native

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._native.__arrow_c_stream__(requested_schema)

    def __arrow_c_schema__(self) -> object:
        return self._native.__arrow_c_schema__()

    @property
    def report(self) -> dict[str, Any] | None:
        """The run's report, once the stream has been read to its end."""
        text = self._native.report_json()
        return None if text is None else dict(json.loads(text))


class Job:
    """A job file. `vars`, `plugins` and `threads` are the command line's --var, --plugin and --threads."""

    def __init__(
        self,
        path: StrPath,
        vars: Mapping[str, object] | None = None,
        *,
        plugins: StrPath | Iterable[StrPath] = (),
        threads: int | None = None,
    ) -> None:
        try:
            text = Path(path).read_text(encoding="utf-8")
        except (OSError, UnicodeDecodeError) as error:
            raise JobError(f"can't read the job {os.fspath(path)}: {error}") from None
        self._spec = _Spec(
            name=os.fspath(path),
            text=text,
            folder=str(Path(path).absolute().parent),
            variables=[(name, _as_text(value)) for name, value in (vars or {}).items()],
            plugins=[os.path.abspath(plugin) for plugin in _paths(plugins)],
            threads=threads,
        )

    def run(self, files: StrPath | Iterable[StrPath] = (), *, deny_warnings: bool = False) -> dict[str, Any]:
        """Runs the job and gives its report. `files` replace the first input's path."""
        text, error = _native.run_job(self._spec, _paths(files), deny_warnings)
        report: dict[str, Any] = json.loads(text)
        if error is not None:
            error.report = report
            raise error
        return report

    def transform(self, data: ArrowStream, port: str | None = None, *, columns: Iterable[str] | None = None) -> Stream:
        """Takes `data` in place of the first input, and gives one port in place of the outputs.

        `port` is written as an output's `from`; by default it is the last step's first port.
        `columns` picks and orders, and is needed where the data decides the port's columns.
        """
        return Stream(_native.transform(self._spec, data, port, _names(columns)))


def run(
    path: StrPath,
    vars: Mapping[str, object] | None = None,
    *,
    files: StrPath | Iterable[StrPath] = (),
    plugins: StrPath | Iterable[StrPath] = (),
    threads: int | None = None,
    deny_warnings: bool = False,
) -> dict[str, Any]:
    """Runs a job file as `jsonmill run` does, and gives its report."""
    return Job(path, vars, plugins=plugins, threads=threads).run(files, deny_warnings=deny_warnings)
