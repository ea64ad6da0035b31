"""The Python API of each release, from the lists in tests/released."""

import inspect
import pkgutil

import jsonmill


def test_every_signature_still_takes_its_calls(project):
    lines = [line for file in project.glob("tests/released/*/python.txt") for line in file.read_text().splitlines()]
    assert lines
    for line in lines:
        name, _, listed = line.partition(" ")
        found = pkgutil.resolve_name(name)
        if not listed:
            continue
        today = inspect.signature(found).parameters.values()
        shown = [
            f"{'*' * (one.kind == one.KEYWORD_ONLY)}{one.name}{'' if one.default is one.empty else f'={one.default!r}'}"
            for one in today
        ]
        old = listed.split()
        # A parameter that was required may have gained a default.
        shown = [one.partition("=")[0] if one.partition("=")[0] in old else one for one in shown]
        positional = [one for one in old if not one.startswith("*")]
        assert shown[: len(positional)] == positional, name
        assert set(old) <= set(shown), name
        assert all("=" in one for one in shown if one not in old), name


def test_the_errors_keep_their_base():
    assert issubclass(jsonmill.JobError, jsonmill.Error)
    assert issubclass(jsonmill.RunError, jsonmill.Error)
