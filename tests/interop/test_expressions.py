"""Seeded random expressions and aggregates give what DuckDB gives.

The stated differences are kept out: no divisor is zero, text never stands for a number, and no cast rounds.
"""

import csv
import datetime as dt
import json
import math
import random
import subprocess
from decimal import Decimal, localcontext

import duckdb
import pytest
from built import BINARY

COLUMNS = {
    "integer": ("BIGINT", ["i", "j"]),
    "bignumber": ("DECIMAL(6,2)", ["p", "q"]),
    "number": ("DOUBLE", ["f"]),
    "string": ("VARCHAR", ["s", "t"]),
    "boolean": ("BOOLEAN", ["b"]),
    "date": ("DATE", ["d"]),
    "timestamp": ("TIMESTAMP", ["w"]),
}
KINDS = {name: kind for kind, (_, names) in COLUMNS.items() for name in names}
WORDS = ["", "a", "ab", " Ab ", "a,b,,c", "Zoë", "東京", "😀x", "50%", "a_b", "ÅSA", "aaa", "B"]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second"]
PARTS = [*UNITS, "dow", "isodow", "doy", "isoyear"]
SAME_TYPE = [
    "coalesce({@}, {@})",
    "nullif({@}, {@})",
    "greatest({@}, {@})",
    "least({@}, {@}, {@})",
    "if({boolean}, {@}, {@})",
    "case when {boolean} then {@} when {boolean} then {@} end",
    "case {integer} when 1 then {@} else {@} end",
]
COMPARED = [
    *(f"({{@}} {operator} {{@}})" for operator in ["=", "<>", "<", "<=", ">", ">=", "is distinct from"]),
    "({@} is not null)",
    "({@} between {@} and {@})",
    "({@} not in ({@}, {@}))",
]
FORMS = {
    "integer": [
        *(f"({{integer}} {operator} {{integer}})" for operator in "+-*"),
        "({integer} % nullif({integer}, 0))",
        "({integer} // nullif({integer}, 0))",
        "{integer} - {small} * {integer}",
        "(- {integer})",
        "abs({integer})",
        "sign({bignumber})::bigint",
        "round({integer}, -1)",
        "length({string})",
        "strpos({string}, {string})",
        "extract({part} from {timestamp})",
        "year({date})",
        "date_diff('{unit}', {timestamp}, {timestamp})",
        "({date} - {date})",
        "(epoch_ms({timestamp}) // 1000000000)",
    ],
    "bignumber": [
        "({bignumber} + {integer})",
        "({bignumber} - {bignumber})",
        "(p * {bignumber})",
        "({bignumber} % 0.7)",
        "round({bignumber}, 1)",
        "round({bignumber})",
        "floor({bignumber})",
        "ceil({bignumber})",
        "abs({bignumber})",
    ],
    "number": [
        "({number} + {number})",
        "({number} * {integer})",
        "({integer} / nullif({integer}, 0))",
        "sqrt(abs({number}))",
        "ln(abs({number}) + 1)",
        "pow({number}, 2)",
        "floor({number})",
        "round({number}, 1)",
    ],
    "string": [
        "({string} || {string})",
        "concat({string}, {integer}, {boolean})",
        "concat_ws('-', {string}, {date})",
        *(f"{name}({{string}})" for name in ["lower", "upper", "trim", "ltrim", "rtrim", "md5", "sha256"]),
        "trim({string}, 'a ')",
        "substring({string}, {small})",
        "substring({string}, {count}, {count})",
        "left({string}, {small})",
        "right({string}, {small})",
        "lpad({string}, {count}, 'é.')",
        "rpad({string}, {count}, '-')",
        "replace({string}, {string}, 'x')",
        "split_part({string}, ',', {small})",
        "regexp_extract({string}, '([a-z])([a-z,]?)', 2)",
        r"regexp_replace({string}, '(a+)', '<\1>', 'g')",
        "strftime({timestamp}, '%Y-%j %H:%M:%S.%f %a %b')",
        "{integer}::varchar",
    ],
    "boolean": [
        "({boolean} and {boolean})",
        "({boolean} or {boolean} and not {boolean})",
        "(not {boolean})",
        "({string} like 'a%')",
        "({string} not ilike '_b%')",
        "({string} like {string})",
        "contains({string}, {string})",
        "starts_with({string}, {string})",
        "ends_with({string}, {string})",
        "regexp_matches({string}, '^[a-z]+$', 'i')",
        "({integer} < {bignumber})",
        "({date} <= {timestamp})",
    ],
    "date": ["date_trunc('month', {date})::date", "date_trunc('day', {timestamp})::date"],
    "timestamp": [
        "date_trunc('{unit}', {timestamp})",
        "({timestamp} + interval {count} {unit})",
        "({date} - interval {count} {unit})",
        "strptime(strftime({date}, '%d.%m.%Y'), '%d.%m.%Y')",
    ],
}
AGGREGATES = [
    "count(*)",
    "count({string})",
    "count(distinct {integer})",
    "sum({integer})",
    "sum(distinct {bignumber})",
    "sum({number})",
    "avg({bignumber})",
    "min({string})",
    "max({timestamp})",
    "min({bignumber})",
    "first({string})",
    "last({integer})",
    "string_agg({string}, '|')",
    "list({integer})",
    "bool_and({boolean})",
    "bool_or({boolean})",
]


