"""Random documents read as xmltodict reads them, in the same order of members."""

import json
import random

import pytest
import xmltodict
from reading import read_rows

NAMES = ["a", "b", "line", "g:town", "é", "x-1.y"]
PIECES = [
    "007",
    "é",
    " ",
    "\n  ",
    "\r\n",
    "\r",
    "\t",
    "\xa0",
    "\\",
    "1 > 2",
    "&amp;lt;",
    "&#10;",
    "&#x1F600;",
    "&quot;",
]
MARKUP = ["<![CDATA[ <a>&amp;\r\n]]>", "<![CDATA[]]>", "<!-- <a> -->", "<?pi a?>", "&firm;", "&markup;"]
DOCTYPE = """<!DOCTYPE feed [
  <!ENTITY firm "Nuts &amp; Bolts&#33;"> <!ENTITY markup "<b by='&firm;'>&firm;</b> and">
  <!ATTLIST line unit CDATA "kg" a CDATA #IMPLIED>
]>"""


def text(dice: random.Random) -> str:
    return "".join(dice.choices(PIECES, k=dice.randrange(4)))


def element(dice: random.Random, name: str, depth: int) -> str:
    attributes = "".join(f' {key}="{text(dice)}"' for key in dice.sample(NAMES, dice.choice([0, 0, 1, 3])))
    if dice.random() < 0.15:
        return f"<{name}{attributes}/>"
    content = text(dice)
    for _ in range(dice.randrange(depth + 1)):
        is_markup = dice.random() < 0.2
        content += dice.choice(MARKUP) if is_markup else element(dice, dice.choice(NAMES), depth - 1)
        content += text(dice) if dice.random() < 0.3 else ""
    return f"<{name}{attributes}>{content}</{name} >"


@pytest.mark.parametrize(("seed", "encoding"), [(0, "utf-8"), (1, "utf-8"), (2, "utf-16"), (3, "iso-8859-1")])
def test_documents_and_their_records(tmp_path, seed, encoding):
    dice = random.Random(seed)
    items = "\n".join(element(dice, "item", 5) for _ in range(400))
    xml = f'<?xml version="1.0" encoding="{encoding}"?>{DOCTYPE}<feed>{items}</feed>\n'.encode(encoding)
    (tmp_path / "in.xml").write_bytes(xml)
    arrays = dice.sample(NAMES, seed)
    expected = xmltodict.parse(xml, force_list=arrays, disable_entities=False)

    [whole] = read_rows(tmp_path, {"path": "in.xml", "arrays": arrays})
    assert json.dumps(whole["json"]) == json.dumps(expected)
    records = read_rows(tmp_path, {"path": "in.xml", "arrays": arrays, "record": "item"})
    assert [row["json"] for row in records] == expected["feed"]["item"]
