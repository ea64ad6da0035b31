//! Random days of a data set whose shape drifts, in a database that others use too, against a model.

use std::collections::BTreeMap;

use jsonmill_tests::{Dice, Outcome, Warehouse};
use serde_json::{Value, json};

const UNCHANGED: &str = "(same)";

/// What a person has made, with names that the data has too.
const PERSON: &str = "CREATE TABLE tags (name text); INSERT INTO tags VALUES ('by hand');
    CREATE TABLE parcels (id bigint PRIMARY KEY, code text); INSERT INTO parcels VALUES (1, 'mine')";

struct Model<'w> {
    warehouse: &'w Warehouse,
    dice: Dice,
    day: u64,
    /// How many records there have been, so that no two have one version.
    count: u64,
    orders: BTreeMap<u64, Value>,
    invoices: BTreeMap<u64, Value>,
    /// The orders that had a row when the person filled a column of their own, and have kept it.
    remarked: Vec<u64>,
}

impl Model<'_> {
    fn order(&mut self, id: u64) -> Value {
        let dice = &mut self.dice;
        self.count += 1;
        let age = if dice.one_in(6) { 2 } else { 0 };
        let mut order = json!({
            "id": id,
            "version": (self.day + 2 - age) * 10_000 + self.count,
            "price": dice.below(50),
            "due": format!("2026-03-{:02}", 1 + dice.below(28)),
            "note": format!("it's {}", dice.below(100)),
            "lines": Vec::from_iter((0..1 + dice.below(3)).map(|_| json!({ "kg": dice.below(9) }))),
            "tags": ["new"],
        });
        if self.day >= 2 && dice.one_in(5) {
            order["price"] = json!(dice.below(50) as f64 + 0.5);
            order["lines"][0]["kg"] = json!(0.5);
        }
        if self.day >= 3 && dice.one_in(5) {
            order["due"] = format!("2026-04-01T{:02}:00:00Z", dice.below(24)).into();
        }
        if self.day >= 4 {
            order["remark"] = "from the data".into();
            order["parcels"] = json!([{ "code": "theirs" }]);
        }
        if self.day > 0 && dice.one_in(6) {
            order["note"] = Value::Null;
            order["lines"] = json!([]);
        }
        order
    }

    fn some_orders(&mut self) -> Vec<Value> {
        let ids = Vec::from_iter((0..=self.dice.below(25)).map(|_| self.dice.below(20)));
        ids.into_iter().map(|id| self.order(id)).collect()
    }

    fn apply(&mut self, mut orders: Vec<Value>) {
        orders.sort_by_key(|order| order["version"].as_u64());
        for mut order in orders {
            let id = order["id"].as_u64().unwrap();
            let stored = self.orders.get(&id).cloned().unwrap_or_default();
            if stored["version"].as_u64() > order["version"].as_u64() {
                continue;
            }
            for field in ["price", "note", "lines"] {
                if order[field] == UNCHANGED {
                    order[field] = stored[field].clone();
                }
            }
            self.orders.insert(id, order);
        }
    }

    fn start(&self, file: &str, name: &str, records: &[Value], flags: &[&str]) -> std::process::Child {
        let sandbox = &self.warehouse.sandbox;
        sandbox.write(file, String::from_iter(records.iter().map(|record| format!("{record}\n"))));
        let destination = self.warehouse.destination();
        let mut command =
            sandbox.command(&["tabulate", file, "-o", &destination, "--name", name, "--key", "id"]);
        command.args(flags).spawn().unwrap()
    }

    fn start_merge(&self, file: &str, orders: &[Value], options: &[&str]) -> std::process::Child {
        let mut flags = vec!["--merge", "--output-option", "version=version"];
        flags.extend(options.iter().flat_map(|option| ["--output-option", option]));
        self.start(file, "orders", orders, &flags)
    }

    fn load_plainly(&mut self) {
        let orders = Vec::from_iter((0..8).map(|id| self.order(id)));
        succeeds(self.start("day.jsonl", "orders", &orders, &[]));
        self.apply(orders);
    }

    fn merge_with_unchanged_values(&mut self) {
        let mut orders = self.some_orders();
        for order in &mut orders {
            for field in ["price", "note", "lines"] {
                if self.dice.one_in(3) {
                    order[field] = UNCHANGED.into();
                }
            }
        }
        succeeds(self.start_merge("day.jsonl", &orders, &[&format!("unchanged={UNCHANGED}")]));
        self.apply(orders);
    }

    fn merge_twice_at_once(&mut self) {
        let both = [self.some_orders(), self.some_orders()];
        let runs = [self.start_merge("a.jsonl", &both[0], &[]), self.start_merge("b.jsonl", &both[1], &[])];
        runs.into_iter().for_each(succeeds);
        self.apply(both.concat());
    }

    fn merge_snapshot(&mut self) {
        let orders = self.some_orders();
        succeeds(self.start_merge("day.jsonl", &orders, &["absent=delete", "max_deleted=1"]));
        let is_present = |id: &u64| orders.iter().any(|order| order["id"] == *id);
        self.orders.retain(|id, _| is_present(id));
        self.remarked.retain(is_present);
        self.apply(orders);
    }

    /// Another job sets some notes, and nothing else.
    fn update_partly(&mut self) {
        let mut rows = "id,note\n".to_owned();
        for (id, order) in &mut self.orders {
            for _ in 0..self.dice.below(3) {
                let note = if self.dice.one_in(2) {
                    String::new()
                } else {
                    format!("partly {}", self.dice.below(100))
                };
                rows += &format!("{id},{note}\n");
                if !note.is_empty() {
                    order["note"] = note.into();
                }
            }
        }
        let job = "[[input]]\npath = 'notes.csv'\ntypes.id = 'integer'\n[[output]]\ntable = 'orders'\n\
            if_exists = 'merge'\nkey = 'id'\npartial = true\n";
        self.warehouse.sandbox.write("notes.csv", rows);
        self.warehouse.sandbox.write("job.toml", job.to_owned() + &self.warehouse.output());
        self.warehouse.sandbox.run(&[]).succeeds();
    }

    /// Their ids are those of the orders, and their array has the name of the orders' array.
    fn merge_invoices(&mut self) {
        let invoice = json!({ "id": self.dice.below(20), "lines": [{ "fee": self.dice.below(100) }] });
        succeeds(self.start("invoices.jsonl", "invoices", std::slice::from_ref(&invoice), &["--merge"]));
        self.invoices.insert(invoice["id"].as_u64().unwrap(), invoice);
    }

    fn add_column_by_hand(&mut self) {
        self.warehouse
            .execute("ALTER TABLE orders ADD COLUMN remark text; UPDATE orders SET remark = 'by hand'");
        self.remarked = self.orders.keys().copied().collect();
    }

    #[track_caller]
    fn assert_rows(&self, query: &str, mut wanted: Vec<String>, seed: u64) {
        let mut stored = self.warehouse.rows(query);
        stored.sort();
        wanted.sort();
        assert_eq!(stored, wanted, "seed {seed}, day {}: {query}", self.day);
    }

    fn check(&self, seed: u64) {
        // Twice a number is whole, and so spelled alike by both databases.
        let twice =
            |number: &Value| number.as_f64().map_or("NULL".to_owned(), |number| (number * 2.0).to_string());
        let mut orders = Vec::new();
        let mut lines = Vec::new();
        for (id, order) in &self.orders {
            let due = format!("{} 00", order["due"].as_str().unwrap());
            let note = order["note"].as_str().unwrap_or("NULL");
            orders.push(format!(
                "{id}|{}|{}|{}|{}|{note}",
                order["version"],
                twice(&order["price"]),
                &due[..10],
                &due[11..13]
            ));
            for (place, line) in order["lines"].as_array().into_iter().flatten().enumerate() {
                lines.push(format!("{id}|{place}|{}", twice(&line["kg"])));
            }
        }
        let due = "CAST(due AS text) || ' 00'";
        let query = format!(
            "SELECT id, version, CAST(price * 2 AS integer), substr({due}, 1, 10), substr({due}, 12, 2), note FROM orders"
        );
        self.assert_rows(&query, orders, seed);
        self.assert_rows("SELECT orders_id, lines_index, CAST(kg * 2 AS integer) FROM lines", lines, seed);
        self.assert_rows(
            "SELECT orders_id FROM tags_2",
            self.orders.keys().map(u64::to_string).collect(),
            seed,
        );

        self.assert_rows("SELECT * FROM tags", vec!["by hand".to_owned()], seed);
        self.assert_rows("SELECT * FROM parcels", vec!["1|mine".to_owned()], seed);
        if self.day > 0 {
            let fees =
                self.invoices.iter().map(|(id, invoice)| format!("{id}|{}", invoice["lines"][0]["fee"]));
            self.assert_rows("SELECT invoices_id, fee FROM lines_2", fees.collect(), seed);
            let remarks = self.remarked.iter().map(|id| format!("{id}|by hand")).collect();
            self.assert_rows("SELECT id, remark FROM orders WHERE remark IS NOT NULL", remarks, seed);
        }
    }
}

