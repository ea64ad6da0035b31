//! `tabulate` and `tables` on a lake.

use std::process::Command;

use jsonmill_tests::{Outcome, Warehouse};

use super::sorted_rows;

fn merge_command(warehouse: &Warehouse, files: &str, flags: &[&str]) -> Command {
    let mut command = warehouse.sandbox.command(&["tabulate", files, "--merge"]);
    command.args(flags).args(warehouse.destination_flags());
    command
}

const NAMED: [&str; 4] = ["--name", "t", "--key", "id"];

fn merge(lake: &Warehouse, records: &str, flags: &[&str]) -> Outcome {
    lake.sandbox.write("day.jsonl", records);
    Outcome::of(&mut merge_command(lake, "day.jsonl", flags))
}

#[test]
fn names_are_made_fit_and_types_grow_also_in_a_key() {
    let lake = Warehouse::delta();
    let flags = ["--name", "t", "--key", "the id"];
    merge(&lake, r#"{"the id":1,"a b":"x","a_b":"y","f(x)":1,"parts":[2]}"#, &flags).succeeds();
    merge(&lake, "{\"the id\":1,\"f(x)\":0.25,\"a b\":\"z\",\"parts\":[3]}\n{\"the id\":1.5}", &flags)
        .succeeds();
    let query = "SELECT CAST(the_id AS real), a_b, a_b_2, CAST(f_x_ AS real) FROM t";
    assert_eq!(sorted_rows(&lake, query), ["1.0|NULL|z|0.25", "1.5|NULL|NULL|NULL"]);
    assert_eq!(lake.rows("SELECT value FROM parts"), ["3"]);
}

#[test]
fn stored_definitions_are_shown_corrected_and_dropped() {
    let lake = Warehouse::delta();
    merge(&lake, r#"{"id":1,"fl":3,"parts":[1]}"#, &NAMED).succeeds();
    let stored = lake.sandbox.jsonmill(&["tables", "show", "lake", "t"]).succeeds().stdout;
    let correct = |line: &str| {
        if line.contains("\"fl\"") {
            line.replace("\"fl\"", "\"floor\"").replace("integer", "string")
        } else {
            line.to_owned()
        }
    };
    lake.sandbox.write("t.hen", Vec::from_iter(stored.lines().map(correct)).join("\n"));
    merge(&lake, r#"{"id":2,"fl":"attic"}"#, &["--hen", "t.hen"]).succeeds();
    assert_eq!(sorted_rows(&lake, "SELECT id, floor, typeof(floor) FROM t"), ["1|3|text", "2|attic|text"]);

    assert!(lake.sandbox.jsonmill(&["tables", "show", "lake"]).succeeds().stdout.contains("parts"));
    lake.sandbox.jsonmill(&["tables", "drop", "lake", "t"]).succeeds();
    merge(&lake, r#"{"id":3}"#, &NAMED).succeeds();
    assert_eq!(lake.rows("SELECT * FROM t"), ["3"]);
}

#[test]
fn a_number_that_becomes_text_has_no_padding() {
    let lake = Warehouse::delta();
    merge(&lake, "{\"id\":70,\"code\":7}\n{\"id\":10.5,\"code\":-1.125}", &NAMED).succeeds();
    let stored = lake.sandbox.jsonmill(&["tables", "show", "lake", "t"]).succeeds().stdout;
    lake.sandbox.write("t.hen", stored.replace("bignumber", "string"));
    merge(&lake, r#"{"id":70,"code":"x"}"#, &["--hen", "t.hen"]).succeeds();
    assert_eq!(sorted_rows(&lake, "SELECT id, code FROM t"), ["10.5|-1.125", "70|x"]);
}

#[test]
fn numbers_that_no_decimal_holds_become_text_with_a_warning() {
    let lake = Warehouse::delta();
    merge(&lake, r#"{"id":1,"sum":1234567.5}"#, &NAMED).succeeds();
    let tiny = r#"{"id":2,"sum":5.551115123125783e-17}"#;
    let warning = "the column `sum` of `t` becomes a string";
    merge(&lake, tiny, &[&NAMED[..], &["--deny-warnings"]].concat()).fails(1, warning);
    assert_eq!(lake.rows("SELECT id FROM t"), ["1"]);
    assert!(merge(&lake, tiny, &NAMED).succeeds().stderr.contains(warning));
    assert!(!merge(&lake, tiny, &NAMED).succeeds().stderr.contains(warning));
}

#[test]
fn a_mistyped_lake_is_refused() {
    let lake = Warehouse::delta();
    lake.sandbox.install("s3");
    lake.sandbox.write("other/day.jsonl", "{\"id\":1}");
    lake.sandbox.jsonmill(&["tables", "show", "other"]).fails(1, "no tables that jsonmill has loaded");
    let mut load =
        lake.sandbox.command(&["tabulate", "other/day.jsonl", "--format=delta", "-o", "s3://bucket//lake"]);
    Outcome::of(load.env("AWS_ENDPOINT_URL", "http://127.0.0.1:1")).fails(2, "a folder's name is empty");
}

#[test]
fn a_file_is_read_once_by_the_command_and_by_the_job_that_it_prints() {
    for warehouse in [Warehouse::sqlite(), Warehouse::delta()] {
        let sandbox = &warehouse.sandbox;
        let load = |flags: &[&str]| {
            let flags = [&NAMED[..], &["--incremental"], flags].concat();
            Outcome::of(&mut merge_command(&warehouse, "in/*.jsonl", &flags)).succeeds()
        };
        sandbox.write("in/2.jsonl", r#"{"id":1,"n":2}"#);
        load(&[]);
        // If both were read, the other would come last and win.
        sandbox.write("in/1.jsonl", r#"{"id":1,"n":1}"#);
        load(&[]);
        load(&[]);
        assert_eq!(warehouse.rows("SELECT n FROM t"), ["1"]);

        sandbox.write("job.toml", load(&["--print-job"]).stdout);
        sandbox.write("in/0.jsonl", r#"{"id":1,"n":0}"#);
        sandbox.run(&[]).succeeds();
        assert_eq!(warehouse.rows("SELECT n FROM t"), ["0"]);

        sandbox.jsonmill(&["tables", "drop", &warehouse.destination(), "t"]).succeeds();
        load(&[]);
        assert_eq!(warehouse.rows("SELECT n FROM t"), ["2"]);
    }
}

#[test]
fn runs_without_a_state_in_common_all_land() {
    let lake = Warehouse::delta();
    let runs = [("a", r#"{"id":1,"x":1}"#), ("b", r#"{"id":2,"y":[2]}"#)].map(|(file, record)| {
        lake.sandbox.write(file, record);
        merge_command(&lake, file, &NAMED).spawn().unwrap()
    });
    for run in runs {
        Outcome::from(run.wait_with_output().unwrap()).succeeds();
    }
    assert_eq!(
        sorted_rows(&lake, "SELECT id, x, value FROM t LEFT JOIN y ON t_id = id"),
        ["1|1|NULL", "2|NULL|2"]
    );
}
