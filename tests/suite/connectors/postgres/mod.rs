mod commits;
mod front;
mod pooling;
mod settings;
mod users;
mod values;

use jsonmill_tests::{Outcome, Sandbox, Warehouse};

use super::eventually;
use crate::{crashes, merging};

#[test]
#[ignore = "needs tests/servers"]
fn merged_days_equal_the_model() {
    (1..=6).for_each(|seed| merging::days_equal_the_winning_versions(&Warehouse::postgres(), seed));
    merging::tabulated_days_equal_the_last_versions(&Warehouse::postgres(), 1);
}

#[test]
#[ignore = "needs tests/servers"]
fn crashes_leave_each_record_once() {
    crashes::each_step_leaves_each_record_once(Warehouse::postgres);
    crashes::random_kills_leave_each_record_once(&Warehouse::postgres(), 200);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_run_outlasts_restarts_of_the_server() {
    let warehouse = Warehouse::postgres_to_restart();
    warehouse.rows("CREATE TABLE t (id bigint)");
    // Keeps each transaction open for a while: half of it in the load, and half in the commit.
    warehouse.rows(
        "CREATE FUNCTION slow() RETURNS trigger AS 'BEGIN PERFORM pg_sleep(0.005); RETURN NULL; END' LANGUAGE plpgsql;
         CREATE TRIGGER early AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION slow();
         CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION slow()",
    );
    crashes::load_database(&warehouse);
    crashes::write_files(&warehouse.sandbox, 0..30);
    // A busy machine may take longer to recover than the usual retries last.
    warehouse
        .sandbox
        .write("job.toml", warehouse.sandbox.read("job.toml").replace("url =", "retries = 9\nurl ="));
    let mut run = warehouse.sandbox.command(&["run", "job.toml"]).spawn().unwrap();
    for (rows, statement) in [(20, "COPY"), (100, "COMMIT"), (200, "COMMIT")] {
        let query = format!(
            "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND (SELECT count(*) FROM t) >= {rows}"
        );
        eventually(|| {
            assert_eq!(run.try_wait().unwrap(), None, "the run has ended before the restart");
            !warehouse
                .rows(&format!("SELECT 1 WHERE EXISTS ({query} AND query LIKE '{statement}%')"))
                .is_empty()
        });
        warehouse.restart();
    }
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
    crashes::assert_each_once(&warehouse, 30);
}

fn load(warehouse: &Warehouse, lines: &str, options: &str) -> Outcome {
    let step = "[[step]]\nuse = 'json-query'\nmode = 'explode'\nquery = 'json'\nextract_attributes = true";
    let job = format!(
        "[rejects]\n[[input]]\npath = 'in.jsonl'\n{step}\n[[output]]\ntable = 't'\n{}\n{options}",
        warehouse.output()
    );
    warehouse.sandbox.write("job.toml", job);
    warehouse.sandbox.write("in.jsonl", lines);
    warehouse.sandbox.run(&[])
}

#[test]
#[ignore = "needs tests/servers"]
fn every_type_makes_the_round_trip() {
    let warehouse = Warehouse::postgres();
    let query = r#"SELECT -9007199254740993 AS i, 0.1::float8 AS f, 1234567890123456789012.10 AS n, true AS b,
        DATE '2026-01-31' AS d, TIMESTAMPTZ '2026-01-31 12:00:00.000001+01' AS t, E'a\t\\N\n"é' AS "x""); --",
        '{"a": [1.10]}'::jsonb AS j, ARRAY[1, NULL] AS a, '\xff'::bytea AS y, NULL::text AS z;"#;
    let input = |query: &str| format!("[[input]]\n{}\nquery = '''{query}'''\n", warehouse.output());
    warehouse.sandbox.write(
        "job.toml",
        format!("{}[[output]]\n{}\nschema = 'o d'\ntable = 't'", input(query), warehouse.output()),
    );
    warehouse.sandbox.run(&[]).succeeds();
    let types = warehouse.rows("SELECT string_agg(udt_name, ' ' ORDER BY ordinal_position) FROM information_schema.columns WHERE table_name = 't'");
    assert_eq!(types, ["int8 float8 numeric bool date timestamptz text jsonb jsonb text text"]);
    warehouse.sandbox.write("job.toml", input("SELECT * FROM \"o d\".t"));
    let row = r#"{"i":-9007199254740993,"f":0.1,"n":1234567890123456789012.10,"b":true,"d":"2026-01-31","t":"2026-01-31T11:00:00.000001Z","x\"); --":"a\t\\N\n\"é","j":{"a":[1.10]},"a":[1,null],"y":"/w==","z":null}"#;
    assert_eq!(warehouse.sandbox.run(&[]).succeeds().stdout.trim_end(), row);
    warehouse.sandbox.write(
        "job.toml",
        input("SELECT g, 'NaN'::float8 / g AS f FROM generate_series(1, 5000) g") + "[rejects]",
    );
    assert!(warehouse.sandbox.run(&[]).succeeds().stderr.contains("5000 rows rejected"));
}

#[test]
#[ignore = "needs tests/servers"]
fn nothing_is_cut_or_rounded() {
    let warehouse = Warehouse::postgres();
    let long = "n".repeat(70);
    let lines =
        format!("{{\"{long}1\":1,\"{long}2\":\"\\\\u0000\"}}\n{{\"{long}1\":2,\"{long}2\":\"\\u0000\"}}\n");
    for options in ["", "if_exists = 'append'"] {
        assert!(
            load(&warehouse, &lines, &format!("drop = ['json', 'json_type', 'json_index']\n{options}"))
                .succeeds()
                .stderr
                .contains("1 row rejected")
        );
    }
    assert_eq!(warehouse.rows("SELECT * FROM t"), ["1|\\u0000", "1|\\u0000"]);
    warehouse.rows("DROP TABLE t; CREATE TABLE t (price numeric(6, 2))");
    let options = "columns = ['price']\nif_exists = 'append'";
    let prices = "{\"price\":1.25}\n{\"price\":1.255}";
    assert!(load(&warehouse, prices, options).succeeds().stderr.contains("1 row rejected"));
    assert_eq!(warehouse.rows("SELECT price FROM t"), ["1.25"]);
    warehouse.sandbox.write("job.toml", warehouse.sandbox.read("job.toml").replace("[rejects]", ""));
    warehouse.sandbox.run(&[]).fails(1, "\"price\" is numeric(6,2), which can't hold `1.255`");
    assert_eq!(warehouse.rows("SELECT price FROM t"), ["1.25"]);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_wrong_login_is_one_line_without_the_secret() {
    let warehouse = Warehouse::postgres();
    warehouse.sandbox.write("in.json", "{\"id\":1}");
    for (right, wrong, saying) in [
        ("dummy-secret", "dummy-secret2", "password authentication failed"),
        ("root.crt", "stranger.crt", "is not trusted"),
        ("127.0.0.1", "localhost", "not for the host"),
        ("?sslmode=verify-full&", "?#", "`url` is not as in"),
    ] {
        let outcome = warehouse.sandbox.jsonmill(&[
            "tabulate",
            "in.json",
            "-o",
            &warehouse.destination().replace(right, wrong),
        ]);
        let is_clear = outcome.stderr.contains(saying) && outcome.stderr.lines().count() == 1;
        assert!(
            is_clear && outcome.status != Some(0) && !outcome.stderr.contains("secret"),
            "{}",
            outcome.stderr
        );
    }
}

#[test]
#[cfg_attr(not(feature = "whole-workspace"), ignore = "needs --workspace")]
fn a_password_in_the_job_is_never_shown() {
    let sandbox = Sandbox::with_connectors(&["postgres"]);
    let job = "[[input]]\nuse = 'postgres'\nretries = 1\nquery = 'SELECT 1'\nurl = 'postgresql://me:hush@127.0.0.1:1/db";
    for (ending, status, saying) in
        [("'", 1, "(tried 2 times)"), ("?sslmode=on'", 2, "me:****@"), ("", 2, "invalid TOML")]
    {
        sandbox.write("job.toml", format!("{job}{ending}"));
        let outcome = sandbox.run(&["--report", "report.json"]).fails(status, saying);
        assert!(!(outcome.stderr + &sandbox.read("report.json")).contains("hush"));
    }
}

/// The port of the server itself.
fn server_port() -> u16 {
    let url = jsonmill_tests::server_setting("POSTGRES_URL");
    url.split_once("127.0.0.1:").unwrap().1.split('/').next().unwrap().parse().unwrap()
}

fn database_name(warehouse: &Warehouse) -> String {
    warehouse.rows("SELECT current_database()").remove(0)
}

/// Makes a user without any rights. Gives its name, which is unique on the server, and its URL.
fn new_user(warehouse: &Warehouse, name: &str) -> (String, String) {
    let user = format!("{name}_{}", database_name(warehouse));
    warehouse.rows(&format!("CREATE ROLE {user} LOGIN PASSWORD 'dummy-secret'"));
    let url = warehouse.destination().replace("//tester:", &format!("//{user}:"));
    (user, url)
}

/// A job that appends in.csv to the table `t`.
fn append_job(url: &str) -> String {
    format!(
        "[[input]]\npath = 'in.csv'\n[[output]]\nuse = 'postgres'\nurl = \"{url}\"\ntable = 't'\nif_exists = 'append'\n"
    )
}
