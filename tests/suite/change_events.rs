//! Debezium's change events: a model of a source table tells of its changes, and the copy must end equal to it.

use std::collections::BTreeMap;

use jsonmill_tests::{Dice, Outcome, Sandbox, Warehouse};
use serde_json::{Value as Json, json};

const UNAVAILABLE: &str = "__debezium_unavailable_value";
const DAYS: usize = 8;
const DAY_OF_NEW_COLUMN: usize = 4;
const KEYS: u64 = 14;

#[derive(Clone)]
struct Person {
    name: String,
    cents: i16,
    /// These two are large, so an update that leaves them doesn't log them.
    bio: Option<String>,
    scores: Vec<u64>,
    town: Option<String>,
}

struct SourceTable {
    dice: Dice,
    rows: BTreeMap<u64, Person>,
    has_town: bool,
    events: String,
}

/// Two bytes in base64.
fn encoded(cents: i16) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let bits = usize::from(cents as u16) << 2;
    String::from_iter([12, 6, 0].map(|shift| char::from(ALPHABET[bits >> shift & 63]))) + "="
}

impl SourceTable {
    fn with_snapshot(seed: u64) -> SourceTable {
        let dice = Dice::seeded(seed);
        let mut source = SourceTable { dice, rows: BTreeMap::new(), has_town: false, events: String::new() };
        for id in 0..KEYS / 2 {
            let mut person = source.new_person();
            // Each column is known from the first day on.
            person.bio = Some("first".to_owned());
            person.scores.push(1);
            source.insert("r", id, person);
        }
        source
    }

    fn word(&mut self) -> String {
        format!("w{}", self.dice.below(1000))
    }

    fn new_person(&mut self) -> Person {
        Person {
            name: self.word(),
            cents: self.dice.below(20_000) as i16 - 10_000,
            bio: if self.dice.one_in(4) { None } else { Some(self.word()) },
            scores: (0..self.dice.below(4)).map(|_| self.dice.below(100)).collect(),
            town: if self.has_town { Some(self.word()) } else { None },
        }
    }

    fn logged(&self, id: u64, person: &Person) -> Json {
        let Person { name, cents, bio, scores, town } = person;
        let mut row =
            json!({ "id": id, "name": name, "balance": encoded(*cents), "bio": bio, "scores": scores });
        if self.has_town {
            row["town"] = json!(town);
        }
        row
    }

    fn tell(&mut self, op: &str, before: Json, after: Json) {
        let balance = json!({
            "field": "balance", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": { "scale": "2" },
        });
        let schema = json!({ "type": "struct", "fields": [{ "field": "after", "type": "struct", "fields": [balance] }] });
        let source = json!({ "db": "crm", "schema": "public", "table": "people" });
        let payload = json!({ "before": before, "after": after, "source": source, "op": op });
        self.events += &format!("{}\n", json!({ "schema": schema, "payload": payload }));
    }

    fn insert(&mut self, op: &str, id: u64, person: Person) {
        self.tell(op, Json::Null, self.logged(id, &person));
        self.rows.insert(id, person);
    }

    /// With the default replica identity, all but the key is made up.
    fn delete(&mut self, id: u64) -> Person {
        self.tell("d", json!({ "id": id, "name": "", "balance": "", "bio": null, "scores": [] }), Json::Null);
        self.events += "null\n";
        self.rows.remove(&id).unwrap()
    }

    fn update(&mut self, id: u64) {
        let old = self.rows[&id].clone();
        let mut new = self.new_person();
        let mut after = self.logged(id, &new);
        if self.dice.one_in(2) {
            new.bio = old.bio;
            after["bio"] = json!(UNAVAILABLE);
        }
        if self.dice.one_in(2) {
            new.scores = old.scores;
            after["scores"] = json!(UNAVAILABLE.as_bytes());
        }
        self.tell("u", Json::Null, after);
        self.rows.insert(id, new);
    }

    fn change_something(&mut self) {
        let id = self.dice.below(KEYS);
        let other_id = self.dice.below(KEYS);
        if !self.rows.contains_key(&id) {
            let person = self.new_person();
            self.insert("c", id, person);
        } else if self.dice.one_in(5) {
            self.delete(id);
        } else if self.dice.one_in(3) && !self.rows.contains_key(&other_id) {
            let person = self.delete(id);
            self.insert("c", other_id, person);
        } else {
            self.update(id);
        }
    }

    /// Gives the events since the last call.
    fn live_a_day(&mut self) -> String {
        for _ in 0..20 {
            self.change_something();
        }
        std::mem::take(&mut self.events)
    }

