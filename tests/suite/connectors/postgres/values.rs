//! A column that a person has made gets the value as it came, or not at all.

use jsonmill_tests::{Outcome, Warehouse};

use super::{append_job, new_user};

const TYPES: &str =
    "CREATE DOMAIN cents AS numeric(8, 2); CREATE DOMAIN price AS cents; CREATE DOMAIN prices AS price[];
    CREATE TYPE sale AS (amount numeric(5, 2), day date); CREATE TYPE mood AS ENUM ('calm', 'cross')";

/// A type, a text that it holds, how that reads back, and texts that the server would change.
const COLUMNS: &[(&str, &str, &str, &[&str])] = &[
    (
        "timestamp",
        "2026-01-01T10:00:00+02:00",
        "2026-01-01 08:00:00",
        &["2026-01-01 10:00:00.0000001", "now"],
    ),
    (
        "timestamp(0)[]",
        "{2026-01-01T10:00:00+02:00}",
        r#"{"2026-01-01 08:00:00"}"#,
        &["{2026-01-01T10:00:00.5}"],
    ),
    ("tsrange", "[2026-01-01T10:00:00+02:00,)", r#"["2026-01-01 08:00:00",)"#, &["[now,)"]),
    ("daterange", "[2026-01-01,infinity)", "[2026-01-01,infinity)", &["[2026-01-01 10:00:00,)"]),
    ("time(0)", "4:05 pm", "16:05:00", &["10:00:00.7", "10:00:00+02", "2026-01-01 10:00:00", "now"]),
    ("timetz(1)", "10:00:00.50+02:00", "10:00:00.5+02", &["10:00:00.55+02"]),
    ("interval", "P1DT0.000001S", "1 day 00:00:00.000001", &["0.0000001 seconds"]),
    ("interval(0)", "PT90M", "01:30:00", &["1.5 seconds"]),
    ("interval day", "2 days", "2 days", &["2 days 3 hours"]),
    ("\"char\"", "y", "y", &["yes", "é"]),
    ("name", "é", "é", &["éééééééééééééééééééééééééééééééé"]),
    ("varchar(2)[]", r#"{"a,",NULL}"#, r#"{"a,",NULL}"#, &[r#"{"ab "}"#]),
    ("numeric(5,2)[]", "{{1.23},{4}}", "{{1.23},{4.00}}", &["{1.239}", "{{1},{\"1.239\"}}"]),
    ("real[]", "{1.5,NaN}", "{1.5,NaN}", &["{1.123456789}"]),
    ("boolean[]", "{t,false}", "{t,f}", &[]),
    ("price", "1.23", "1.23", &["1.239"]),
    ("price[]", "{1.23}", "{1.23}", &["{1.239}"]),
    ("prices", "{1.23}", "{1.23}", &["{1.239}"]),
    ("money", "1.25", "$1.25", &["1.255"]),
    ("sale", "(1.23,2026-01-01)", "(1.23,2026-01-01)", &["(1.239,2026-01-01)"]),
    ("mood", "calm", "calm", &[]),
    ("inet", "192.0.2.1", "192.0.2.1", &[]),
];

fn append(warehouse: &Warehouse, url: &str, text: &str) -> Outcome {
    warehouse.sandbox.write("job.toml", append_job(url));
    warehouse.sandbox.write("in.csv", format!("v\n\"{}\"\n", text.replace('"', "\"\"")));
    warehouse.sandbox.run(&[])
}

#[test]
#[ignore = "needs tests/servers"]
fn each_type_holds_the_same_value_or_refuses_it() {
    let warehouse = Warehouse::postgres();
    let url = warehouse.destination();
    warehouse.rows(TYPES);
    for &(declared, fitting, stored, changed) in COLUMNS {
        warehouse.rows(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (v {declared})"));
        append(&warehouse, &url, fitting).succeeds();
        for text in changed {
            append(&warehouse, &url, text).fails(1, "which can't hold");
        }
        assert_eq!(warehouse.rows("SELECT v FROM t"), [stored], "{declared}");
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn row_security_and_views_take_the_rows_that_they_allow() {
    let warehouse = Warehouse::postgres();
    let (user, url) = new_user(&warehouse, "clerk");
    warehouse.rows(&format!(
        "CREATE TABLE t (v integer); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY small ON t USING (v < 10); GRANT INSERT ON t TO {user}"
    ));
    append(&warehouse, &url, "1").succeeds();
    append(&warehouse, &url, "10").fails(1, "row-level security policy");

    warehouse.rows(
        "ALTER TABLE t RENAME TO base; CREATE VIEW t AS SELECT * FROM base WHERE v < 5 WITH CHECK OPTION",
    );
    append(&warehouse, &warehouse.destination(), "2").succeeds();
    append(&warehouse, &warehouse.destination(), "5").fails(1, "check option");
    assert_eq!(warehouse.rows("SELECT v FROM base ORDER BY v"), ["1", "2"]);
}

/// What is wrong with the second of three rows, the table that refuses it, and a part of the reason.
const REFUSALS: &[(&str, &str, &str)] = &[
    ("1.5", "CREATE TABLE t (v integer)", "can't hold `1.5`"),
    ("1.5", "CREATE TABLE t (v interval(0))", "can't hold `1.5`"),
    ("many", "CREATE TABLE t (v interval(0))", "invalid input syntax"),
    ("99999", "CREATE TABLE t (v smallint)", "out of range"),
    ("1", "CREATE TABLE t (v integer UNIQUE)", "duplicate key"),
    ("2", "CREATE TABLE t (v integer CONSTRAINT is_odd CHECK (v % 2 = 1))", "is_odd"),
    (
        "2",
        "CREATE TABLE t (v integer);
         CREATE FUNCTION odd() RETURNS trigger AS 'BEGIN IF NEW.v = 2 THEN RAISE ''it is even''; END IF; RETURN NEW; END' LANGUAGE plpgsql;
         CREATE TRIGGER odd BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION odd()",
        "it is even",
    ),
    (
        "2",
        "CREATE TABLE base (v integer); CREATE VIEW t AS SELECT * FROM base WHERE v <> 2 WITH CHECK OPTION",
        "check option",
    ),
];

#[track_caller]
fn assert_second_row_rejected(warehouse: &Warehouse, url: &str, value: &str, reason: &str) {
    let sandbox = &warehouse.sandbox;
    sandbox.write("job.toml", append_job(url) + "[rejects]\npath = 'rejects.jsonl'");
    sandbox.write("in.csv", format!("v\n1\n{value}\n3\n"));
    sandbox.run(&[]).succeeds();
    let rejects = sandbox.rows("rejects.jsonl");
    assert_eq!(rejects.len(), 1, "{rejects:?}");
    assert_eq!(rejects[0]["line"], 3);
    assert!(rejects[0]["error_message"].as_str().unwrap().contains(reason), "{rejects:?}");
    assert_eq!(warehouse.rows("SELECT count(*) FROM t"), ["2"], "{reason}");
}

#[test]
#[ignore = "needs tests/servers"]
fn a_refused_row_is_rejected_and_the_others_land() {
    for new_warehouse in [Warehouse::postgres, Warehouse::pgbouncer] {
        let warehouse = new_warehouse();
        for (value, table, reason) in REFUSALS {
            warehouse.rows(&format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {table}"));
            assert_second_row_rejected(&warehouse, &warehouse.destination(), value, reason);
        }
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn a_policy_rejects_rows_but_a_missing_grant_fails_the_job() {
    let warehouse = Warehouse::postgres();
    let (user, url) = new_user(&warehouse, "clerk");
    warehouse.rows(&format!(
        "CREATE TABLE t (v integer); ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY odd ON t USING (v <> 2); GRANT INSERT ON t TO {user}"
    ));
    assert_second_row_rejected(&warehouse, &url, "2", "row-level security policy");
    warehouse.rows(&format!("REVOKE INSERT ON t FROM {user}"));
    warehouse.sandbox.run(&[]).fails(1, "permission denied");
    warehouse.rows("ALTER TABLE t DISABLE ROW LEVEL SECURITY");
    warehouse.sandbox.run(&[]).fails(1, "permission denied");
}
