#!/usr/bin/env python3
"""Write the benchmark's inputs: help-desk tickets as JSON Lines, as one document, and as CSV."""

import argparse
import csv
import json
import random
from pathlib import Path

WORDS = (
    "printer invoice login refund delayed parcel password account broken screen upgrade "
    "licence network timeout billing address please thanks urgent again cannot the a my "
    'after before with order 4711 Zürich naïve 東京 😀 "quoted" C:\\temp one,two line\nbreak'
).split(" ")
WEIGHTS = [20] * (len(WORDS) - 8) + [1] * 8
TAGS = "billing vip mobile outage refund eu us apac bug feature sla escalated".split()

encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def tickets(count: int, seed: int):
    rng = random.Random(seed)

    def pool(size: int, low: int, high: int) -> list[str]:
        return [" ".join(rng.choices(WORDS, WEIGHTS, k=rng.randint(low, high))) for _ in range(size)]

    subjects, bodies, names = pool(5000, 3, 8), pool(20000, 5, 40), pool(2000, 2, 2)
    comment_id = 0
    for number in range(1, count + 1):
        stamp = (
            f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}T{rng.randint(0, 23):02}:{rng.randint(0, 59):02}:00Z"
        )
        comments = []
        for _ in range(rng.randint(0, 5)):
            comment_id += 1
            comments.append(
                {
                    "id": comment_id,
                    "author_id": rng.randrange(10**9),
                    "public": rng.random() < 0.8,
                    "body": rng.choice(bodies),
                    "attachments": [{"name": "scan.pdf", "size": rng.randrange(10**6)}] * (rng.random() < 0.1),
                }
            )
        ticket = {
            "id": number,
            "url": f"https://help.example.com/api/v2/tickets/{number}.json",
            "created_at": stamp,
            "raw_subject": rng.choice(subjects),
            "description": rng.choice(bodies),
            "priority": rng.choice(["low", "normal", "high", "urgent", None]),
            "via": {"channel": rng.choice(["web", "email", "api"]), "source": {"from": {}, "rel": None}},
            "requester": {"id": rng.randrange(10**9), "name": rng.choice(names), "verified": True},
            "tags": rng.sample(TAGS, rng.randint(0, 4)),
            "customFields": [{"id": 100 + i, "value": rng.choice(TAGS)} for i in range(rng.randint(0, 3))],
            "comments": comments,
            "score": rng.randrange(1, 400, 2) / 4,
        }
        if rng.random() < 0.05:
            del ticket["requester"]
        yield ticket


def generate(folder: Path, count: int, seed: int = 1) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (
        open(folder / "tickets.jsonl", "w", encoding="utf-8") as lines,
        open(folder / "tickets.json", "w", encoding="utf-8") as document,
        open(folder / "comments.csv", "w", encoding="utf-8", newline="") as table,
    ):
        rows = csv.writer(table, lineterminator="\n")
        rows.writerow(["ticket_id", "id", "author_id", "public", "body"])
        document.write('{"export":{"account":"example"},"store":[')
        for ticket in tickets(count, seed):
            text = encode(ticket)
            lines.write(text + "\n")
            document.write(text if ticket["id"] == 1 else "," + text)
            for c in ticket["comments"]:
                rows.writerow([ticket["id"], c["id"], c["author_id"], str(c["public"]).lower(), c["body"]])
        document.write(f'],"count":{count}}}')


def shuffle_keys(source: Path, target: Path) -> None:
    """Copy JSON Lines, with the members of every object in a random order."""
    rng = random.Random(1)
    decode = json.JSONDecoder(object_pairs_hook=lambda members: dict(rng.sample(members, len(members)))).decode
    with open(source, encoding="utf-8") as lines, open(target, "w", encoding="utf-8") as shuffled:
        shuffled.writelines(encode(decode(line)) + "\n" for line in lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tickets", type=int, default=400_000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    generate(args.folder, args.tickets, args.seed)
