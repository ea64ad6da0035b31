//! A merge of linked tables is killed, and other input waits for the next run. Runs also overlap.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use jsonmill_tests::{Dice, Outcome, Warehouse};
use serde_json::Value;

use super::sorted_rows;
use crate::crashes::{at_each_step, kill_at_random};
use crate::merging::{TABULATED_QUERIES, random_order, tables_of};

/// `JSONMILL_KILLS=100` makes a long run of it.
pub fn kill_count() -> usize {
    std::env::var("JSONMILL_KILLS").map_or(8, |count| count.parse().unwrap())
}

/// Files of orders that arrive one by one, and the last version of each order.
struct Arrivals<'w> {
    lake: &'w Warehouse,
    dice: Dice,
    files: u64,
    latest: BTreeMap<u64, Value>,
}

impl Arrivals<'_> {
    fn at(lake: &Warehouse) -> Arrivals<'_> {
        Arrivals { lake, dice: Dice::seeded(5), files: 0, latest: BTreeMap::new() }
    }

    /// The second file brings a column, so that a commit changes the stored definitions too.
    fn add_file(&mut self) {
        let mut text = String::new();
        for _ in 0..12 {
            let mut order = random_order(&mut self.dice, self.files);
            if self.files > 0 {
                order["later"] = format!("file {}", self.files).into();
            }
            text += &format!("{order}\n");
            self.latest.insert(order["id"].as_u64().unwrap(), order);
        }
        self.lake.sandbox.write(&format!("in/{:05}.jsonl", self.files), text);
        self.files += 1;
    }

    fn load(&self) -> Command {
        let flags = ["tabulate", "in/*.jsonl", "--name", "orders", "--key", "id", "--merge", "--incremental"];
        let mut command = self.lake.sandbox.command(&flags);
        command.args(self.lake.destination_flags());
        command
    }

    fn finish_and_check(&self) {
        Outcome::of(&mut self.load()).succeeds();
        assert_eq!(
            TABULATED_QUERIES.map(|query| sorted_rows(self.lake, query)),
            tables_of(self.latest.values())
        );
    }
}

fn merge_survives_each_step(new_lake: fn() -> Warehouse) {
    at_each_step(|step| {
        let lake = new_lake();
        let mut arrivals = Arrivals::at(&lake);
        let lines_now = |arrivals: &Arrivals| tables_of(arrivals.latest.values())[1].clone();
        arrivals.add_file();
        Outcome::of(&mut arrivals.load()).succeeds();
        let before = lines_now(&arrivals);
        arrivals.add_file();
        let crashed = Outcome::of(arrivals.load().env("JSONMILL_CRASH_AT", step.to_string()));
        let seen = sorted_rows(&lake, TABULATED_QUERIES[1]);
        assert!(seen == before || seen == lines_now(&arrivals), "step {step} left a table half done");
        // A run that has nothing to load must finish the commit too.
        if step % 2 == 0 {
            arrivals.add_file();
        }
        arrivals.finish_and_check();
        crashed.status.is_none()
    });
}

fn merge_survives_random_kills(lake: &Warehouse) {
    let mut arrivals = Arrivals::at(lake);
    kill_at_random(kill_count(), || {
        arrivals.add_file();
        arrivals.load()
    });
    arrivals.finish_and_check();
}

/// The slow run has read the state, and waits on a pipe while the other commits.
fn one_of_two_overlapping_runs_fails(lake: &Warehouse) {
    let job = "[state]\nname = 's'\n[[input]]\npath = '-'\nformat = 'jsonl'\n[[output]]\ntable = 't'\nif_exists = 'append'\n";
    lake.sandbox.write("job.toml", job.to_owned() + &lake.output());
    let start = || {
        let mut run = lake.sandbox.command(&["run", "job.toml"]).stdin(Stdio::piped()).spawn().unwrap();
        // More than a pipe holds, so the run is past its planning once this is written.
        let rows = format!("\"{}\"\n", "x".repeat(1000)).repeat(200);
        run.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
        run
    };
    let finish = |run: std::process::Child| Outcome::from(run.wait_with_output().unwrap());
    let slow = start();
    let mut killed = start();
    killed.kill().unwrap();
    finish(killed);
    finish(start()).succeeds();
    finish(slow).fails(1, "another program has changed it during this run");
    assert_eq!(lake.rows("SELECT count(*) FROM t"), ["200"]);
}

#[test]
fn a_merge_survives_a_crash_at_any_step() {
    merge_survives_each_step(Warehouse::delta);
}

#[test]
fn a_drop_that_is_killed_takes_the_state_with_the_tables_or_neither() {
    at_each_step(|step| {
        let lake = Warehouse::delta();
        let mut arrivals = Arrivals::at(&lake);
        arrivals.add_file();
        Outcome::of(&mut arrivals.load()).succeeds();
        let mut drop = lake.sandbox.command(&["tables", "drop", "lake", "orders"]);
        let crashed = Outcome::of(drop.env("JSONMILL_CRASH_AT", step.to_string()));
        arrivals.add_file();
        arrivals.finish_and_check();
        crashed.status.is_none()
    });
}

#[test]
fn a_merge_survives_random_kills() {
    merge_survives_random_kills(&Warehouse::delta());
}

#[test]
fn of_two_overlapping_runs_one_fails_and_a_killed_one_blocks_none() {
    one_of_two_overlapping_runs_fails(&Warehouse::delta());
}

#[test]
#[ignore = "needs tests/servers"]
fn a_merge_in_a_store_survives_crashes() {
    merge_survives_each_step(Warehouse::delta_in_store);
    merge_survives_random_kills(&Warehouse::delta_in_store());
}

#[test]
#[ignore = "needs tests/servers"]
fn of_two_overlapping_runs_in_a_store_one_fails() {
    one_of_two_overlapping_runs_fails(&Warehouse::delta_in_store());
}
