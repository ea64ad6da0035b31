from typing import Any


class Error(Exception):
    """Carries the message that the command line would print."""

    report: dict[str, Any] | None = None
    """The report of the failed run, as `--report` writes it."""


class JobError(Error):
    """The job, its .hen file or a plugin library is wrong. No row has flowed."""


class RunError(Error):
    """The run failed. Earlier outputs are as they were."""
