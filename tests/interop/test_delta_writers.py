"""Our Delta tables are shared with deltalake, as with any other writer."""

import itertools
import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError
from deltalake.transaction import AddAction
from lakes import by_deltalake, contents, data_files, jsonmill, load, read_by_all, try_load

TYPES = {"id": "integer", "n": "integer"}
APPEND = 'if_exists = "append"'
MERGE = 'if_exists = "merge"\nkey = ["id"]'


def rows(ids, n: int) -> list[dict]:
    return [{"id": number, "n": n} for number in ids]


def append(table: Path, added: list[dict], **options) -> None:
    write_deltalake(table, pa.Table.from_pylist(added), mode="append", **options)


def compact_and_vacuum(table: Path, full: bool = True) -> None:
    """A full vacuum also takes the files that no version has had yet."""
    DeltaTable(table).optimize.compact()
    DeltaTable(table).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=full)


def test_we_go_on_after_the_other_writer(tmp_path):
    table = tmp_path / "lake/t"
    load(tmp_path, rows(range(4), 0), TYPES, MERGE)
    append(table, rows([10, 11], 5))
    DeltaTable(table).delete("id = 0")
    compact_and_vacuum(table)
    DeltaTable(table).alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
    DeltaTable(table).create_checkpoint()
    DeltaTable(table).cleanup_metadata()
    assert not (table / f"_delta_log/{0:020}.json").exists()
    load(tmp_path, rows([1, 10, 20], 1), TYPES, MERGE)
    assert read_by_all(table) == rows([1], 1) + rows([2, 3], 0) + rows([10], 1) + rows([11], 5) + rows([20], 1)


def test_its_columns_and_partitions_stay(tmp_path):
    table = tmp_path / "lake/t"
    theirs = {"id": pa.array([1, 2, 3], pa.int32()), "n": pa.array([0, 0, 0], pa.int16())}
    theirs |= {"shop": ["a b", "a b", "c"], "ratio": [0.5, float("nan"), 1.0]}
    write_deltalake(table, pa.table(theirs), partition_by=["shop"])
    load(tmp_path, rows([1], 7) + rows([4], 2**15), TYPES, MERGE + '\n[rejects]\npath = "rejects.jsonl"')
    assert "has the type short, which can't hold `32768`" in (tmp_path / "rejects.jsonl").read_text()
    found = by_deltalake(table)
    assert [(row["n"], row["shop"], str(row["ratio"])) for row in found] == [
        (7, "a b", "0.5"),
        (0, "a b", "nan"),
        (0, "c", "1.0"),
    ]
    last_entry = (table / f"_delta_log/{1:020}.json").read_text().splitlines()
    added = [json.loads(action["add"]["stats"]) for action in map(json.loads, last_entry) if "add" in action]
    assert {file["minValues"]["id"]: file["maxValues"].get("ratio") for file in added} == {1: 0.5, 2: None}


def test_a_file_as_spark_writes_it_is_rewritten_whole(tmp_path):
    table = tmp_path / "lake/t"
    end = datetime(9999, 12, 31, tzinfo=timezone.utc)
    stored = [{"id": number, "n": 0, "until": end} for number in [1, 2]]
    append(table, stored)
    (file,) = table.glob("*.parquet")
    pq.write_table(pa.Table.from_pylist(stored), file, use_deprecated_int96_timestamps=True, store_schema=False)
    entry = table / f"_delta_log/{0:020}.json"
    actions = [json.loads(line) for line in entry.read_text().splitlines()]
    for action in actions:
        if "add" in action:
            action["add"] |= {"size": file.stat().st_size, "stats": None}
    entry.write_text("".join(json.dumps(action) + "\n" for action in actions))
    load(tmp_path, rows([1], 1), TYPES, MERGE)
    assert by_deltalake(table) == [stored[0] | {"n": 1}, stored[1]]


def test_not_null_and_append_only_are_honoured(tmp_path):
    table = tmp_path / "lake/t"
    schema = pa.schema([("id", pa.int64()), pa.field("n", pa.int64(), nullable=False)])
    write_deltalake(table, pa.Table.from_pylist(rows([1], 0), schema), configuration={"delta.appendOnly": "true"})
    before = contents(tmp_path / "lake")
    assert "`n` is NOT NULL" in try_load(tmp_path, [{"id": 2, "n": None}], TYPES, APPEND).stderr
    assert "NOT NULL" in try_load(tmp_path, [{"id": 2}], {"id": "integer"}, APPEND).stderr
    assert "delta.appendOnly" in try_load(tmp_path, rows([1], 1), TYPES, MERGE).stderr
    assert contents(tmp_path / "lake") == before
    load(tmp_path, rows([2], 1), TYPES, MERGE)
    assert by_deltalake(table) == rows([1], 0) + rows([2], 1)


