//! `host = { .. }` together with signals, commits and the state. The engine's own tests have the rest.

use std::io::Write;
use std::process::Stdio;

use super::project::{stop, wait_until, with_job, with_step};

const STUCK_AT_THREE: &str = "
@jsonmill.step(adds={'x': 'integer'})
def mine(row):
    if row['n'] == 3 and os.path.exists('outage'):
        open('stuck', 'w').close()
        time.sleep(600)
    return {'x': row['n']}";

#[test]
fn a_time_out_leaves_rows_and_state_as_they_were() {
    let job = "[state]\nname = 'daily'\n[[input]]\npath = '*.csv'\nincremental = true\ntypes = { n = 'integer' }\n\
        [[step]]\nuse = 'mine'\nhost = { concurrency = 2, timeout_seconds = 2 }\n\
        [[output]]\npath = 'out.sqlite'\ntable = 't'\nif_exists = 'append'";
    let sandbox = with_job(STUCK_AT_THREE, job);
    sandbox.run(&[]).succeeds();

    sandbox.write("later.csv", "n\n5\n3\n6\n");
    sandbox.write("outage", "");
    sandbox.run(&[]).fails(1, "step `mine` failed at later.csv, line 3: a call took more than 2 s");
    assert_eq!(sandbox.query("out.sqlite", "select x from t"), ["1", "2", "3", "4"]);

    std::fs::remove_file(sandbox.path("outage")).unwrap();
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("out.sqlite", "select x from t"), ["1", "2", "3", "4", "5", "3", "6"]);
}

#[test]
fn ctrl_c_ends_a_run_whose_calls_are_waiting() {
    for host in ["host = { concurrency = 4 }", "host = { timeout_seconds = 600 }"] {
        let sandbox = with_step(STUCK_AT_THREE, host);
        sandbox.write("outage", "");
        let run = sandbox.command(&["run", "job.toml"]).spawn().unwrap();
        wait_until(|| sandbox.path("stuck").exists());
        let outcome = stop(&sandbox, run, "INT");
        assert!(outcome.stderr.contains("interrupted"), "{}", outcome.stderr);
        assert_eq!(sandbox.read("out.jsonl"), "old");
    }
}

#[test]
fn rows_that_trickle_in_are_in_the_step_at_once_and_are_committed_in_order() {
    let source = "
@jsonmill.step(adds={'x': 'integer'})
def mine(row):
    open(f\"began-{row['json']}\", 'w').close()
    while not os.path.exists('began-4'):
        time.sleep(0.01)
    return {'x': row['json']}";
    let job = "[commit]\nrows = 1\n[[input]]\npath = '-'\n[[step]]\nuse = 'mine'\nhost = { concurrency = 4 }\n\
        [[output]]\npath = 'out.sqlite'\ntable = 't'\nif_exists = 'append'";
    let sandbox = with_job(source, job);
    let mut run =
        sandbox.command(&["run", "job.toml", "--threads", "1"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = run.stdin.take().unwrap();
    for number in 1..=4 {
        writeln!(stdin, "{number}").unwrap();
        wait_until(|| sandbox.path(&format!("began-{number}")).exists());
    }
    drop(stdin);
    assert!(run.wait_with_output().unwrap().status.success());
    assert_eq!(sandbox.query("out.sqlite", "select x from t"), ["1", "2", "3", "4"]);
}
