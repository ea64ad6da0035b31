//! A stream that is left running: its rejects and their replay, its lag, and its state as the job changes.

use std::time::Duration;

use jsonmill_tests::{Dice, Outcome, Sandbox, Warehouse, server_setting};

use super::eventually;
use super::kafka::Topic;
use crate::replay;
use crate::watching::{Running, scrape};

const TO_TABLE: &str = "[[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'\n";

#[test]
fn the_lag_of_a_topic_is_a_metric() {
    let mut topic = Topic::new();
    topic.send_orders(9);
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    sandbox
        .write("job.toml", format!("state.name = 's'\ncommit.seconds = 0.1\n{}{TO_TABLE}", topic.input("")));
    let mut run = Running::start(&sandbox, &["--metrics", "0"]);
    let address = run.metrics_address();
    eventually(|| {
        let metrics = scrape(&address);
        metrics.get(r#"jsonmill_input_lag_rows{input="input"}"#) == Some(&0.0)
            && metrics.get(r#"jsonmill_output_rows_total{output="o.sqlite (t)"}"#) == Some(&9.0)
    });
}

#[test]
fn a_renamed_input_keeps_its_offsets_unless_it_has_changed_too() {
    let mut topic = Topic::new();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    let mut run = |options: &str| {
        topic.send_orders(2);
        let input = topic.input(&format!("until = 'end'\n{options}"));
        sandbox.write("job.toml", format!("state.name = 's'\n{input}{TO_TABLE}"));
        sandbox.run(&[])
    };
    run("").succeeds();
    run("name = 'orders'").succeeds();
    run("name = 'sales'\nstart = 'earliest'").fails(1, "positions for the input `orders`");
    run("name = 'orders'\nstart = 'earliest'").succeeds();
    run("name = 'sales'\nstart = 'earliest'").succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT count(*) FROM t"), ["10"]);
}

#[test]
fn a_message_that_is_too_large_to_send_is_rejected() {
    let topic = Topic::new();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    let job = format!(
        "rejects.path = 'rejects.jsonl'\n[[input]]\npath = 'in.jsonl'\n[[output]]\nuse = 'kafka'\nbrokers = '{}'\n\
         topic = 'orders'\nconfig = {{ 'message.max.bytes' = 2000 }}",
        topic.cluster.bootstrap_servers()
    );
    sandbox.write("job.toml", job);
    sandbox.write("in.jsonl", format!("1\n\"{}\"\n3\n", "x".repeat(3000)));
    assert!(sandbox.run(&[]).succeeds().stderr.contains("2 rows, 1 rejected"));
    assert_eq!(sandbox.rows("rejects.jsonl")[0]["line"], 2);
}

#[test]
fn a_secret_in_a_kept_record_is_stored_as_a_hash_and_replayed_as_it_was() {
    const TOKEN: &str = "dummy-token-123";
    let topic = Topic::new();
    topic.send(0, Some(format!(r#"{{"n":"one","link":"/next?key={TOKEN}"}}"#).as_bytes()));
    topic.flush();
    let sandbox = Sandbox::with_connectors(&["kafka"]);
    let job = format!(
        "state.name = 's'\nrejects.replay = 'replay.jsonl'\n{}[[step]]\nuse = 'select'\n\
         columns = [{{ as = 'n', expr = 'json.n::integer' }}, {{ as = 'link', expr = 'json.link::string' }}]\n{TO_TABLE}",
        topic.input("until = 'end'\nconfig = { 'client.id' = '${env:TOKEN}' }")
    );
    sandbox.write("job.toml", job);
    let with_token =
        |command, token| Outcome::of(sandbox.command(&[command, "job.toml"]).env("TOKEN", token)).succeeds();
    with_token("run", TOKEN);
    with_token("replay", TOKEN);
    assert!(!sandbox.read("replay.jsonl").contains(TOKEN));

    sandbox.write("replay.jsonl", sandbox.read("replay.jsonl").replace("\"one\"", "1"));
    assert!(with_token("replay", "another-token").stderr.contains("a secret that the job no longer has"));
    with_token("replay", TOKEN);
    assert_eq!(sandbox.query("o.sqlite", "SELECT link FROM t"), [format!("/next?key={TOKEN}")]);
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_has_each_kept_record_once_after_a_crash() {
    replay::a_crash_at_any_step_of_a_run_keeps_each_record_once(Warehouse::postgres);
    replay::a_crash_at_any_step_of_a_replay_lands_each_record_once(Warehouse::postgres);
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_gets_no_old_record_over_a_newer_one() {
    replay::a_replay_puts_no_old_record_over_a_newer_one(Warehouse::postgres);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_kept_record_whose_key_postgres_refuses_holds_up_no_other() {
    const KEY: &str = "00000000-0000-0000-0000-000000000001";
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    warehouse.rows("CREATE TABLE t (id uuid PRIMARY KEY)");
    let output = format!("{}\ntable = 't'\nif_exists = 'merge'\nkey = 'id'", warehouse.output());
    sandbox.write(
        "job.toml",
        format!("rejects.replay = 'replay.jsonl'\n[[input]]\npath = 'in.csv'\n[[output]]\n{output}"),
    );
    sandbox.write("in.csv", "id\nfirst\nsecond\n");
    sandbox.run(&[]).succeeds();
    sandbox.write("replay.jsonl", sandbox.read("replay.jsonl").replace("second", KEY));
    assert!(sandbox.jsonmill(&["replay", "job.toml"]).succeeds().stderr.contains("; 1 row rejected"));
    assert_eq!(warehouse.rows("SELECT id FROM t"), [KEY]);
    assert_eq!(sandbox.rows("replay.jsonl").len(), 1);
}

#[test]
#[ignore = "needs tests/servers"]
fn the_objects_of_an_unfinished_commit_go() {
    server_setting("AWS_ENDPOINT_URL");
    for step in 1.. {
        let folder = format!("s3://examples/unfinished-{}-{step}", std::process::id());
        let sandbox = Sandbox::with_connectors(&["s3"]);
        let job = format!(
            "state = {{ name = 's', path = 's.state' }}\ncommit.rows = 1\n[[input]]\npath = 'in/*.csv'\n\
             incremental = true\n[[output]]\npath = '{folder}/{{part}}/{{commit}}.csv'"
        );
        sandbox.write("job.toml", job);
        sandbox.write("in/later.csv", "part\na\nb\n");
        let crashed =
            Outcome::of(sandbox.command(&["run", "job.toml"]).env("JSONMILL_CRASH_AT", step.to_string()));
        sandbox.write("in/earlier.csv", "part\nc\n");
        sandbox.run(&[]).succeeds();
        sandbox.write("job.toml", format!("[[input]]\npath = '{folder}/*/*.csv'"));
        assert_eq!(sandbox.run(&[]).succeeds().stdout.lines().count(), 3, "after a crash at step {step}");
        if crashed.status.is_some() {
            break;
        }
    }
}

/// Kills the command at a random time, unless it ends before.
fn kill_within(sandbox: &Sandbox, arguments: &[&str], millis: u64, dice: &mut Dice) {
    let mut run = sandbox.command(arguments).spawn().unwrap();
    std::thread::sleep(Duration::from_millis(dice.below(millis)));
    run.kill().unwrap();
    let outcome = Outcome::from(run.wait_with_output().unwrap());
    assert!(matches!(outcome.status, None | Some(0)), "{}", outcome.stderr);
}

#[test]
#[ignore = "needs tests/servers"]
fn messages_that_break_a_constraint_land_once_when_it_is_gone() {
    let kills = std::env::var("JSONMILL_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let warehouse = Warehouse::postgres();
    let sandbox = &warehouse.sandbox;
    sandbox.install("kafka");
    warehouse.rows("CREATE TABLE t (id bigint CONSTRAINT picky CHECK (id % 100 <> 7))");
    let mut topic = Topic::new();
    for (file, until) in [("job.toml", "never"), ("rest.toml", "end")] {
        let job = format!(
            "state.name = 's'\ncommit = {{ rows = 40, seconds = 0.05 }}\nrejects.replay = 'replay.jsonl'\n{}\
             [[step]]\nuse = 'select'\ncolumns = [{{ as = 'id', expr = 'json.id::integer' }}]\n\
             [[output]]\n{}\ntable = 't'\nif_exists = 'append'",
            topic.input(&format!("until = '{until}'")),
            warehouse.output()
        );
        sandbox.write(file, job);
    }
    let mut dice = Dice::seeded(11);
    for _ in 0..kills {
        topic.send_orders(100);
        kill_within(sandbox, &["run", "job.toml"], 1500, &mut dice);
        wait_for_the_server_to_notice(&warehouse);
    }
    sandbox.jsonmill(&["run", "rest.toml"]).succeeds();
    let counts = || warehouse.rows("SELECT count(*), count(DISTINCT id) FROM t");
    assert_eq!(counts(), [format!("{0}|{0}", kills * 99)]);
    assert_eq!(sandbox.rows("replay.jsonl").len(), kills);

    warehouse.rows("ALTER TABLE t DROP CONSTRAINT picky");
    for _ in 0..kills.min(20) {
        kill_within(sandbox, &["replay", "job.toml"], 500, &mut dice);
        wait_for_the_server_to_notice(&warehouse);
    }
    sandbox.jsonmill(&["replay", "job.toml"]).succeeds();
    assert_eq!(counts(), [format!("{0}|{0}", kills * 100)]);
    assert_eq!(sandbox.read("replay.jsonl"), "");
}

/// It holds a killed run's lock on the state until then.
fn wait_for_the_server_to_notice(warehouse: &Warehouse) {
    let others = "SELECT count(*) FROM pg_stat_activity \
        WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
    eventually(|| warehouse.rows(others) == ["0"]);
}