#[track_caller]
fn succeeds(run: std::process::Child) {
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
}

pub fn drifting_days_equal_the_model(warehouse: &Warehouse, seed: u64) {
    let mut model = Model {
        warehouse,
        dice: Dice::seeded(seed),
        day: 0,
        count: 0,
        orders: BTreeMap::new(),
        invoices: BTreeMap::new(),
        remarked: Vec::new(),
    };
    warehouse.execute(PERSON);
    model.load_plainly();
    model.check(seed);
    model.add_column_by_hand();
    model.merge_invoices();
    for day in 1..10 {
        model.day = day;
        // Each seed meets every kind of day, at another stage of the drift.
        match (day + seed) % 5 {
            0 => model.merge_snapshot(),
            1 => model.merge_with_unchanged_values(),
            2 => model.update_partly(),
            3 => model.merge_twice_at_once(),
            _ => model.merge_invoices(),
        }
        model.check(seed);
    }
}

#[test]
fn drifting_days_equal_the_model_in_sqlite() {
    (1..=10).for_each(|seed| drifting_days_equal_the_model(&Warehouse::sqlite(), seed));
}

#[test]
#[ignore = "needs tests/servers"]
fn drifting_days_equal_the_model_in_postgres() {
    (1..=3).for_each(|seed| drifting_days_equal_the_model(&Warehouse::postgres(), seed));
    (4..=5).for_each(|seed| drifting_days_equal_the_model(&Warehouse::pgbouncer(), seed));
}

#[test]
fn two_first_runs_at_once_both_land() {
    for _ in 0..5 {
        let warehouse = Warehouse::sqlite();
        let runs = [("a", r#"{"id":1,"x":1}"#), ("b", r#"{"id":2,"y":[2]}"#)].map(|(file, record)| {
            warehouse.sandbox.write(file, record);
            let flags = ["tabulate", file, "-o", "shop.sqlite", "--name", "t", "--key", "id", "--merge"];
            warehouse.sandbox.command(&flags).spawn().unwrap()
        });
        runs.into_iter().for_each(succeeds);
        assert_eq!(
            warehouse.rows("SELECT id, x, value FROM t LEFT JOIN y ON t_id = id ORDER BY id"),
            ["1|1|NULL", "2|NULL|2"]
        );
    }
}
