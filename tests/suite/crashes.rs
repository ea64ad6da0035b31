//! A run is killed at each step of its commits, and at random, and then run again.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, Instant};

use jsonmill_tests::{Dice, Outcome, Sandbox, Warehouse};

const ROWS_IN_A_FILE: usize = 20;

/// Appends, so that a repeated record would show.
fn write_job(sandbox: &Sandbox, state: &str, output: &str) {
    let job = format!(
        "[state]\nname = 'load'\n{state}\n[commit]\nrows = {ROWS_IN_A_FILE}\n\
         [[input]]\npath = 'in/*.csv'\nincremental = true\ntypes = {{ id = 'integer' }}\n[[output]]\n{output}"
    );
    sandbox.write("job.toml", job);
}

pub fn write_files(sandbox: &Sandbox, numbers: std::ops::Range<usize>) {
    for number in numbers {
        let ids: String =
            (0..ROWS_IN_A_FILE).map(|row| format!("{}\n", number * ROWS_IN_A_FILE + row)).collect();
        sandbox.write(&format!("in/{number:05}.csv"), format!("id\n{ids}"));
    }
}

pub fn load_database(warehouse: &Warehouse) {
    write_job(&warehouse.sandbox, "", &format!("{}\ntable = 't'\nif_exists = 'append'", warehouse.output()));
}

fn load_files(sandbox: &Sandbox) {
    let outputs = "path = 'out/{commit}.csv'\n[[output]]\nfrom = 'input'\npath = 'copy/{commit}.jsonl'";
    write_job(sandbox, "path = 'load.state'", outputs);
}

pub fn assert_each_once(warehouse: &Warehouse, files: usize) {
    let count = files * ROWS_IN_A_FILE;
    assert_eq!(warehouse.rows("SELECT count(*), count(DISTINCT id) FROM t"), [format!("{count}|{count}")]);
}

fn assert_none_missing(sandbox: &Sandbox, files: usize) {
    for folder in ["out", "copy"] {
        let mut ids = BTreeSet::new();
        for name in sandbox.list(folder) {
            let text = sandbox.read(&format!("{folder}/{name}"));
            assert!(!name.starts_with('.') && text.ends_with('\n'), "{name} is left over");
            ids.extend(text.lines().filter(|line| *line != "id").map(str::to_owned));
        }
        assert_eq!(ids.len(), files * ROWS_IN_A_FILE);
    }
}

/// False once the run has fewer steps than that.
fn crash_and_resume(sandbox: &Sandbox, step: usize) -> bool {
    write_files(sandbox, 0..3);
    let crashed =
        Outcome::of(sandbox.command(&["run", "job.toml"]).env("JSONMILL_CRASH_AT", step.to_string()));
    sandbox.run(&[]).succeeds();
    crashed.status.is_none()
}

pub fn at_each_step(mut crashes: impl FnMut(usize) -> bool) {
    let steps = (1..).take_while(|step| crashes(*step)).count();
    // Only a build for debugging can be told to crash.
    assert!(steps >= 9 || std::env::var_os("JSONMILL_BINARY").is_some() || !cfg!(debug_assertions));
}

/// `next_run` brings new input and gives the command, so that there is always work to interrupt.
pub fn kill_at_random(kills: usize, mut next_run: impl FnMut() -> Command) {
    let mut dice = Dice::seeded(7);
    let mut killed = 0;
    let mut first_run = next_run();
    let started = Instant::now();
    Outcome::of(&mut first_run).succeeds();
    // It follows the machine's load, so that most runs are killed and some get to their end.
    let mut window = started.elapsed().as_micros() as u64;
    while killed < kills {
        let mut run = next_run().spawn().unwrap();
        std::thread::sleep(Duration::from_micros(dice.below(window)));
        run.kill().unwrap();
        match Outcome::from(run.wait_with_output().unwrap()) {
            Outcome { status: None, .. } => (killed, window) = (killed + 1, window + window / 32),
            ended => {
                ended.succeeds();
                window -= window / 5;
            }
        }
    }
}

/// Gives the number of files.
fn kill_job_at_random(sandbox: &Sandbox, kills: usize) -> usize {
    let mut files = 0;
    kill_at_random(kills, || {
        write_files(sandbox, files..files + 2);
        files += 2;
        sandbox.command(&["run", "job.toml"])
    });
    sandbox.run(&[]).succeeds();
    files
}

pub fn each_step_leaves_each_record_once(new_warehouse: impl Fn() -> Warehouse) {
    at_each_step(|step| {
        let warehouse = new_warehouse();
        load_database(&warehouse);
        let has_crashed = crash_and_resume(&warehouse.sandbox, step);
        assert_each_once(&warehouse, 3);
        has_crashed
    });
}

pub fn random_kills_leave_each_record_once(warehouse: &Warehouse, kills: usize) {
    load_database(warehouse);
    assert_each_once(warehouse, kill_job_at_random(&warehouse.sandbox, kills));
}

#[test]
fn sqlite_has_each_record_once_after_a_crash_at_any_step() {
    each_step_leaves_each_record_once(Warehouse::sqlite);
}

#[test]
fn sqlite_has_each_record_once_after_random_kills() {
    random_kills_leave_each_record_once(&Warehouse::sqlite(), 200);
}

#[test]
fn files_miss_no_record_after_a_crash_at_any_step() {
    at_each_step(|step| {
        let sandbox = Sandbox::with(&[]);
        load_files(&sandbox);
        let has_crashed = crash_and_resume(&sandbox, step);
        assert_none_missing(&sandbox, 3);
        has_crashed
    });
}

#[test]
fn files_miss_no_record_after_random_kills() {
    let sandbox = Sandbox::with(&[]);
    load_files(&sandbox);
    assert_none_missing(&sandbox, kill_job_at_random(&sandbox, 200));
}
