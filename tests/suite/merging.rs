//! Random days of nested records, merged one by one, against a model that keeps each key's winning version.

use std::collections::BTreeMap;

use jsonmill_tests::{Dice, Outcome, Sandbox, Warehouse};
use serde_json::{Value, json};

const TABLES: &str = r#"
[[input]]
path = "day.jsonl"

[[step]]
use = "hen"

[step.tables.orders]
each = "$"
primary_key = ["id"]
fields.id = { path = "$.id", type = "integer" }
fields.version = { path = "$.version", type = "integer" }
fields.gone = { path = "$.gone", type = "boolean" }
fields.note = { path = "$.note", type = "string" }

[step.tables.lines]
each = "$.lines[*]"
parent_table = "orders"
primary_key = ["id", "place"]
fields.id = { path = "$.id", type = "integer" }
fields.place = { path = "@~", type = "integer" }
fields.quantity = { path = "@.quantity", type = "integer" }

[step.tables.tags]
each = "$.lines[*].tags[*]"
parent_table = "lines"
fields.id = { path = "$.id", type = "integer" }
fields.place = { path = "$.lines[*]~", type = "integer" }
fields.tag = { path = "@", type = "string" }

[rejects]

[[output]]
from = "hen.*"
if_exists = "merge"
version = "version"
delete_where = "gone"
new_columns = "add"
"#;

pub fn random_order(dice: &mut Dice, day: u64) -> Value {
    let lines = Vec::from_iter((0..dice.below(4)).map(|_| {
        let tags = Vec::from_iter((0..dice.below(3)).map(|_| format!("tag {}", dice.below(3))));
        json!({ "quantity": dice.below(100), "tags": tags })
    }));
    json!({ "id": dice.below(25), "version": day + dice.below(4), "note": format!("it's {}", dice.below(1000)), "lines": lines })
}

