//! The replay file keeps each rejected record once, and `jsonmill replay` lands it once.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use jsonmill_tests::{Outcome, Sandbox, Warehouse};
use serde_json::json;

use super::rejects::picky;

const TO_TABLE: &str = "[[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'\n";
const KEEPING: &str = "[rejects]\nreplay = 'replay.jsonl'\n";

fn replay(sandbox: &Sandbox) -> Outcome {
    sandbox.jsonmill(&["replay", "job.toml"])
}

fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(file);
    assert!(text.contains(old), "`{old}` is not in: {text}");
    sandbox.write(file, text.replace(old, new));
}

#[test]
fn a_kept_record_has_its_place_its_reason_and_its_digits() {
    let job = format!(
        "state.name = 'daily'\n[[input]]\npath = 'in.jsonl'\nincremental = true\nline_column = 'line'\n[[step]]\nuse = 'select'\n\
         columns = ['line', {{ as = 'n', expr = 'json.n::integer' }}, {{ as = 'price', expr = 'json.price::string' }}]\n{TO_TABLE}{KEEPING}"
    );
    let input =
        "{\"n\":1}\n{\"n\": \"two\", \"price\": 12345678901234567890.10}\n{\"n\":3\n\"{\\\"n\\\":4\"\n";
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in.jsonl", input)]);
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.path("replay.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let kept = sandbox.rows("replay.jsonl");
    let members = ["version", "state", "input", "file", "line", "step", "error_code", "columns"];
    assert_eq!(
        json!(members.map(|name| &kept[0][name])),
        json!([1, "daily", "input", "in.jsonl", 2, "select", "bad_value", {"json": "untyped"}])
    );
    assert_eq!(json!([kept[1]["unparsed"], kept[1]["row"]]), json!([["json"], {"json": "{\"n\":3"}]));

    std::fs::remove_file(sandbox.path("in.jsonl")).unwrap();
    edit(&sandbox, "replay.jsonl", "\"two\"", "2");
    edit(&sandbox, "replay.jsonl", r#"{\"n\":3""#, r#"{\"n\":3}""#);
    assert!(replay(&sandbox).succeeds().stderr.contains("2 records replayed; 0 left"));
    assert_eq!(
        sandbox.query("o.sqlite", "SELECT * FROM t ORDER BY line"),
        ["1|1|NULL", "2|2|12345678901234567890.10", "3|3|NULL", "4|NULL|NULL"]
    );
    assert_eq!(sandbox.path("replay.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn csv_cells_are_read_by_the_options_of_today_and_converted_once() {
    let job = format!(
        "[[input]]\npath = '-'\nformat = 'csv'\ntypes = {{ day = {{ type = 'date', format = '%d.%m.%Y' }}, qty = 'integer' }}\n\
         [[step]]\nuse = 'select'\ncolumns = ['day', 'qty', {{ as = 'size', expr = 'size::integer' }}]\n{TO_TABLE}{KEEPING}"
    );
    let input =
        "day,qty,size\n01.02.2026,\"1,000\",1\n02.02.2026,n/a,2\n03.02.2026,3,3 cm\n04.02.2026,4,4,4\n";
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", input)]);
    sandbox.shell("$JSONMILL run job.toml < in.csv").succeeds();
    edit(&sandbox, "job.toml", "format = 'csv'", "format = 'csv'\nthousands = ','\nnulls = ['n/a']");
    edit(&sandbox, "job.toml", "'size::integer'", "\"replace(size, ' cm', '')::integer\"");
    assert!(replay(&sandbox).succeeds().stderr.contains("remove `is_damaged`"));
    assert_eq!(
        sandbox.query("o.sqlite", "SELECT * FROM t ORDER BY day"),
        ["2026-02-01|1000|1", "2026-02-02|NULL|2", "2026-02-03|3|3"]
    );

    edit(&sandbox, "replay.jsonl", r#""is_damaged":true,"#, "");
    replay(&sandbox).succeeds();
    assert_eq!(sandbox.rows("replay.jsonl")[0]["error_message"], "`line` in `row` is none of the `columns`");
    edit(
        &sandbox,
        "replay.jsonl",
        r#"{"line":"04.02.2026,4,4,4"}"#,
        r#"{"day":"2026-02-04","qty":4,"size":"4"}"#,
    );
    replay(&sandbox).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT * FROM t WHERE size = 4"), ["2026-02-04|4|4"]);
}

#[test]
fn a_lookup_gets_its_table_from_the_files() {
    let job = format!(
        "[[input]]\npath = 'orders.csv'\n[[input]]\nname = 'shops'\npath = 'shops.csv'\ntypes = {{ size = 'integer' }}\n\
         [[step]]\nuse = 'lookup'\nfrom = 'input'\ntable = 'shops'\non = {{ shop = 'shop' }}\ncolumns = ['size']\non_missing = 'reject'\n{TO_TABLE}{KEEPING}"
    );
    let shops = "shop,size\na,1\nz,large\n";
    let sandbox =
        Sandbox::with(&[("job.toml", &job), ("orders.csv", "id,shop\n1,a\n2,b\n"), ("shops.csv", shops)]);
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.rows("replay.jsonl").len(), 1);
    sandbox.write("shops.csv", format!("{shops}b,2\n"));
    replay(&sandbox).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT id, size FROM t"), ["1|1", "2|2"]);
    assert_eq!(sandbox.read("replay.jsonl"), "");
}

#[test]
fn a_record_that_a_sink_refuses_late_is_kept_as_it_was_read() {
    let job = format!(
        "plugins = ['{}']\n[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'hen'\n\
         tables.numbers = {{ each = '$[*]', fields = {{ n = '@' }} }}\n[[output]]\nuse = 'picky'\nrefuses_in = 'prepare'\n{KEEPING}",
        picky()
    );
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in.jsonl", "[1]\n[-2,-3]\n[4,-5]\n")]);
    sandbox.run(&[]).succeeds();
    let kept = sandbox.rows("replay.jsonl");
    let told = Vec::from_iter(kept.iter().map(|line| json!([line["row"]["json"], line["has_given_rows"]])));
    assert_eq!(told, [json!([[-2, -3], null]), json!([[4, -5], true])]);

    // What lands in part during a replay must not land again in the next.
    edit(&sandbox, "replay.jsonl", "[-2,-3]", "[2,-3]");
    for _ in 0..2 {
        replay(&sandbox).succeeds();
        assert_eq!(sandbox.read("taken.txt"), "1\n4\n2\n");
        assert_eq!(sandbox.rows("replay.jsonl").len(), 2);
    }
}

#[test]
fn a_run_offers_a_replay_only_if_the_job_can_be_replayed() {
    let input = "[[input]]\nname = 'rows'\npath = 'in.csv'\ntypes = { n = 'integer' }\n";
    let sort = "[[step]]\nuse = 'sort'\nby = ['n']\n";
    for (rest, obstacle) in [
        (TO_TABLE.to_owned(), None),
        (format!("{sort}{TO_TABLE}"), Some("step `sort` holds rows back")),
        (TO_TABLE.replace("append", "replace"), Some("each run replaces o.sqlite (t)")),
        ("[[output]]\npath = 'o.csv'\n".to_owned(), Some("each run replaces o.csv")),
    ] {
        let job = format!("{input}{rest}{KEEPING}");
        let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", "n\n1\nx\n")]);
        let summary = sandbox.run(&[]).succeeds().stderr;
        assert!(summary.contains(obstacle.unwrap_or("for `jsonmill replay`")), "{summary}");
        assert_eq!(replay(&sandbox).status, Some(if obstacle.is_some() { 2 } else { 0 }));
    }
}

#[test]
fn replay_refuses_what_it_cannot_do_safely() {
    let input = "[[input]]\npath = 'in.csv'\ntypes = { n = 'integer' }\n";
    let sort = "[[step]]\nuse = 'sort'\nby = ['n']\n";
    for (job, saying) in [
        (format!("{input}{TO_TABLE}[rejects]"), "set `replay` under [rejects]"),
        (format!("{input}{TO_TABLE}{KEEPING}keep_data = false"), "`keep_data = false`"),
        (format!("{input}{sort}{TO_TABLE}{KEEPING}"), "holds rows back"),
        (format!("{input}{}{KEEPING}", TO_TABLE.replace("append", "replace")), "a replay would replace"),
        (format!("{input}{TO_TABLE}{KEEPING}path = './replay.jsonl'"), "also the rejects file"),
        (format!("{input}{TO_TABLE}[rejects]\nreplay = '-'"), "a plain file"),
    ] {
        replay(&Sandbox::with(&[("job.toml", &job), ("in.csv", "n\n1\n")])).fails(2, saying);
    }

    let sandbox =
        Sandbox::with(&[("job.toml", &format!("{input}{TO_TABLE}{KEEPING}")), ("in.csv", "n\nx\ny\n")]);
    sandbox.run(&[]).succeeds();
    let kept = sandbox.read("replay.jsonl");
    for (old, new, saying) in
        [("\"y\"}", "\"y\"", "line 2: invalid JSON"), ("\"version\":1", "\"version\":2", "a newer jsonmill")]
    {
        sandbox.write("replay.jsonl", kept.replace(old, new));
        replay(&sandbox).fails(1, saying);
        assert_eq!(sandbox.read("replay.jsonl"), kept.replace(old, new));
    }
}

#[test]
fn replay_is_refused_while_the_job_runs() {
    let job = format!("commit.rows = 1\n[[input]]\npath = '-'\n{TO_TABLE}{KEEPING}");
    let sandbox = Sandbox::with(&[("job.toml", &job)]);
    let mut run = sandbox.command(&["run", "job.toml"]).stdin(Stdio::piped()).spawn().unwrap();
    run.stdin.as_mut().unwrap().write_all(b"1\n").unwrap();
    super::watching::eventually(|| sandbox.path("o.sqlite").exists());
    replay(&sandbox).fails(1, "another run is using replay.jsonl");
    Outcome::from(run.wait_with_output().unwrap()).succeeds();
}

#[test]
fn a_run_that_fails_keeps_no_record_since_they_all_come_again() {
    let job = format!("[[input]]\npath = 'in.csv'\ntypes = {{ n = 'integer' }}\n{TO_TABLE}{KEEPING}max = 1");
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", "n\nx\ny\n")]);
    sandbox.run(&[]).fails(1, "max = 1");
    assert_eq!(sandbox.read("replay.jsonl"), "");
}

/// Merges orders and their lines. An order whose `qty` has a unit is rejected until `write_merge` is told otherwise.
fn write_merge(warehouse: &Warehouse, options: &str, takes_units: bool) {
    let qty = if takes_units { "type = 'string'" } else { "type = 'integer'" };
    let job = format!(
        "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'hen'\n\
         [step.tables.orders]\neach = '$'\nprimary_key = ['id']\n\
         fields = {{ id = {{ path = '$.id', type = 'integer' }}, v = {{ path = '$.v', type = 'integer' }}, qty = {{ path = '$.qty', {qty} }} }}\n\
         [step.tables.lines]\neach = '$.lines[*]'\nparent_table = 'orders'\nparent_key = ['order_id']\n\
         fields = {{ order_id = {{ path = '$.id', type = 'integer' }}, sku = {{ path = '@', type = 'string' }} }}\n\
         [[output]]\nfrom = 'hen.*'\n{}\nif_exists = 'merge'\ndrop = ['qty']\n{options}\n{KEEPING}",
        warehouse.output()
    );
    warehouse.sandbox.write("job.toml", job);
}

pub fn a_replay_puts_no_old_record_over_a_newer_one(new_warehouse: impl Fn() -> Warehouse) {
    let input = r#"{"id":1,"v":1,"qty":"1 kg","lines":["old"]}
{"id":2,"v":1,"qty":"2 kg","lines":["only"]}
{"id":1,"v":2,"lines":["new"]}
{"id":3,"v":1,"lines":["other"]}
"#;
    for (options, left, skus) in [
        ("version = 'v'", 0, &["new", "only", "other"][..]),
        ("", 1, &["new", "only", "other"]),
        ("delete_where = 'v = 0'", 2, &["new", "other"]),
        ("absent = 'delete'\nmax_deleted = 1", 2, &["new", "other"]),
    ] {
        let warehouse = new_warehouse();
        let sandbox = &warehouse.sandbox;
        let stored = || warehouse.rows("SELECT sku FROM lines ORDER BY order_id");
        sandbox.write("in.jsonl", input);
        write_merge(&warehouse, options, false);
        sandbox.run(&[]).succeeds();
        write_merge(&warehouse, options, true);
        let told = replay(sandbox).succeeds().stderr;
        assert_eq!(stored(), skus, "{options}");
        assert_eq!(sandbox.rows("replay.jsonl").len(), left, "{options}");
        assert!(told.contains("`--force`") == (left > 0) && told.contains("; 0 rows rejected"), "{told}");

        sandbox.jsonmill(&["replay", "job.toml", "--force"]).succeeds();
        assert_eq!(stored(), [if left > 0 { "old" } else { "new" }, "only", "other"], "{options}");
        assert_eq!(sandbox.read("replay.jsonl"), "");
    }
}

#[test]
fn sqlite_gets_no_old_record_over_a_newer_one() {
    a_replay_puts_no_old_record_over_a_newer_one(Warehouse::sqlite);
}

#[test]
fn a_record_that_breaks_a_constraint_lands_when_that_is_gone() {
    let job = format!("[[input]]\npath = 'in.csv'\n{TO_TABLE}{KEEPING}path = 'rejects.jsonl'");
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in.csv", "n\n1\n1\n2\n")]);
    sandbox.execute("o.sqlite", "CREATE TABLE t (n TEXT); CREATE UNIQUE INDEX once ON t (n)");
    sandbox.run(&[]).succeeds();
    assert!(replay(&sandbox).succeeds().stderr.contains("0 records replayed; 1 left"));
    assert_eq!(sandbox.rows("rejects.jsonl").len(), 2);
    sandbox.execute("o.sqlite", "DROP INDEX once");
    replay(&sandbox).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT n FROM t"), ["1", "2", "1"]);
}

/// Of the ids 1 to 6, the job rejects the even ones until it is mended, and 6 even then.
fn write_strict_job(warehouse: &Warehouse, state: &str, is_mended: bool) {
    let incremental = if state.is_empty() { "" } else { "incremental = true" };
    let id = if is_mended { "replace(id, '!', '')" } else { "id" };
    let job = format!(
        "{state}\n[[input]]\npath = 'in/*.csv'\n{incremental}\n[[step]]\nuse = 'select'\n\
         columns = [{{ as = 'id', expr = \"{id}::integer\" }}]\n[[output]]\n{}\ntable = 't'\nif_exists = 'append'\n{KEEPING}",
        warehouse.output()
    );
    warehouse.sandbox.write("job.toml", job);
    warehouse.sandbox.write("in/1.csv", "id\n1\n2!\n3\n");
    warehouse.sandbox.write("in/2.csv", "id\n4!\n5\n6?\n");
}

fn crashes(warehouse: &Warehouse, command: &str, step: usize) -> bool {
    let mut command = warehouse.sandbox.command(&[command, "job.toml"]);
    Outcome::of(command.env("JSONMILL_CRASH_AT", step.to_string())).status.is_none()
}

#[track_caller]
fn assert_each_once(warehouse: &Warehouse) {
    assert_eq!(warehouse.rows("SELECT id FROM t ORDER BY id"), ["1", "2", "3", "4", "5"]);
    let kept = warehouse.sandbox.rows("replay.jsonl");
    assert_eq!(Vec::from_iter(kept.iter().map(|line| &line["row"]["id"])), ["6?"]);
}

const STATE: &str = "state.name = 'load'\ncommit.rows = 1";

pub fn a_crash_at_any_step_of_a_run_keeps_each_record_once(new_warehouse: impl Fn() -> Warehouse) {
    for step in 1.. {
        let warehouse = new_warehouse();
        write_strict_job(&warehouse, STATE, false);
        let has_crashed = crashes(&warehouse, "run", step);
        // The records of a commit that was lost now land by themselves, and must not be replayed as well.
        write_strict_job(&warehouse, STATE, true);
        warehouse.sandbox.run(&[]).succeeds();
        replay(&warehouse.sandbox).succeeds();
        assert_each_once(&warehouse);
        if !has_crashed {
            break;
        }
    }
}

pub fn a_crash_at_any_step_of_a_replay_lands_each_record_once(new_warehouse: impl Fn() -> Warehouse) {
    for state in [STATE, ""] {
        for step in 1.. {
            let warehouse = new_warehouse();
            write_strict_job(&warehouse, state, false);
            warehouse.sandbox.run(&[]).succeeds();
            write_strict_job(&warehouse, state, true);
            let has_crashed = crashes(&warehouse, "replay", step);
            replay(&warehouse.sandbox).succeeds();
            assert_each_once(&warehouse);
            if !has_crashed {
                break;
            }
        }
    }
}

#[test]
fn sqlite_has_each_kept_record_once_after_a_crash_of_a_run() {
    a_crash_at_any_step_of_a_run_keeps_each_record_once(Warehouse::sqlite);
}

#[test]
fn sqlite_has_each_kept_record_once_after_a_crash_of_a_replay() {
    a_crash_at_any_step_of_a_replay_lands_each_record_once(Warehouse::sqlite);
}

#[test]
fn a_line_that_a_crash_has_cut_short_goes() {
    let warehouse = Warehouse::sqlite();
    write_strict_job(&warehouse, STATE, false);
    let sandbox = &warehouse.sandbox;
    let is_cut_off =
        |&step: &usize| crashes(&warehouse, "run", step) && sandbox.path(".replay.jsonl.journal").exists();
    if (1..20).find(is_cut_off).is_none() {
        return assert!(
            !cfg!(debug_assertions) || std::env::var_os("JSONMILL_BINARY").is_some(),
            "no step leaves a journal"
        );
    }
    sandbox.write("replay.jsonl", &sandbox.read("replay.jsonl")[..60]);
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.rows("replay.jsonl").len(), 3);
}

const INCREMENTAL: &str = "state.name = 'daily'\n[[input]]\npath = 'in/*.csv'\nincremental = true\n\
    types = { id = 'integer', v = 'integer', n = 'integer' }\n";

#[test]
fn a_record_that_ties_with_the_stored_version_waits_for_force() {
    let merge = TO_TABLE.replace("'append'", "'merge'\nkey = 'id'\nversion = 'v'\ndelete_where = 'n = 0'");
    let input = "id,v,n\n1,5,x\n1,5,2\n2,5,x\n2,5,0\n3,6,x\n3,5,2\n4,4,x\n4,5,2\n5,1,x\n";
    let job = format!("{INCREMENTAL}{merge}{KEEPING}");
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in/a.csv", input)]);
    let stored = || sandbox.query("o.sqlite", "SELECT id, n FROM t ORDER BY id");
    sandbox.run(&[]).succeeds();
    edit(&sandbox, "replay.jsonl", "\"x\"", "\"1\"");
    assert!(replay(&sandbox).succeeds().stderr.contains("2 records not replayed"));
    assert_eq!(stored(), ["1|2", "3|1", "4|2", "5|1"]);
    sandbox.jsonmill(&["replay", "job.toml", "--force"]).succeeds();
    assert_eq!(stored(), ["1|1", "2|1", "3|1", "4|2", "5|1"]);
}

#[test]
fn a_record_that_has_landed_in_one_merge_does_not_tie_with_itself() {
    let merge = TO_TABLE.replace("'append'", "'merge'\nkey = 'id'\nversion = 'v'");
    let job = format!(
        "{INCREMENTAL}[[step]]\nuse = 'select'\ncolumns = ['id', 'v', {{ as = 'size', expr = 'size::integer' }}]\n\
         {merge}from = 'input'\n{}{KEEPING}",
        merge.replace("'t'", "'sizes'")
    );
    let sandbox = Sandbox::with(&[("job.toml", &job), ("in/a.csv", "id,v,n,size\n1,5,1,x\n")]);
    sandbox.run(&[]).succeeds();
    edit(&sandbox, "replay.jsonl", "\"x\"", "\"7\"");
    assert!(replay(&sandbox).succeeds().stderr.contains("1 record replayed; 0 left"));
}

#[test]
fn state_forget_sets_aside_the_kept_records_that_will_be_read_again() {
    let sandbox = Sandbox::with(&[("job.toml", &format!("{INCREMENTAL}{TO_TABLE}{KEEPING}"))]);
    for (id, name) in ["mended", "other", "gone"].iter().enumerate() {
        sandbox.write(&format!("in/{name}.csv"), format!("id,v,n\n{id},1,x\n"));
    }
    sandbox.run(&[]).succeeds();
    sandbox.write("in/mended.csv", "id,v,n\n0,1,7\n");
    std::fs::remove_file(sandbox.path("in/gone.csv")).unwrap();
    let told =
        sandbox.jsonmill(&["state", "forget", "job.toml", "./in/mended.csv", "in/gone.csv"]).succeeds();
    assert!(told.stderr.contains("1 record taken out of replay.jsonl"), "{}", told.stderr);
    assert_eq!(sandbox.rows("replay.jsonl.forgotten")[0]["file"], "in/mended.csv");
    assert_eq!(
        sandbox.path("replay.jsonl.forgotten").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );

    sandbox.run(&[]).succeeds();
    edit(&sandbox, "replay.jsonl", "\"x\"", "\"7\"");
    replay(&sandbox).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT id FROM t ORDER BY id"), ["0", "1", "2"]);
}