def with_property(name: str, value: str = "true"):
    return lambda table: append(table, rows([1], 0), configuration={name: value})


def with_constraint(table: Path) -> None:
    append(table, rows([1], 0))
    DeltaTable(table).alter.add_constraint({"small": "n < 5"})


def with_invariant(table: Path) -> None:
    invariant = {"delta.invariants": json.dumps({"expression": {"expression": "n < 5"}})}
    DeltaTable.create(table, pa.schema([("id", pa.int64()), pa.field("n", pa.int64(), metadata=invariant)]))


def with_file(name: str):
    def make(table: Path) -> None:
        (table / name).parent.mkdir(parents=True)
        (table / name).write_text("not ours")

    return make


REFUSED = {
    "changeDataFeed": with_property("delta.enableChangeDataFeed"),
    "deletionVectors": with_property("delta.enableDeletionVectors"),
    "columnMapping": with_property("delta.columnMapping.mode", "name"),
    "checkConstraints": with_constraint,
    "invariants (on `n`)": with_invariant,
    "timestampNtz": lambda table: append(table, [{"id": 1, "n": 0, "at": datetime(2026, 1, 1)}]),
    "no Delta table: it holds day=1/part-0.parquet": with_file("day=1/part-0.parquet"),
    "0.json is damaged": with_file(f"_delta_log/{0:020}.json"),
    "name the folder that holds the tables": lambda table: append(table.parent, rows([1], 0)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_we_cannot_honour_is_refused_by_name_and_untouched(tmp_path, cause):
    REFUSED[cause](tmp_path / "lake/t")
    before = contents(tmp_path / "lake")
    done = try_load(tmp_path, rows([1], 1), TYPES, 'if_exists = "replace"')
    assert done.returncode != 0
    assert cause in done.stderr
    assert contents(tmp_path / "lake") == before


def test_a_killed_commit_is_finished_on_top_of_what_has_happened_since(tmp_path):
    """The run is killed at each step in turn. Its rows must come once if its state has moved, and else not at all."""
    (tmp_path / "start").mkdir()
    load(tmp_path / "start", rows(range(3), 0), TYPES, MERGE)
    outcomes = set()
    for step in itertools.count(1):
        folder = shutil.copytree(tmp_path / "start", tmp_path / str(step))
        table = folder / "lake/t"
        if try_load(folder, rows([1, 3], 1), TYPES, MERGE, crash_at=step).returncode == 0:
            break
        is_recorded = len(list(folder.glob("lake/_jsonmill/commits/*.json"))) == 2
        is_shown = DeltaTable(table).version() == 1
        outcomes.add((is_recorded, is_shown))

        append(table, [{"id": 10, "n": 5, "note": "theirs"}], schema_mode="merge")
        DeltaTable(table).delete("id = 0")
        compact_and_vacuum(table)
        load(folder, rows([20], 2), TYPES, MERGE)
        ours = rows([1], 1) + rows([2], 0) + rows([3], 1) if is_recorded else rows([1, 2], 0)
        wanted = [row | {"note": None} for row in ours + rows([10], 5) + rows([20], 2)]
        wanted[-2]["note"] = "theirs"
        assert by_deltalake(table) == wanted, step
        assert not list(folder.glob("lake/_jsonmill/changes/*.arrows"))
    assert outcomes == {(False, False), (True, False), (True, True)}


def test_no_commit_is_lost_while_both_write(tmp_path):
    table = tmp_path / "lake/t"
    load(tmp_path, rows(range(10), 0), TYPES, MERGE)
    records = [{"id": number % 15, "n": number} for number in range(100)]
    theirs = []
    with ThreadPoolExecutor() as pool:
        ours = pool.submit(load, tmp_path, records, TYPES, MERGE + "\n[commit]\nrows = 5", "--batch-rows=5")
        while not ours.done():
            last_commit = max(tmp_path.glob("lake/_jsonmill/commits/*.json"))
            try:
                append(table, rows([1000 + len(theirs)], -1))
                theirs += rows([1000 + len(theirs)], -1)
                if len(theirs) % 3 == 0:
                    compact_and_vacuum(table, full=False)
            except CommitFailedError:
                # deltalake gives up where we have rewritten the files that it was compacting.
                pass
            # A writer that never pauses would always come before an unoptimised build.
            while not ours.done() and max(tmp_path.glob("lake/_jsonmill/commits/*.json")) == last_commit:
                time.sleep(0.005)
        ours.result()
    assert by_deltalake(table) == sorted(records[-15:], key=lambda row: row["id"]) + theirs
    writers = [commit["engineInfo"].startswith("jsonmill") for commit in DeltaTable(table).history()]
    assert len(list(itertools.groupby(writers))) > 4


def test_a_year_of_commits_leaves_little_behind(tmp_path):
    """Small files are joined, expired entries cleared away, and the lake's own old commits too."""
    table = tmp_path / "lake/t"
    properties = {"delta.checkpointInterval": "3", "delta.logRetentionDuration": "interval 0 seconds"}
    first = DeltaTable.create(table, pa.Table.from_pylist(rows([0], 0)).schema, configuration=properties)
    added = []
    for number in range(300):
        file = table / f"{number}.parquet"
        pq.write_table(pa.Table.from_pylist(rows([number], 0)), file)
        added.append(AddAction(file.name, file.stat().st_size, {}, number, True, '{"numRecords":1}'))
    first.create_write_transaction(added, "append", first.schema())
    assert len(data_files(table)) == 300
    load(tmp_path, rows(range(300, 312), 0), TYPES, APPEND + "\n[commit]\nrows = 1", "--batch-rows=1")
    assert read_by_all(table) == rows(range(312), 0)
    assert len(data_files(table)) <= 12
    assert len(list(table.glob("_delta_log/*.json"))) <= 3
    assert len(list(tmp_path.glob("lake/_jsonmill/*/*"))) == 8


def test_its_table_is_replaced_only_when_asked(tmp_path):
    append(tmp_path / "lake/t", rows([1], 0))
    assert "the rows that another program has written" in try_load(tmp_path, rows([2], 0), TYPES).stderr
    assert by_deltalake(tmp_path / "lake/t") == rows([1], 0)
    load(tmp_path, rows([2], 0), TYPES, 'if_exists = "replace"')
    assert by_deltalake(tmp_path / "lake/t") == rows([2], 0)


@pytest.mark.parametrize("part, cause", [("t", "lacks rows that"), ("_jsonmill", "could be loaded twice")])
def test_a_part_from_an_older_backup_stops_the_load(tmp_path, part, cause):
    load(tmp_path, rows([1], 0), TYPES, APPEND)
    shutil.copytree(tmp_path / "lake", tmp_path / "backup")
    load(tmp_path, rows([2], 0), TYPES, APPEND)
    shutil.rmtree(tmp_path / "lake" / part)
    shutil.copytree(tmp_path / "backup" / part, tmp_path / "lake" / part)
    before = contents(tmp_path / "lake")
    assert cause in try_load(tmp_path, rows([3], 0), TYPES, APPEND).stderr
    assert contents(tmp_path / "lake") == before

    assert jsonmill(tmp_path, "tables", "drop", "lake", "t").returncode == 0
    load(tmp_path, rows([3], 0), TYPES, APPEND, "--deny-warnings")
    assert by_deltalake(tmp_path / "lake/t") == rows([3], 0)


def test_a_table_that_was_removed_by_hand_gets_one_warning(tmp_path):
    load(tmp_path, rows([1], 0), TYPES, APPEND)
    shutil.rmtree(tmp_path / "lake/t")
    assert "`t` has been removed" in try_load(tmp_path, rows([2], 0), TYPES, APPEND).stderr
    load(tmp_path, rows([3], 0), TYPES, APPEND, "--deny-warnings")
    assert by_deltalake(tmp_path / "lake/t") == rows([2, 3], 0)


def test_a_drop_leaves_the_files_of_others(tmp_path):
    load(tmp_path, rows([1], 0), TYPES, MERGE + '\npartition_by = ["n"]')
    with_file("notes.txt")(tmp_path / "lake/t/n=0/docs")
    append(tmp_path / "lake/t/archive", rows([5], 5))
    theirs = contents(tmp_path / "lake/t/n=0/docs") | contents(tmp_path / "lake/t/archive")
    assert jsonmill(tmp_path, "tables", "drop", "lake", "t").returncode == 0
    assert contents(tmp_path / "lake/t") == theirs


def test_a_dropped_table_is_gone(tmp_path):
    load(tmp_path, rows([1], 0), TYPES, MERGE)
    assert jsonmill(tmp_path, "tables", "drop", "lake", "t").returncode == 0
    assert not contents(tmp_path / "lake/t")
    load(tmp_path, rows([2], 0), TYPES, MERGE)
    assert by_deltalake(tmp_path / "lake/t") == rows([2], 0)
