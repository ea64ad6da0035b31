"""Seeded random window functions, and the operators on JSON, give what DuckDB gives."""

import csv
import hashlib
import hmac
import json
import random
import subprocess

import duckdb
import pytest
from built import BINARY
from test_expressions import AGGREGATES, COLUMNS, WORDS, Generator, compare

# Each `[..]` is a call, which DuckDB gets with its `over (..)`.
MIXED = [
    "{integer} - [lag({integer})]",
    "[lead({bignumber}, 2)] * [sum({integer})]",
    "coalesce([lag({string})], [lead({string})], {string})",
    "if([row_number()] % 2 = 0, {integer}, [count(*)])",
    "case when {boolean} then [max({date})] else {date} end",
]


def random_forms(rng):
    forms = ["[row_number()]", "[rank()]", "[dense_rank()]", *MIXED]
    for function in ["lag", "lead"] * 6:
        kind = rng.choice(list(COLUMNS))
        # DuckDB rounds the default to the value's places, and we round nothing.
        value = "{bignumber}::decimal(18, 6)" if kind == "bignumber" else f"{{{kind}}}"
        distance = rng.choice([0, 1, 2, 7, 50, 1000])
        operands = rng.choice([value, f"{value}, {distance}", f"{value}, {distance}, {value}"])
        forms.append(f"[{function}({operands})]")
    for form in AGGREGATES:
        # Over a window, DuckDB takes no filter on these two.
        is_filtered = rng.random() < 0.5 and not form.startswith(("first", "last"))
        forms.append(f"[{form} filter (where {{boolean}})]" if is_filtered else f"[{form}]")
    return forms


def spell(form, values, over):
    """Fills the form with the values in turn, and writes `over(call)` after each call."""
    text = ""
    for piece in form.split("]"):
        before, _, call = piece.partition("[")
        text += before + (call + over(call) if call else "")
    return text.format_map(Filler(values))


class Filler:
    def __init__(self, values):
        self.values = iter(values)

    def __getitem__(self, _kind):
        return next(self.values)


@pytest.mark.parametrize("seed", range(18))
def test_window_functions_agree_with_duckdb(tmp_path, seed):
    rng = random.Random(seed)
    keys = rng.sample(["i", "p", "f", "s", "b", "d"], 4)
    group_by = keys[: seed % 3]
    descending = {key: rng.random() < 0.5 for key in keys[2 : 2 + seed // 3 % 3]}

    order = [f"{key} {'desc' if is_descending else 'asc'} nulls last" for key, is_descending in descending.items()]
    partition = f"partition by {', '.join(group_by)}" if group_by else ""
    with_ties = f"{partition} order by {', '.join(order)}" if order else partition
    in_turn = f"{partition} order by {', '.join([*order, 'rowid'])}"
    frame = f"rows between unbounded preceding and {'current row' if order else 'unbounded following'}"

    def over(call):
        return f" over ({with_ties})" if "rank" in call else f" over ({in_turn} {frame})"

    ours = []
    theirs = []
    for form in random_forms(rng):
        kinds = [piece.split("}")[0] for piece in form.split("{")[1:]]
        values = [Generator(rng, 1)[kind] for kind in kinds]
        ours.append(spell(form, values, lambda _: ""))
        theirs.append(spell(form, values, over))

    columns = ", ".join(f"c{at} = {json.dumps(text)}" for at, text in enumerate(ours))
    order_by = ", ".join(f"{{ column = '{key}', descending = {json.dumps(down)} }}" for key, down in descending.items())
    limits = "\n[limits]\nmemory_bytes = 2000" * (seed % 2)
    step = f"use = 'window'\ngroup_by = {group_by}\norder_by = [{order_by}]\ncolumns = {{ {columns} }}{limits}"
    query = f"SELECT *, {', '.join(theirs)} FROM t ORDER BY {', '.join([*group_by, *order, 'rowid'])}"
    inputs = [name for _, names in COLUMNS.values() for name in names]
    compare(tmp_path, rng, step, query, inputs + ours)


NAMES = ["a", "b", "0", "a.b", "é"]
KEYS = [*(f"'{name}'" for name in NAMES), "0", "1", "(-1)", "'$.a'", "'$.a.b'", "'$[1]'", "'$'", "'/a/0'", "'/0'"]


def random_document(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([None, True, False, 7, -2.5, 'say "é"\n', *WORDS[:3]])
    if rng.random() < 0.3:
        return [random_document(rng, depth - 1) for _ in range(rng.randrange(4))]
    return {name: random_document(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(6))}


def select(folder, header, rows, types, expressions):
    with open(folder / "in.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rows])
    items = ", ".join(f"{{ as = 'c{at}', expr = {json.dumps(text)} }}" for at, text in enumerate(expressions))
    job = f"[[input]]\npath = 'in.csv'\ntypes = {{ {types} }}\n[[step]]\nuse = 'select'\ncolumns = [{items}]"
    (folder / "job.toml").write_text(job, encoding="utf-8")
    lines = subprocess.check_output([BINARY, "run", folder / "job.toml"]).splitlines()
    return [list(json.loads(line).values()) for line in lines]


@pytest.mark.parametrize("seed", range(6))
def test_arrows_agree_with_duckdb(tmp_path, seed):
    rng = random.Random(seed)
    rows = []
    for _ in range(150):
        document = {name: random_document(rng, 3) for name in NAMES}
        rows.append([json.dumps(document, ensure_ascii=False), rng.choice([*NAMES, "$.a", "/b"]), rng.randint(-2, 2)])
    # With only keys that are written out, `select` goes a column at a time.
    keys = KEYS + ["k", "n"] * 3 * (seed % 2)
    expressions = []
    for _ in range(60):
        base = "j" + "".join(f"->{rng.choice(keys)}" for _ in range(rng.randrange(3)))
        form = rng.choice(["({}->{})", "({}->>{})", "({}->{}) is null", "({}->>{}) || '!'"])
        expressions.append(form.format(f"({base})", rng.choice(keys)))
    ours = select(tmp_path, ["j", "k", "n"], rows, "j = 'json', k = 'string', n = 'integer'", expressions)

    database = duckdb.connect(config={"threads": 1})
    database.execute("CREATE TABLE t (j JSON, k VARCHAR, n BIGINT)")
    database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    result = database.sql(f"SELECT {', '.join(expressions)} FROM t")
    for row, our_row, their_row in zip(rows, ours, result.fetchall(), strict=True):
        for expression, kind, mine, other in zip(expressions, result.types, our_row, their_row, strict=True):
            wanted = json.loads(other) if str(kind) == "JSON" and other is not None else other
            assert mine == wanted, (expression, row)


def test_hmac_agrees_with_python_for_keys_shorter_and_longer_than_a_block(tmp_path):
    rng = random.Random(1)
    rows = [["k" * length + rng.choice(WORDS), rng.choice(WORDS) * length] for length in range(1, 140)]
    ours = select(tmp_path, ["k", "t"], rows, "k = 'string', t = 'string'", ["hmac_sha256(k, t)"])
    assert ours == [[hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()] for key, text in rows]
