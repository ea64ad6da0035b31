//! The options of a job that loads a lake.

use jsonmill_tests::{Outcome, Warehouse};

use super::sorted_rows;

const FLATTEN: &str = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'json-query'\nmode = 'flatten'\n";

/// Loads flat records into the table `t`.
fn load(lake: &Warehouse, options: &str, records: &str) -> Outcome {
    lake.sandbox.write("in.jsonl", records);
    let output = "[[output]]\nuse = 'delta'\npath = 'lake/t'";
    lake.sandbox.write("job.toml", format!("{FLATTEN}{output}\n{options}"));
    lake.sandbox.run(&[])
}

const MERGE: &str = "if_exists = 'merge'\nkey = 'id'\nnew_columns = 'add'\n";

#[test]
fn a_table_is_replaced_emptied_or_added_to() {
    let lake = Warehouse::delta();
    load(&lake, "", r#"{"a":1}"#).succeeds();
    load(&lake, "", r#"{"b":2}"#).succeeds();
    load(&lake, "if_exists = 'append'", r#"{"b":3}"#).succeeds();
    assert_eq!(sorted_rows(&lake, "SELECT * FROM t"), ["2", "3"]);
    load(&lake, "", r#"{"b":4}"#).fails(1, "the rows that appends have gathered");
    load(&lake, "if_exists = 'append'", r#"{"c":4}"#).fails(1, "no column named `c`");
    let emptied = load(&lake, "if_exists = 'truncate'\nnew_columns = 'add'", r#"{"c":5}"#).succeeds();
    assert!(emptied.stderr.contains("2 deleted"), "{}", emptied.stderr);
    assert_eq!(lake.rows("SELECT b, c FROM t"), ["NULL|5"]);
}

#[test]
fn a_merge_keeps_the_columns_of_others_and_counts_its_changes() {
    let lake = Warehouse::delta();
    load(
        &lake,
        MERGE,
        "{\"id\":1,\"a\":\"x\",\"b\":1}\n{\"id\":2,\"a\":\"y\",\"b\":2}\n{\"id\":3,\"a\":\"z\",\"b\":3}",
    )
    .succeeds();
    let options = format!("{MERGE}columns = ['id', 'b']\ndelete_where = 'b = 0'");
    let merged = load(
        &lake,
        &options,
        "{\"id\":1,\"b\":5}\n{\"id\":\"1\",\"b\":6}\n{\"id\":3,\"b\":0}\n{\"id\":4,\"b\":7}",
    )
    .succeeds();
    assert!(merged.stderr.contains("1 inserted, 1 updated, 1 deleted"), "{}", merged.stderr);
    assert_eq!(sorted_rows(&lake, "SELECT id, a, b FROM t"), ["1|x|6", "2|y|2", "4|NULL|7"]);
}

#[test]
fn a_value_that_the_lake_refuses_rejects_its_record() {
    let lake = Warehouse::delta();
    let options = "if_exists = 'merge'\nkey = 'id'\ncolumns = ['id', 'day', 'n']\npartition_by = 'day'\n";
    load(&lake, options, r#"{"id":1,"day":"mon","n":1}"#).succeeds();
    let records = "{\"id\":1,\"day\":\"tue\",\"n\":2}\n{\"id\":1,\"day\":\"\",\"n\":3}\n{\"id\":2,\"day\":\"tue\",\"n\":0.5}";
    load(&lake, options, records).fails(1, "in.jsonl");
    assert_eq!(lake.rows("SELECT id, day, n FROM t"), ["1|mon|1"]);

    load(&lake, &format!("{options}[rejects]\npath = 'bad.jsonl'"), records).succeeds();
    assert_eq!(lake.rows("SELECT id, day, n FROM t"), ["1|tue|2"]);
    assert_eq!(lake.sandbox.rows("bad.jsonl").len(), 2);
    assert!(lake.sandbox.read("bad.jsonl").contains("the column `n` is integer, and can't hold"));
    load(&lake, &options.replace("= 'day'", "= 'n'"), "").fails(1, "partitioned by `day`");
}

#[test]
fn what_a_lake_cannot_do_is_a_job_error_and_a_check_writes_nothing() {
    let lake = Warehouse::delta();
    for option in ["absent = 'delete'", "partial = true", "unchanged = 'x'"] {
        load(&lake, &format!("{MERGE}{option}"), "{}").fails(2, "needs a SQL database");
    }
    load(&lake, "table = 'other'", "{}").fails(2, "`path` names the table already");
    load(&lake, "columns = ['a b']", "{}").fails(2, "a b");
    load(&lake, "columns = ['a']\npartition_by = 'a'", "{}").fails(2, "needs a column that is not in");
    lake.sandbox
        .write("job.toml", format!("[state]\nname = 's'\n{FLATTEN}[[output]]\n{MERGE}{}", lake.output()));
    lake.sandbox.jsonmill(&["check", "job.toml"]).succeeds();
    lake.sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds();
    assert!(!lake.sandbox.path("lake").exists());
}

const FAMILY: &str = r#"
[[input]]
path = "in.jsonl"

[[step]]
use = "hen"

[step.tables.orders]
each = "$"
primary_key = ["id"]
fields = { id = { path = "$.id", type = "integer" }, gone = { path = "$.gone", type = "boolean" } }

[step.tables.lines]
each = "$.lines[*]"
parent_table = "orders"
primary_key = ["sku"]
fields = { id = { path = "$.id", type = "integer" }, sku = { path = "@.sku", type = "string" } }
"#;

const TAGS: &str = r#"
[step.tables.tags]
each = "$.lines[*].tags[*]"
parent_table = "lines"
fields = { sku = { path = "$.lines[*].sku", type = "string" }, tag = { path = "@", type = "string" } }
"#;

#[test]
fn children_move_and_those_of_another_job_go_with_their_parents_as_in_sql() {
    for warehouse in [Warehouse::sqlite(), Warehouse::delta()] {
        let merge = |tables: &str, records: &[&str]| {
            let output = "[rejects]\n[[output]]\nfrom = 'hen.*'\nif_exists = 'merge'\ndelete_where = 'gone'";
            warehouse.sandbox.write("job.toml", format!("{tables}{output}\n{}", warehouse.output()));
            warehouse.sandbox.write("in.jsonl", records.join("\n"));
            warehouse.sandbox.run(&[]).succeeds();
        };
        merge(
            &format!("{FAMILY}{TAGS}"),
            &[
                r#"{"id":1,"lines":[{"sku":"a","tags":["x"]},{"sku":"b","tags":["y"]}]}"#,
                r#"{"id":2,"lines":[{"sku":"c","tags":["z"]},{"sku":"d","tags":["w"]}]}"#,
            ],
        );
        merge(
            FAMILY,
            &[
                r#"{"id":1,"lines":[{"sku":"a"}]}"#,
                r#"{"id":2,"gone":true}"#,
                r#"{"id":3,"lines":[{"sku":"c"}]}"#,
            ],
        );
        merge(FAMILY, &[r#"{"id":4,"lines":[{"sku":"e"},{"sku":"e"}]}"#]);
        assert_eq!(sorted_rows(&warehouse, "SELECT id FROM orders"), ["1", "3"]);
        assert_eq!(sorted_rows(&warehouse, "SELECT id, sku FROM lines"), ["1|a", "3|c"]);
        assert_eq!(sorted_rows(&warehouse, "SELECT sku, tag FROM tags"), ["a|x", "c|z"]);
    }
}

#[test]
fn a_replay_holds_back_what_may_be_older_and_a_reset_reads_all_again() {
    let lake = Warehouse::delta();
    let write_job = |n_type: &str| {
        let job = format!(
            "[state]\nname = 's'\n[rejects]\nreplay = 'again.jsonl'\n[[input]]\npath = 'in/*.jsonl'\nincremental = true\n\
             [[step]]\nuse = 'hen'\n[step.tables.t]\neach = '$'\nfields.id = {{ path = '$.id', type = 'integer' }}\n\
             fields.n = {{ path = '$.n', type = '{n_type}' }}\n[[output]]\n{MERGE}{}",
            lake.output()
        );
        lake.sandbox.write("job.toml", job);
    };
    write_job("integer");
    lake.sandbox.write("in/1.jsonl", "{\"id\":1,\"n\":0.5}\n{\"id\":2,\"n\":1.5}\n{\"id\":1,\"n\":7}\n");
    lake.sandbox.run(&[]).succeeds();
    write_job("bignumber");
    lake.sandbox.jsonmill(&["replay", "job.toml"]);
    assert_eq!(sorted_rows(&lake, "SELECT id, CAST(n AS real) FROM t"), ["1|7.0", "2|1.5"]);
    assert!(lake.sandbox.read("again.jsonl").contains("0.5"));

    let show = || lake.sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout;
    assert!(show().contains("in/1.jsonl"));
    lake.sandbox.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    assert!(!show().contains("in/1.jsonl"));
}