    #[track_caller]
    fn assert_copied_to(&self, warehouse: &Warehouse) {
        let mut people = Vec::new();
        let mut scores = Vec::new();
        for (id, person) in &self.rows {
            let mut row =
                format!("{id}|{}|{}|{}", person.name, person.cents, person.bio.as_deref().unwrap_or("NULL"));
            if self.has_town {
                row += &format!("|{}", person.town.as_deref().unwrap_or("NULL"));
            }
            people.push(row);
            scores.extend(person.scores.iter().map(|score| format!("{id}|{score}")));
        }
        let town = if self.has_town { ", town" } else { "" };
        let query = format!(
            "SELECT id, name, CAST(round(balance * 100) AS integer), bio{town} FROM people ORDER BY id"
        );
        assert_eq!(warehouse.rows(&query), people);
        let query = "SELECT people_id, value FROM people_scores ORDER BY people_id, people_scores_index";
        assert_eq!(warehouse.rows(query), scores);
    }
}

/// Kills a run at some step of its commits, unless it has fewer.
fn crash(sandbox: &Sandbox, arguments: &[&str], step: u64) {
    let outcome = Outcome::of(sandbox.command(arguments).env("JSONMILL_CRASH_AT", step.to_string()));
    if outcome.status.is_some() {
        outcome.succeeds();
    }
}

fn tabulate_follows_the_source(warehouse: &Warehouse, seed: u64) {
    let mut source = SourceTable::with_snapshot(seed);
    let destination = warehouse.destination();
    for day in 0..DAYS {
        source.has_town = day >= DAY_OF_NEW_COLUMN;
        let file = format!("day-{day}.jsonl");
        warehouse.sandbox.write(&file, source.live_a_day());
        let arguments =
            ["tabulate", &file, "-o", &destination, "--unwrap", "debezium", "--key", "id", "--merge"];
        // The last step follows the commit, so some days are applied twice.
        if source.dice.one_in(2) {
            crash(&warehouse.sandbox, &arguments, 1 + source.dice.below(4));
        }
        warehouse.sandbox.jsonmill(&arguments).succeeds();
        source.assert_copied_to(warehouse);
    }
}

/// The job that `tabulate` prints, with a state, and killed while other events are waiting.
fn a_stream_follows_the_source(warehouse: &Warehouse, seed: u64) {
    let sandbox = &warehouse.sandbox;
    let mut source = SourceTable::with_snapshot(seed);
    source.has_town = true;
    sandbox.write("in/00.jsonl", source.live_a_day());
    let destination = warehouse.destination();
    let command = "tabulate in/*.jsonl --unwrap debezium --key id --merge --print-job -o";
    let mut arguments = Vec::from_iter(command.split(' '));
    arguments.push(&destination);
    let printed = sandbox.jsonmill(&arguments).succeeds().stdout;
    let job = printed.replace("[[input]]", "[[input]]\nincremental = true");
    sandbox.write("job.toml", format!("[state]\nname = 'people'\n[commit]\nrows = 7\n{job}"));
    for day in 1..DAYS {
        crash(sandbox, &["run", "job.toml"], 1 + source.dice.below(10));
        sandbox.write(&format!("in/{day:02}.jsonl"), source.live_a_day());
    }
    sandbox.run(&["--deny-warnings"]).succeeds();
    source.assert_copied_to(warehouse);
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("JSONMILL_SEEDS").map_or(1, |count| count.parse().unwrap())
}

#[test]
fn sqlite_ends_equal_to_the_source_table() {
    for seed in seeds() {
        tabulate_follows_the_source(&Warehouse::sqlite(), seed);
        a_stream_follows_the_source(&Warehouse::sqlite(), seed);
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_ends_equal_to_the_source_table() {
    for seed in seeds() {
        tabulate_follows_the_source(&Warehouse::postgres(), seed);
    }
}

#[test]
fn two_source_tables_never_go_into_one() {
    let event = |schema: &str, table: &str| {
        let source = json!({ "schema": schema, "table": table });
        format!("{}\n", json!({ "op": "c", "after": { "id": 1, "home": schema }, "source": source }))
    };
    let people = event("north", "people");
    let namesake = event("south", "people");
    let hen = "tableName: folk\ntableDriverSpecification: $\nprimaryKey: id\n  id @.id\n  home @.home\n";
    for flags in ["--key id --name folk", "--hen folk.hen"] {
        let sandbox = Sandbox::with(&[("folk.hen", hen)]);
        let load = |events: &str| {
            sandbox.write("in.jsonl", events);
            sandbox
                .shell(&format!("$JSONMILL tabulate in.jsonl -o o.sqlite --unwrap debezium --merge {flags}"))
        };
        load(&format!("{people}{namesake}")).fails(1, "would become one table");
        load(&format!("{people}{}", event("north", "pets"))).fails(1, "pets`");
        load(&people).succeeds();
        load(&people).succeeds();
        load(&namesake)
            .fails(1, "`folk` is a copy of `north.people`, and these events are of `south.people`");
        assert_eq!(sandbox.query("o.sqlite", "select home from folk"), ["north"]);
    }
}