class Generator:
    """`form.format_map(generator)` fills each name in braces with an expression of that type."""

    def __init__(self, rng, depth):
        self.rng, self.depth = rng, depth

    def __getitem__(self, kind):
        rng = self.rng
        words = {"unit": UNITS, "part": PARTS, "small": range(-4, 5), "count": range(7)}
        if kind in words:
            return f"({rng.choice(words[kind])})" if kind == "small" else rng.choice(words[kind])
        if self.depth == 0 or rng.random() < 0.2:
            constants = {"integer": "2::bigint", "bignumber": "1.25", "number": "25e-1", "string": "'a'"}
            return rng.choice(COLUMNS[kind][1] * 3 + ([constants[kind]] if kind in constants else []))
        forms = FORMS[kind] * 3 + [form.replace("@", kind) for form in SAME_TYPE]
        if kind == "boolean":
            forms += [form.replace("@", rng.choice(list(COLUMNS))) for form in COMPARED * 3]
        return "(" + rng.choice(forms).format_map(Generator(rng, self.depth - 1)) + ")"


def random_value(rng, kind):
    instant = dt.datetime(2019, 12, 25) + dt.timedelta(seconds=rng.randrange(10**8), milliseconds=rng.choice([0, 250]))
    values = {
        "integer": rng.randint(-9, 30),
        "bignumber": Decimal(rng.randint(-999, 999)).scaleb(-2),
        "number": rng.randint(-99, 99) / 8,
        "string": rng.choice(WORDS),
        "boolean": rng.random() < 0.5,
        "date": instant.date(),
        "timestamp": instant,
    }
    return None if rng.random() < 0.12 else values[kind]


def agree(ours, theirs):
    if ours is None or theirs is None:
        return ours is theirs
    if isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-12, abs_tol=1e-12)
    if isinstance(theirs, dt.date):
        return dt.datetime.fromisoformat(ours.rstrip("Z")) == dt.datetime.fromisoformat(theirs.isoformat())
    return ours == theirs


def random_rows(rng):
    return [[random_value(rng, kind) for kind in KINDS.values()] for _ in range(120)]


def write_table(folder, rows):
    """Gives the job's input section."""
    with open(folder / "in.csv", "w", encoding="utf-8") as file:
        lines = [",".join("" if value is None else f'"{value}"' for value in row) for row in rows]
        csv.writer(file).writerow(KINDS)
        file.write("\r\n".join(lines))
    types = ", ".join(f"{name} = '{kind}'" for name, kind in KINDS.items())
    return f"[[input]]\npath = 'in.csv'\ntypes = {{ {types} }}"


def compare(folder, rng, step, query, expressions):
    """The step and the query each give a column for each expression."""
    rows = random_rows(rng)
    job = f"{write_table(folder, rows)}\n[[step]]\n{step}"
    (folder / "job.toml").write_text(job, encoding="utf-8")
    done = subprocess.run([BINARY, "run", folder / "job.toml", "--batch-rows", "7"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    ours = [list(json.loads(line, parse_float=Decimal).values()) for line in done.stdout.splitlines()]

    database = duckdb.connect(config={"threads": 1})
    database.execute(f"CREATE TABLE t ({', '.join(f'{name} {COLUMNS[kind][0]}' for name, kind in KINDS.items())})")
    database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(KINDS))})", rows)
    theirs = database.execute(query).fetchall()
    assert len(ours) == len(theirs)
    for number, (our_row, their_row) in enumerate(zip(ours, theirs, strict=True)):
        for expression, mine, other in zip(expressions, our_row, their_row, strict=True):
            assert agree(mine, other), (expression, mine, other, dict(zip(KINDS, rows[number], strict=True)))


@pytest.mark.parametrize("seed", range(12))
def test_expressions_agree_with_duckdb(tmp_path, seed):
    rng = random.Random(seed)
    expressions = [Generator(rng, rng.randint(1, 3))[rng.choice(list(COLUMNS))] for _ in range(200)]
    items = ", ".join(f"{{ as = 'c{at}', expr = {json.dumps(text)} }}" for at, text in enumerate(expressions))
    step = f"use = 'select'\ncolumns = [{items}]"
    compare(tmp_path, rng, step, f"SELECT {', '.join(expressions)} FROM t", expressions)


