//! Loads beside other people's tables, constraints and readers, in each kind of database.

use std::time::Duration;

use jsonmill_tests::{Outcome, Sandbox, Warehouse};

fn run(warehouse: &Warehouse, csv: &str, types: &str, options: &str) -> Outcome {
    let job = format!(
        "[[input]]\npath = 'in.csv'\ntypes = {{ {types} }}\n[[output]]\n{}\n{options}",
        warehouse.output()
    );
    warehouse.sandbox.write("job.toml", job);
    warehouse.sandbox.write("in.csv", csv);
    warehouse.sandbox.run(&[])
}

fn tabulate(warehouse: &Warehouse, records: &str, flags: &[&str]) -> Outcome {
    warehouse.sandbox.write("in.jsonl", records);
    let destination = warehouse.destination();
    warehouse.sandbox.jsonmill(&[&["tabulate", "in.jsonl", "-o", &destination], flags].concat())
}

const MERGE: [&str; 5] = ["--name", "t", "--key", "id", "--merge"];

fn refused_records_are_rejected_and_the_rest_lands(warehouse: &Warehouse) {
    let is_bad = |id: &u32| id % 700 == 13;
    let rows = String::from_iter((0..3000).map(|id| format!("{id},{}\n", if is_bad(&id) { -1 } else { 1 })));
    for mode in ["append", "merge"] {
        warehouse.execute(&format!(
            "CREATE TABLE {mode}d (id bigint PRIMARY KEY, qty bigint CONSTRAINT positive CHECK (qty > 0))"
        ));
        let key = if mode == "merge" { "key = 'id'" } else { "" };
        let options = format!("table = '{mode}d'\nif_exists = '{mode}'\n{key}\n");
        let load = |rest: &str| {
            run(
                warehouse,
                &format!("id,qty\n{rows}"),
                "id = 'integer', qty = 'integer'",
                &(options.clone() + rest),
            )
        };

        load("").fails(1, "in.csv, line 15").fails(1, "positive");
        assert_eq!(warehouse.rows(&format!("SELECT count(*) FROM {mode}d")), ["0"]);

        load("[rejects]\npath = 'rejects.jsonl'").succeeds();
        assert_eq!(warehouse.rows(&format!("SELECT count(*), sum(qty) FROM {mode}d")), ["2995|2995"]);
        let rejects = warehouse.sandbox.rows("rejects.jsonl");
        let lines = Vec::from_iter(rejects.iter().map(|reject| reject["line"].as_u64().unwrap() as u32));
        assert_eq!(lines, Vec::from_iter((0..3000).filter(is_bad).map(|id| id + 2)));
        assert!(rejects.iter().all(|reject| reject["error_message"].as_str().unwrap().contains("positive")));
    }
}