/// The rows that the orders make in each table, sorted as text.
pub fn tables_of<'a>(orders: impl Iterator<Item = &'a Value>) -> [Vec<String>; 3] {
    let text = |value: &Value| value.as_str().unwrap_or("NULL").to_owned();
    let [mut roots, mut lines, mut tags] = <[Vec<String>; 3]>::default();
    for order in orders {
        roots.push(format!(
            "{}|{}|{}|{}",
            order["id"],
            order["version"],
            text(&order["note"]),
            text(&order["later"])
        ));
        for (place, line) in order["lines"].as_array().unwrap().iter().enumerate() {
            lines.push(format!("{}|{place}|{}", order["id"], line["quantity"]));
            let own = line["tags"].as_array().unwrap();
            tags.extend(own.iter().map(|tag| format!("{}|{place}|{}", order["id"], text(tag))));
        }
    }
    [roots, lines, tags].map(sorted)
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

pub fn days_equal_the_winning_versions(warehouse: &Warehouse, seed: u64) {
    let mut dice = Dice::seeded(seed);
    let mut winners = BTreeMap::<u64, Value>::new();
    for day in 0..6 {
        let has_new_field = day >= 3;
        let mut file = String::new();
        for _ in 0..=dice.below(40) {
            let mut order = random_order(&mut dice, day);
            order["gone"] = dice.one_in(8).into();
            if has_new_field && dice.one_in(2) {
                order["later"] = format!("day {day}").into();
            }
            let is_bad = dice.one_in(8);
            if is_bad {
                order["lines"].as_array_mut().unwrap().push(json!({ "quantity": "many", "tags": ["lost"] }));
            }
            file += &format!("{order}\n").repeat(1 + usize::from(dice.one_in(10)));
            let id = order["id"].as_u64().unwrap();
            let stored = winners.get(&id).and_then(|stored| stored["version"].as_u64());
            if !is_bad && stored <= order["version"].as_u64() {
                winners.insert(id, order);
            }
        }
        let later = "fields.later = { path = '$.later', type = 'string' }\nfields.note";
        let job = if has_new_field { TABLES.replace("fields.note", later) } else { TABLES.to_owned() };
        warehouse.sandbox.write("job.toml", job + &warehouse.output());
        warehouse.sandbox.write("day.jsonl", file);
        let threads = (1 + dice.below(3)).to_string();
        let batch_rows = (1 + dice.below(20)).to_string();
        warehouse.sandbox.run(&["--threads", &threads, "--batch-rows", &batch_rows]).succeeds();

        let orders =
            format!("SELECT id, version, note, {} FROM orders", if has_new_field { "later" } else { "NULL" });
        let stored =
            [&orders, "SELECT * FROM lines", "SELECT * FROM tags"].map(|query| sorted(warehouse.rows(query)));
        assert_eq!(
            stored,
            tables_of(winners.values().filter(|order| order["gone"] == false)),
            "seed {seed}, day {day}"
        );
    }
}

/// They give what [`tables_of`] does, from the tables that `tabulate` makes of the orders.
pub const TABULATED_QUERIES: [&str; 3] = [
    "SELECT id, version, note, later FROM orders",
    "SELECT orders_id, lines_index, quantity FROM lines",
    "SELECT orders_id, lines_index, value FROM lines_tags",
];

/// With no job file, the tables also grow as the records do.
pub fn tabulated_days_equal_the_last_versions(warehouse: &Warehouse, seed: u64) {
    let mut dice = Dice::seeded(seed);
    let mut latest = BTreeMap::<u64, Value>::new();
    for day in 0..5 {
        let mut file = String::new();
        for _ in 0..30 {
            let mut order = random_order(&mut dice, day);
            match day {
                0 => order["lines"] = json!([]),
                1 => order["lines"] = json!([{ "quantity": 1, "tags": [] }]),
                _ => order["later"] = format!("day {day}").into(),
            }
            file += &format!("{order}\n");
            latest.insert(order["id"].as_u64().unwrap(), order);
        }
        warehouse.sandbox.write("day.jsonl", file);
        let flags = ["tabulate", "day.jsonl", "--key", "id", "--merge", "--name", "orders"];
        Outcome::of(warehouse.sandbox.command(&flags).args(warehouse.destination_flags())).succeeds();
    }
    assert_eq!(
        TABULATED_QUERIES.map(|query| sorted(warehouse.rows(query))),
        tables_of(latest.values()),
        "seed {seed}"
    );
}

#[test]
fn merged_days_equal_the_winning_versions() {
    (1..=12).for_each(|seed| days_equal_the_winning_versions(&Warehouse::sqlite(), seed));
}

#[test]
fn tabulated_days_equal_the_last_versions_in_sqlite() {
    (1..=4).for_each(|seed| tabulated_days_equal_the_last_versions(&Warehouse::sqlite(), seed));
}

#[test]
fn a_damaged_or_newer_state_is_refused() {
    let job = "[state]\nname = 's'\npath = 's.state'\n[[input]]\npath = '*.jsonl'\nincremental = true\n[[output]]\npath = 'out/{commit}.jsonl'";
    let sandbox = Sandbox::with(&[("job.toml", job)]);
    sandbox.write("a.jsonl", "1\n");
    sandbox.run(&[]).succeeds();
    sandbox.write("b.jsonl", "2\n");
    let whole = std::fs::read(sandbox.path("s.state")).unwrap();
    for damaged in [&whole[..0], &whole[..whole.len() / 2], b"{}"] {
        sandbox.write("s.state", damaged);
        sandbox.run(&[]).fails(1, "s.state");
    }
    sandbox.write("s.state", whole);
    sandbox.execute("s.state", "UPDATE _jsonmill_state SET position = '{\"version\":999}' WHERE input = ''");
    sandbox.run(&[]).fails(1, "newer");
    assert_eq!(sandbox.list("out"), ["000001.jsonl"]);
}