def select_both_ways(folder, source, expressions):
    """Rows and rejects of the select, and of one that a `case` makes go a row at a time."""
    outcomes = []
    for last in ["1", "case when true then 1 end"]:
        items = [f"{{ as = 'c{at}', expr = {json.dumps(text)} }}" for at, text in enumerate([*expressions, last])]
        job = f"{source}\n[[step]]\nuse = 'select'\ncolumns = [{', '.join(items)}]\n[rejects]\npath = 'bad.jsonl'"
        (folder / "job.toml").write_text(job, encoding="utf-8")
        done = subprocess.run([BINARY, "run", folder / "job.toml", "--batch-rows", "40"], capture_output=True)
        assert done.returncode == 0, done.stderr
        outcomes.append((done.stdout, (folder / "bad.jsonl").read_bytes()))
    return outcomes


@pytest.mark.parametrize("seed", range(4))
def test_a_column_at_a_time_gives_what_a_row_at_a_time_does(tmp_path, seed):
    rng = random.Random(seed)
    source = write_table(tmp_path, random_rows(rng))
    for _ in range(25):
        expressions = [Generator(rng, rng.randint(1, 2))[rng.choice(list(COLUMNS))] for _ in range(2)]
        by_columns, by_rows = select_both_ways(tmp_path, source, expressions)
        assert by_columns == by_rows, expressions


@pytest.mark.parametrize("seed", range(4))
def test_members_and_rejects_are_the_same_a_column_at_a_time(tmp_path, seed):
    rng = random.Random(seed)
    usual = ["1", "-7", "12", "null", '"3"']
    odd = ["2.50", '"x\\n\\u00e9"', "[1, 2]", '{"b" : 1.10}', "9223372036854775807", "true", "0"]

    def document():
        if rng.random() < 0.01:
            return rng.choice(["", " ", "null", "[1]", "{a: 1}", '{"a": '])
        values = {name: rng.choice(odd if rng.random() < 0.01 else usual) for name in rng.sample("abc", 2)}
        return "{" + ", ".join(f'"{name}":{value}' for name, value in values.items()) + "}"

    with open(tmp_path / "in.csv", "w", encoding="utf-8") as file:
        csv.writer(file).writerows([["n", "json"], *([number, document()] for number in range(4000))])
    source = "[[input]]\npath = 'in.csv'\ntypes = { n = 'integer', json = 'json' }"
    expressions = ["json.a", "json.a.b", "json.b::integer * n", "coalesce(json.c::string, 'none')", "upper(c3)"]
    (rows, rejects), by_rows = select_both_ways(tmp_path, source, expressions)
    assert (rows, rejects) == by_rows
    assert rows.count(b"\n") + rejects.count(b"\n") == 4000
    assert 0 < rejects.count(b"\n") < 100


@pytest.mark.parametrize("seed", range(8))
def test_aggregates_agree_with_duckdb(tmp_path, seed):
    rng = random.Random(seed)
    keys = rng.sample(["i", "p", "s", "b"], seed % 3)
    forms = [form + rng.choice(["", " filter (where {boolean})"]) for form in AGGREGATES * 4]
    expressions = [form.format_map(Generator(rng, 1)) for form in forms]
    columns = ", ".join(f"c{at} = {json.dumps(text)}" for at, text in enumerate(expressions))
    limits = "\n[limits]\nmemory_bytes = 2000" * (seed % 2)
    step = f"use = 'aggregate'\ngroup_by = {keys}\ncolumns = {{ {columns} }}{limits}"
    grouping = f"GROUP BY {', '.join(keys)} ORDER BY min(rowid)" if keys else ""
    query = f"SELECT {', '.join(keys + expressions)} FROM t {grouping}"
    compare(tmp_path, rng, step, query, keys + expressions)


def test_exact_arithmetic_is_the_same_on_both_sides_of_64_bits(tmp_path):
    rng = random.Random(1)

    def operand():
        digits = rng.choice([1, 2, 9, 10, 16, 17, 18, 19])
        units = rng.choice([0, 1, 10**digits - 1, rng.randrange(10**digits)])
        return Decimal(rng.choice([units, -units])).scaleb(-rng.randrange(digits))

    pairs = [(operand(), operand()) for _ in range(3000)]
    (tmp_path / "in.csv").write_text("a,b\n" + "".join(f"{a:f},{b:f}\n" for a, b in pairs))
    columns = ", ".join(f"{{ as = '{sign}', expr = 'a {sign} b' }}" for sign in "+-*")
    job = "[[input]]\npath = 'in.csv'\ntypes = { a = 'bignumber', b = 'bignumber' }\n[[step]]\nuse = 'select'"
    (tmp_path / "job.toml").write_text(f"{job}\ncolumns = [{columns}]")
    lines = subprocess.check_output([BINARY, "run", tmp_path / "job.toml"]).splitlines()
    with localcontext(prec=80):
        # Adding zero takes the sign off a negative zero.
        wanted = [[f"{result + 0:f}" for result in (a + b, a - b, a * b)] for a, b in pairs]
    assert [list(json.loads(line, parse_float=str, parse_int=str).values()) for line in lines] == wanted