fn a_refused_child_takes_its_record_along(warehouse: &Warehouse) {
    tabulate(warehouse, r#"{"id":1,"v":1,"lines":[{"sku":"nail"}]}"#, &MERGE).succeeds();
    warehouse.execute("CREATE UNIQUE INDEX once ON lines (sku)");
    let records = [
        r#"{"id":1,"v":2,"lines":[{"sku":"saw"},{"sku":"saw"}]}"#,
        r#"{"id":2,"v":2,"lines":[{"sku":"glue"}]}"#,
    ];
    tabulate(warehouse, &records.join("\n"), &[&MERGE[..], &["--rejects", "rejects.jsonl"]].concat())
        .succeeds();
    assert_eq!(
        warehouse.rows("SELECT id, v, sku FROM t JOIN lines ON t_id = id ORDER BY id"),
        ["1|1|nail", "2|2|glue"]
    );
    assert_eq!(warehouse.sandbox.rows("rejects.jsonl").len(), 3);
}

fn a_deferred_foreign_key_rejects_its_record(warehouse: &Warehouse) {
    warehouse.execute(
        "CREATE TABLE shops (id text PRIMARY KEY); INSERT INTO shops VALUES ('north');
        CREATE TABLE sales (id text, shop text REFERENCES shops DEFERRABLE INITIALLY DEFERRED)",
    );
    run(
        warehouse,
        "id,shop\na,north\nb,south\nc,north\n",
        "",
        "table = 'sales'\nif_exists = 'append'\n[rejects]",
    )
    .succeeds();
    assert_eq!(warehouse.rows("SELECT id FROM sales ORDER BY id"), ["a", "c"]);
}

fn a_failed_run_leaves_tables_and_books_as_they_were(warehouse: &Warehouse) {
    tabulate(warehouse, r#"{"id":1,"price":10,"due":"2026-01-31"}"#, &MERGE).succeeds();
    warehouse.execute("CREATE UNIQUE INDEX once ON t (price)");
    let all = || {
        ["t", "_jsonmill_ledger", "_jsonmill_tables"]
            .map(|table| warehouse.rows(&format!("SELECT * FROM {table}")))
    };
    let before = all();
    let records =
        [r#"{"id":2,"price":0.5,"due":"2026-02-01T10:00:00Z","new":[1],"more":1}"#, r#"{"id":3,"price":10}"#];
    tabulate(warehouse, &records.join("\n"), &MERGE).fails(1, "line 2");
    assert_eq!(all(), before);
}

/// Each stored value comes through every change of type, or the change is refused.
fn definitions_retype_what_is_stored(warehouse: &Warehouse) {
    let record = r#"{"id":1,"n":7,"big":2.0,"on":true,"at":"2026-01-31T10:00:00.5Z","day":"31.01.2026","zip":"007","text":"12"}"#;
    tabulate(warehouse, record, &MERGE).succeeds();
    let destination = warehouse.destination();
    let retype = |changes: &[(&str, &str, &str)]| {
        let mut definitions =
            warehouse.sandbox.jsonmill(&["tables", "show", &destination, "t"]).succeeds().stdout;
        for (field, from, to) in changes {
            let old = format!(r#""@.{field}", "fieldType": "{from}""#);
            assert!(definitions.contains(&old), "{definitions}");
            definitions = definitions.replace(&old, &format!(r#""@.{field}", "fieldType": {to}"#));
        }
        warehouse.sandbox.write("t.hen", definitions);
        tabulate(warehouse, r#"{"id":2}"#, &["--hen", "t.hen", "--merge"])
    };
    retype(&[("n", "integer", r#""string""#), ("zip", "string", r#""integer""#)]).fails(1, "007");
    retype(&[
        ("id", "integer", r#""string""#),
        ("n", "integer", r#""json""#),
        ("big", "bignumber", r#""integer""#),
        ("on", "boolean", r#""string""#),
        ("at", "timestamp", r#""string""#),
        ("day", "string", r#""date", "fieldFormat": "%d.%m.%Y""#),
        ("text", "string", r#""bignumber""#),
    ])
    .succeeds();
    let query = r#"SELECT n, big, "on", "at", day, zip, text + 1 FROM t WHERE id = '1'"#;
    assert_eq!(warehouse.rows(query), ["7|2|true|2026-01-31T10:00:00.5Z|2026-01-31|007|13"]);
}

fn a_merge_that_is_too_wide_fails_on_its_first_day(warehouse: &Warehouse, most: usize) {
    for width in [most, most + 1] {
        let names = Vec::from_iter((0..width).map(|column| format!("c{column}")));
        let csv = format!("{}\n{}\n", names.join(","), vec!["x"; width].join(","));
        let load =
            || run(warehouse, &csv, "", &format!("table = 'w{width}'\nif_exists = 'merge'\nkey = 'c0'"));
        if width == most {
            load().succeeds();
            load().succeeds();
        } else {
            load().fails(1, &format!("at most {most}"));
        }
    }
}

const IN_EACH_DATABASE: [fn(&Warehouse); 5] = [
    refused_records_are_rejected_and_the_rest_lands,
    a_refused_child_takes_its_record_along,
    a_deferred_foreign_key_rejects_its_record,
    a_failed_run_leaves_tables_and_books_as_they_were,
    definitions_retype_what_is_stored,
];

#[test]
fn tables_are_kept_in_sqlite() {
    IN_EACH_DATABASE.iter().for_each(|test| test(&Warehouse::sqlite()));
    a_merge_that_is_too_wide_fails_on_its_first_day(&Warehouse::sqlite(), 1996);
}

#[test]
#[ignore = "needs tests/servers"]
fn tables_are_kept_in_postgres() {
    IN_EACH_DATABASE.iter().for_each(|test| test(&Warehouse::postgres()));
    IN_EACH_DATABASE.iter().for_each(|test| test(&Warehouse::pgbouncer()));
    a_merge_that_is_too_wide_fails_on_its_first_day(&Warehouse::postgres(), 1596);
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_keeps_what_a_load_cannot_rebuild() {
    let warehouse = Warehouse::postgres();
    for (table, addition, named) in [
        ("parted", "PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF parted DEFAULT", "partitions"),
        ("granted", "; GRANT SELECT ON granted TO public", "grant of SELECT"),
        ("guarded", "; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY", "row security"),
    ] {
        warehouse.execute(&format!(
            "CREATE TABLE {table} (id text) {addition}; INSERT INTO {table} VALUES ('old')"
        ));
        run(&warehouse, "id\nnew\n", "", &format!("table = '{table}'")).fails(1, named);
        assert_eq!(warehouse.rows(&format!("SELECT id FROM {table}")), ["old"]);
        let replaced =
            run(&warehouse, "id\nnew\n", "", &format!("table = '{table}'\nif_exists = 'replace'")).succeeds();
        assert!(replaced.stderr.contains(named), "{}", replaced.stderr);
    }
    // A new table gets these grants again.
    warehouse.execute("ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO public");
    for _ in 0..2 {
        run(&warehouse, "id\nnew\n", "", "table = 'by_default'").succeeds();
    }
}

#[test]
#[ignore = "needs tests/servers"]
fn postgres_finds_keys_equal_and_widens_untyped_columns() {
    let warehouse = Warehouse::postgres();
    let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
    warehouse.execute("CREATE TABLE by_uuid (id uuid PRIMARY KEY, v bigint)");
    let csv = format!("id,v\n{uuid},9\n{},5\n", uuid.to_uppercase());
    run(
        &warehouse,
        &csv,
        "v = 'integer'",
        "table = 'by_uuid'\nif_exists = 'merge'\nkey = 'id'\nversion = 'v'",
    )
    .succeeds();
    assert_eq!(warehouse.rows("SELECT v FROM by_uuid"), ["9"]);

    let job = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'hen'\n\
        tables.t = { each = '$', primary_key = ['id'], fields = { id = '$.id', x = '$.x', late = '$.late' } }\n\
        tables.lines = { each = '$.lines[*]', parent_table = 't', fields = { id = '$.id', sku = '@' } }\n\
        [[output]]\nfrom = 'hen.*'\nif_exists = 'merge'\nnew_columns = 'add'\n";
    warehouse.sandbox.write("job.toml", job.to_owned() + &warehouse.output());
    for record in
        [r#"{"id":1,"x":10}"#, r#"{"id":2,"x":10.5,"late":3,"lines":["a"]}"#, r#"{"id":3,"x":"n/a"}"#]
    {
        warehouse.sandbox.write("in.jsonl", record);
        warehouse.sandbox.run(&[]).succeeds();
    }
    assert_eq!(
        warehouse.rows("SELECT x, late + 1 FROM t ORDER BY id"),
        ["10|NULL", "10.5|4", "\"n/a\"|NULL"]
    );

    tabulate(&warehouse, r#"{"id":1,"xmin":20}"#, &["--name", "boxes", "--key", "id", "--merge"]).succeeds();
    assert_eq!(warehouse.rows("SELECT xmin_2 FROM boxes"), ["20"]);
}

#[test]
#[ignore = "needs tests/servers"]
fn a_user_who_may_not_write_the_ledger_loads_without_it() {
    let warehouse = Warehouse::postgres();
    let user = format!("loader_{}", std::process::id());
    warehouse.execute(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'dummy-secret'; REVOKE CREATE ON SCHEMA public FROM public;
        CREATE TABLE t (id text); GRANT INSERT ON t TO {user}"
    ));
    let output = warehouse.output().replace("tester:", &format!("{user}:"));
    warehouse.sandbox.write(
        "job.toml",
        format!("[[input]]\npath = 'in.csv'\n[[output]]\n{output}\ntable = 't'\nif_exists = 'append'"),
    );
    warehouse.sandbox.write("in.csv", "id\na\n");
    assert!(warehouse.sandbox.run(&[]).succeeds().stderr.contains("may not write _jsonmill_ledger"));
    assert_eq!(warehouse.rows("SELECT id FROM t"), ["a"]);
}

#[test]
fn a_load_outlasts_a_reader() {
    let warehouse = Warehouse::sqlite();
    tabulate(&warehouse, r#"{"id":1}"#, &MERGE).succeeds();
    let reader = rusqlite::Connection::open(warehouse.sandbox.path("shop.sqlite")).unwrap();
    reader.execute_batch("BEGIN; SELECT * FROM t").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // Longer than one wait of SQLite's.
            std::thread::sleep(Duration::from_secs(6));
            drop(reader);
        });
        tabulate(&warehouse, r#"{"id":2}"#, &MERGE).succeeds();
    });
    assert_eq!(warehouse.rows("SELECT id FROM t"), ["1", "2"]);
}

#[test]
fn a_printed_job_does_what_the_command_does() {
    let records = r#"{"id":1,"a \"b\" ${c}":"x","at":"2026-01-31","lines":[{"kg":1.5,"tags":["t"]}]}"#;
    for flags in [&["--name", "t"][..], &MERGE] {
        let [direct, by_job] = [Warehouse::sqlite(), Warehouse::sqlite()];
        let flags =
            [flags, &["--input-option", "file_column=file", "--output-option", "table=raw_{port}"]].concat();
        tabulate(&direct, records, &flags).succeeds();
        let job = tabulate(&by_job, records, &[&flags[..], &["--print-job"]].concat()).succeeds().stdout;
        assert!(!by_job.sandbox.path("shop.sqlite").exists());
        by_job.sandbox.write("job.toml", job);
        by_job.sandbox.run(&[]).succeeds();
        for query in [
            "SELECT sql FROM sqlite_schema WHERE name LIKE 'raw%'",
            "SELECT * FROM raw_t, raw_lines, raw_lines_tags",
        ] {
            assert_eq!(by_job.rows(query), direct.rows(query));
        }
        // The command and its job can take turns.
        direct.sandbox.write("job.toml", by_job.sandbox.read("job.toml"));
        direct.sandbox.run(&[]).succeeds();
        assert!(!tabulate(&direct, records, &flags).succeeds().stderr.contains("_2"));
    }
}

#[test]
#[cfg_attr(not(feature = "whole-workspace"), ignore = "needs --workspace")]
fn a_printed_job_has_no_password() {
    let sandbox = Sandbox::with_connectors(&["postgres"]);
    sandbox.write("in.jsonl", r#"{"id":1}"#);
    let printed = sandbox
        .jsonmill(&[
            "tabulate",
            "in.jsonl",
            "-o",
            "postgresql://ann:dummy-secret@127.0.0.1:1/shop",
            "--print-job",
        ])
        .succeeds();
    assert!(printed.stdout.contains(r#"url = "postgresql://ann@127.0.0.1:1/shop""#), "{}", printed.stdout);
    assert!(!format!("{printed:?}").contains("dummy-secret"));
}
