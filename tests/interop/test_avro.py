"""Random Avro files read as fastavro reads them."""

import base64
import datetime as dt
import decimal
import os
import random
import struct
import uuid
from decimal import Decimal
from pathlib import Path

import fastavro
import pandas
import pytest
from reading import read_rows

CODECS = ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"]
decimal.getcontext().prec = 100


def instant(dice: random.Random) -> dt.datetime:
    return dt.datetime(1900, 1, 1) + dt.timedelta(microseconds=dice.randrange(10**16))


def digits(dice: random.Random, precision: int, scale: int) -> Decimal:
    bound = 10 ** dice.randint(1, precision)
    return Decimal(dice.randrange(1 - bound, bound)).scaleb(-scale)


def double(dice: random.Random) -> float:
    # Any but the highest exponent, which is that of NaN and the infinities.
    return dice.choice([-1, 1]) * struct.unpack("<d", struct.pack("<Q", dice.randrange(0x7FF << 52)))[0]


def logical(base: str, name: str, **more) -> dict:
    return {"type": base, "logicalType": name, **more}


# Each type, and how to make a value of it.
SCALARS = [
    ("boolean", lambda dice: dice.random() < 0.5),
    ("int", lambda dice: dice.randrange(-(2**31), 2**31) >> dice.randrange(32)),
    ("long", lambda dice: dice.randrange(-(2**63), 2**63) >> dice.randrange(64)),
    ("float", lambda dice: dice.uniform(-1e6, 1e6)),
    ("double", double),
    ("string", lambda dice: "".join(dice.choices('ab "\\\n\0é😀', k=dice.randrange(20)))),
    ("bytes", lambda dice: dice.randbytes(dice.randrange(9))),
    ({"type": "fixed", "size": 5}, lambda dice: dice.randbytes(5)),
    ({"type": "enum", "symbols": ["red", "green"]}, lambda dice: dice.choice(["red", "green"])),
    (logical("bytes", "decimal", precision=60, scale=9), lambda dice: digits(dice, 60, 9)),
    (logical("fixed", "decimal", size=8, precision=18, scale=2), lambda dice: digits(dice, 18, 2)),
    (logical("string", "uuid"), lambda dice: uuid.UUID(int=dice.getrandbits(128))),
    (logical("int", "date"), lambda dice: instant(dice).date()),
    (logical("int", "time-millis"), lambda dice: instant(dice).time()),
    (logical("long", "time-micros"), lambda dice: instant(dice).time()),
    (logical("long", "timestamp-millis"), lambda dice: instant(dice).replace(tzinfo=dt.UTC)),
    (logical("long", "timestamp-micros"), lambda dice: instant(dice).replace(tzinfo=dt.UTC)),
    (logical("long", "local-timestamp-millis"), instant),
    (logical("long", "local-timestamp-micros"), instant),
]
CHAIN = {
    "type": "record",
    "name": "shop.Link",
    "fields": [{"name": "n", "type": "int"}, {"name": "next", "type": ["null", "string", "Link"]}],
}


def chain(dice: random.Random) -> dict:
    return {"n": 1, "next": chain(dice) if dice.random() < 0.7 else dice.choice([None, "end"])}


def named(dice: random.Random, schema: dict | str) -> dict | str:
    needs_name = isinstance(schema, dict) and schema["type"] in ("fixed", "enum", "record")
    return {**schema, "name": f"T{dice.getrandbits(48)}"} if needs_name else schema


def record(dice: random.Random, fields: dict) -> tuple:
    schema = {"type": "record", "fields": [{"name": name, "type": field[0]} for name, field in fields.items()]}
    return named(dice, schema), lambda dice: {name: field[1](dice) for name, field in fields.items()}


def random_type(dice: random.Random, depth: int) -> tuple:
    if depth == 0:
        schema, make = dice.choice(SCALARS)
        return named(dice, schema), make
    inner, make = random_type(dice, dice.randrange(depth))
    kind = dice.choice(["array", "map", "union", "record"])
    if kind == "array":
        return {"type": "array", "items": inner}, lambda dice: [make(dice) for _ in range(dice.randrange(4))]
    if kind == "map":
        return {"type": "map", "values": inner}, lambda dice: {f'"{n}': make(dice) for n in range(dice.randrange(3))}
    if kind == "union" and not isinstance(inner, list):
        return dice.sample(["null", inner], 2), lambda dice: make(dice) if dice.random() < 0.7 else None
    return record(dice, {f"f{n}": random_type(dice, depth - 1) for n in range(dice.randrange(4))})


def assert_same(ours, theirs) -> None:
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, float):
        assert float(ours) == theirs
    elif isinstance(theirs, Decimal):
        assert Decimal(ours).as_tuple() == theirs.as_tuple()
    elif isinstance(theirs, bytes):
        assert base64.b64decode(ours) == theirs
    elif isinstance(theirs, dt.date | dt.time):
        assert type(theirs).fromisoformat(ours) == theirs
    elif isinstance(theirs, uuid.UUID):
        assert ours == str(theirs)
    elif isinstance(theirs, int) and isinstance(ours, str):
        # fastavro doesn't know the timestamps in nanoseconds, and gives their count.
        assert pandas.Timestamp(ours).value == theirs
    else:
        assert type(ours) is type(theirs)
        assert ours == theirs


def assert_read_alike(folder: Path, files: list[Path]) -> None:
    theirs = []
    for file in files:
        with file.open("rb") as stream:
            theirs += fastavro.reader(stream)
    assert theirs
    ours = read_rows(folder, {"path": [str(file) for file in files]}, "avro")
    assert_same([row["json"] for row in ours], theirs)


@pytest.mark.parametrize("codec", CODECS)
def test_every_type_in_files_whose_schema_evolves(tmp_path, codec):
    dice = random.Random(codec)
    fields = {f"scalar{n}": (named(dice, schema), make) for n, (schema, make) in enumerate(SCALARS)}
    fields["chain"] = (CHAIN, chain)
    files = []
    for version in range(4):
        fields |= {f"added{version}_{n}": random_type(dice, 4) for n in range(4)}
        schema, make = record(dice, fields)
        files.append(tmp_path / f"{version}.avro")
        with files[-1].open("wb") as stream:
            records = [make(dice) for _ in range(60)]
            fastavro.writer(stream, schema, records, codec=codec, sync_interval=dice.choice([1000, 16000]))
        # The next version drops a field, retypes one, and has them in another order.
        dropped, retyped, *kept = dice.sample(list(fields), len(fields))
        fields = {name: fields[name] for name in kept} | {retyped: random_type(dice, 1)}
        assert dropped not in fields
    assert_read_alike(tmp_path, files)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_a_block_that_lacks_its_end_fails(tmp_path, codec):
    file = tmp_path / "in.avro"
    with file.open("wb") as stream:
        fastavro.writer(stream, "int", [1], codec=codec)
    whole = file.read_bytes()
    sync = whole[-16:]
    header, block, _ = whole.split(sync)
    # The count and the size take a byte each, as the block is small. fastavro ends deflate with three spare bytes.
    packed = block[2:-4]
    file.write_bytes(header + sync + bytes([2, len(packed) * 2]) + packed + sync)
    with pytest.raises(AssertionError, match="block 1: the compressed data is damaged"):
        read_rows(tmp_path, {"path": "in.avro"}, "avro")


@pytest.mark.skipif("JSONMILL_SHARED" not in os.environ, reason="needs JSONMILL_SHARED")
def test_public_data(tmp_path):
    assert_read_alike(tmp_path, sorted(Path(os.environ["JSONMILL_SHARED"], "suites/avro").resolve().glob("*.avro")))
