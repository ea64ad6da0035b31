//! Behind PgBouncer in transaction mode, where nothing outlives a transaction.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use jsonmill_tests::{Outcome, Warehouse};

use super::front::Front;
use super::{append_job, database_name};
use crate::connectors::eventually;
use crate::merging;

#[test]
#[ignore = "needs tests/servers"]
fn merged_days_equal_the_model() {
    merging::days_equal_the_winning_versions(&Warehouse::pgbouncer(), 1);
    merging::tabulated_days_equal_the_last_versions(&Warehouse::pgbouncer(), 2);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_run_leaves_nothing_on_the_pooled_connections() {
    const LEFT: &str = "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
        UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT name FROM pg_cursors
        UNION ALL SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
    let warehouse = Warehouse::pgbouncer();
    warehouse.rows("CREATE TYPE mood AS ENUM ('calm')");
    let input = format!("[[input]]\n{}\nquery = \"SELECT 1 AS id, 'calm'::mood\"", warehouse.output());
    let output =
        format!("[[output]]\n{}\ntable = 't'\nif_exists = 'merge'\nkey = ['id']", warehouse.output());
    warehouse.sandbox.write("job.toml", format!("[state]\nname = 'moods'\n{input}\n{output}"));
    for _ in 0..3 {
        warehouse.sandbox.run(&[]).succeeds();
        // Each query gets the pool's next connection.
        for _ in 0..4 {
            assert_eq!(warehouse.rows(LEFT), [""; 0]);
        }
    }
    assert_eq!(warehouse.rows("TABLE t"), ["1|calm"]);
}

const HOLDERS: &str = "FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()";

/// Starts a run that holds its state until its standard input ends.
fn start_holder(warehouse: &Warehouse, url: &str) -> Child {
    let job = append_job(url).replace("'in.csv'", "'-'");
    warehouse.sandbox.write("job.toml", format!("[state]\nname = 'feed'\n{job}"));
    let run = warehouse.sandbox.command(&["run", "job.toml"]).stdin(Stdio::piped()).spawn().unwrap();
    eventually(|| !warehouse.rows(&format!("SELECT pid {HOLDERS}")).is_empty());
    run
}

fn finish_holder(warehouse: &Warehouse, mut run: Child) {
    run.stdin.take().unwrap().write_all(b"1\n").unwrap();
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["1"]);
    warehouse.sandbox.run(&[]).succeeds();
}

#[test]
#[ignore = "needs tests/servers"]
fn the_lock_outlasts_limits_on_idle_transactions_and_keeps_no_snapshot() {
    let warehouse = Warehouse::postgres();
    let database = database_name(&warehouse);
    warehouse.rows(&format!(
        "ALTER DATABASE {database} SET idle_in_transaction_session_timeout = '400ms';
         ALTER DATABASE {database} SET default_transaction_isolation = 'repeatable read'"
    ));
    let front = Front::start(&warehouse.sandbox, "idle_transaction_timeout = 2");
    let url = format!("postgresql://tester:dummy-secret@127.0.0.1:{}/{database}", front.port);
    let run = start_holder(&warehouse, &url);
    let holder = warehouse.rows(&format!("SELECT pid {HOLDERS}"));
    std::thread::sleep(Duration::from_secs(2));
    warehouse.sandbox.run(&[]).fails(1, "another run is using the state");
    assert_eq!(warehouse.rows(&format!("SELECT pid {HOLDERS}")), holder);
    eventually(|| warehouse.rows(&format!("SELECT backend_xid, backend_xmin {HOLDERS}")) == ["NULL|NULL"]);
    finish_holder(&warehouse, run);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_killed_run_keeps_no_later_one_out() {
    let warehouse = Warehouse::pgbouncer();
    let mut run = start_holder(&warehouse, &warehouse.destination());
    run.kill().unwrap();
    run.wait().unwrap();
    warehouse.sandbox.run(&[]).succeeds();
}

#[test]
#[ignore = "needs tests/servers"]
fn a_lost_lock_is_taken_again() {
    let warehouse = Warehouse::pgbouncer();
    let run = start_holder(&warehouse, &warehouse.destination());
    let lost = warehouse.rows(&format!("SELECT pid {HOLDERS}")).remove(0);
    warehouse.rows(&format!("SELECT pg_terminate_backend({lost})"));
    eventually(|| !warehouse.rows(&format!("SELECT pid {HOLDERS} AND pid <> {lost}")).is_empty());
    warehouse.sandbox.run(&[]).fails(1, "another run is using the state");
    finish_holder(&warehouse, run);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_run_whose_lock_another_has_used_commits_nothing() {
    let warehouse = Warehouse::pgbouncer();
    let sandbox = &warehouse.sandbox;
    let mut run = start_holder(&warehouse, &warehouse.destination());
    // More than a pipe holds, so the run has read its state by the time that this returns.
    run.stdin.as_ref().unwrap().write_all(&b"1\n".repeat(100_000)).unwrap();
    sandbox.shell(&format!("kill -STOP {}", run.id())).succeeds();
    warehouse.rows(&format!("SELECT pg_terminate_backend(pid) {HOLDERS}"));
    let other = sandbox.shell("echo 2 | $JSONMILL run job.toml");
    sandbox.shell(&format!("kill -CONT {}", run.id())).succeeds();
    other.succeeds();
    drop(run.stdin.take());
    Outcome::from(run.wait_with_output().unwrap()).fails(1, "has changed it during this run");
    assert_eq!(warehouse.rows("TABLE t"), ["2"]);
}
