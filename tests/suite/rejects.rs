//! Rows that a sink refuses, and what the rejects file keeps of a row.

use std::os::unix::fs::PermissionsExt;

use jsonmill_tests::{Outcome, Sandbox, built, library};
use serde_json::{Value as Json, json};

/// When the sink refuses a row: before or after it has sent it.
const MOMENTS: [&str; 2] = ["row", "prepare"];

pub fn picky() -> String {
    library(&built().join("examples"), "picky")
}

/// A job that gives these numbers to a sink that takes no negative ones.
fn picky_job(moment: &str, sections: &str, numbers: impl IntoIterator<Item = i64>) -> Sandbox {
    let job = format!(
        "plugins = ['{}']\n{sections}\n[[input]]\npath = 'in.csv'\n[[output]]\nuse = 'picky'\nrefuses_in = '{moment}'\n",
        picky()
    );
    let rows: String = numbers.into_iter().map(|number| format!("{number}\n")).collect();
    Sandbox::with(&[("job.toml", &job), ("in.csv", &format!("n\n{rows}"))])
}

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_sink_rejects_single_rows_and_the_rest_lands() {
    for moment in MOMENTS {
        for pace in ["", "commit.rows = 2"] {
            for batch_rows in ["1", "8192"] {
                let sections = format!("{pace}\nrejects.path = 'rejects.jsonl'");
                let sandbox = picky_job(moment, &sections, [1, -2, 3, 4, -5]);
                sandbox.run(&["--batch-rows", batch_rows, "--report", "report.json"]).succeeds();
                assert_eq!(sandbox.read("taken.txt"), "1\n3\n4\n");
                let rejects = sandbox.rows("rejects.jsonl");
                let told = rejects.iter().map(|row| json!([row["line"], row["error_message"], row["row"]]));
                assert_eq!(
                    Json::from_iter(told),
                    json!([[3, "the server takes no -2", {"n": "-2"}], [6, "the server takes no -5", {"n": "-5"}]])
                );
                let report: Json = sandbox.read("report.json").parse().unwrap();
                let output = &report["outputs"][0];
                assert_eq!(json!([report["rejected"], output["rows"], output["rejected"]]), json!([2, 3, 2]));
            }
        }
    }
}

#[test]
fn a_refused_row_that_is_not_tolerated_fails_the_job_before_its_commit() {
    for moment in MOMENTS {
        let sandbox = picky_job(moment, "", [1, -2, 3]);
        sandbox.run(&[]).fails(1, "rejected a row from in.csv, line 3: the server takes no -2 [bad_value]");
        assert!(!sandbox.path("taken.txt").exists());

        let sandbox = picky_job(moment, "rejects = { path = 'rejects.jsonl', max = 1 }", [-1, 2, -3, -4]);
        sandbox.run(&[]).fails(1, "line 4").fails(1, "that passes `max = 1`");
        assert_eq!(sandbox.rows("rejects.jsonl").len(), 2);
        assert!(!sandbox.path("taken.txt").exists());

        let sandbox = picky_job(moment, "[rejects]", [1, -2]);
        sandbox.write("job.toml", sandbox.read("job.toml") + "min_rows = 2");
        sandbox.run(&[]).fails(1, "got 1 row, and `min_rows` is 2");
        assert!(!sandbox.path("taken.txt").exists());
    }
}

#[test]
fn a_hundred_refusals_in_a_row_fail_the_job_unless_max_is_set() {
    for moment in MOMENTS {
        for pace in ["", "commit.rows = 7"] {
            let sections = format!("{pace}\n[rejects]");
            picky_job(moment, &sections, (-100..0).chain([1]))
                .run(&[])
                .fails(1, "refused 100 records in a row");
            picky_job(moment, &sections, (-99..=0).chain(-99..0)).run(&[]).succeeds();
            picky_job(moment, &format!("{sections}\nmax = 500"), -300..0).run(&[]).succeeds();
        }
    }
}

#[test]
fn a_sink_cannot_reject_a_row_during_its_commit() {
    picky_job("commit", "[rejects]", [1, -2]).run(&[]).fails(1, "by the end of `prepare`");
}

#[test]
fn plugin_check_allows_for_the_rows_that_a_sink_rejects() {
    Sandbox::with(&[]).jsonmill(&["plugin", "check", &picky()]).succeeds();
}

const MASKING: &str = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'edit'\n\
    edits = [{ path = '$.card', set = 'right(value, 4)' }, { path = '$.born', set = 'year(value)' }]\n\
    [rejects]\npath = 'rejects.jsonl'\n";

fn pipe(sandbox: &Sandbox, file: &str) -> Outcome {
    sandbox.shell(&format!("umask 022; cat {file} | $JSONMILL run job.toml -"))
}

#[test]
fn a_long_record_is_cut_only_if_a_file_has_the_rest() {
    // The larger one is a document that stays on disk.
    for bytes in [70_000, 3_000_000] {
        let record = json!({"born": "long ago", "text": "x".repeat(bytes)});
        let sandbox = Sandbox::with(&[("job.toml", MASKING), ("in.jsonl", &record.to_string())]);
        pipe(&sandbox, "in.jsonl").succeeds();
        assert!(sandbox.rows("rejects.jsonl")[0]["row"]["json"] == record);
        sandbox.run(&[]).succeeds();
        assert!(sandbox.read("rejects.jsonl").len() < 66_000);
    }

    let job = "[[input]]\npath = 'in.csv'\nformat = 'csv'\ntypes = { n = 'integer' }\n[rejects]\npath = 'rejects.jsonl'";
    let text = "x".repeat(70_000);
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.csv", &format!("n,text\n1,a\nmany,{text}\n"))]);
    pipe(&sandbox, "in.csv").succeeds();
    assert!(sandbox.rows("rejects.jsonl")[0]["row"]["text"] == text);
    sandbox.run(&[]).succeeds();
    assert!(sandbox.read("rejects.jsonl").len() < 66_000);
}

#[test]
fn a_broken_line_from_a_pipe_is_kept_whole_at_any_size() {
    let line = format!(r#"{{oops{}"#, "x".repeat(17 << 20));
    let sandbox = Sandbox::with(&[("job.toml", MASKING), ("in.jsonl", &line)]);
    pipe(&sandbox, "in.jsonl").succeeds();
    assert!(sandbox.rows("rejects.jsonl")[0]["row"]["json"] == line);
}

#[test]
fn a_broken_document_is_kept_whole_from_a_pipe_and_for_a_replay() {
    let job = "[[input]]\npath = 'in.json'\nformat = 'json'\n[[output]]\npath = 'o.sqlite'\ntable = 't'\n\
        if_exists = 'append'\n[rejects]\npath = 'rejects.jsonl'\nreplay = 'replay.jsonl'";
    let elements = "1234567,\n".repeat(200_000);
    let letters = "x".repeat(2 << 20);
    for (before, broken) in [
        ("", format!("[oops,{elements}1]")),
        ("", format!("[{elements}")),
        ("", format!("\"{letters}")),
        ("[1]\n", format!("[oops, \"{}\"]", &letters[..100_000])),
    ] {
        let sandbox = Sandbox::with(&[("job.toml", job), ("in.json", &format!("{before}{broken}"))]);
        sandbox.run(&[]).succeeds();
        assert!(sandbox.rows("replay.jsonl")[0]["row"]["json"] == broken);
        assert!(sandbox.read("rejects.jsonl").len() < 80_000);
        pipe(&sandbox, "in.json").succeeds();
        assert!(sandbox.rows("rejects.jsonl")[0]["row"]["json"] == broken);
    }
}

#[test]
fn only_its_owner_can_read_the_rejects_file() {
    let sandbox = Sandbox::with(&[("job.toml", MASKING), ("in.jsonl", r#"{"born":"long ago"}"#)]);
    pipe(&sandbox, "in.jsonl").succeeds();
    assert_eq!(mode(&sandbox, "rejects.jsonl"), 0o600);
    for (before, after) in [(0o644, 0o600), (0o640, 0o640)] {
        std::fs::set_permissions(sandbox.path("rejects.jsonl"), PermissionsExt::from_mode(before)).unwrap();
        sandbox.run(&[]).succeeds();
        assert_eq!(mode(&sandbox, "rejects.jsonl"), after);
    }
}

#[test]
fn keep_data_false_leaves_data_out_of_the_file_and_the_error() {
    let job = format!("{MASKING}keep_data = false\nmax = 0");
    let sandbox = Sandbox::with(&[
        ("job.toml", &job),
        ("in.jsonl", r#"{"card":"4111222233335555","born":"long ago"}"#),
    ]);
    let failed = sandbox.run(&["--report", "report.json"]).fails(1, "in.jsonl, line 1");
    assert_eq!(sandbox.rows("rejects.jsonl")[0]["error_code"], "bad_value");
    for text in [failed.stderr, sandbox.read("rejects.jsonl"), sandbox.read("report.json")] {
        assert!(!text.contains("4111") && !text.contains("long ago"), "{text}");
    }
}

#[test]
fn a_recurring_job_appends_its_rejects_with_their_times() {
    let sandbox = Sandbox::with(&[("job.toml", MASKING), ("in.jsonl", r#"{"born":"long ago"}"#)]);
    sandbox.run(&[]).succeeds();
    sandbox.write("job.toml", format!("commit.rows = 5\n{MASKING}"));
    sandbox.run(&[]).succeeds();
    let rejects = sandbox.rows("rejects.jsonl");
    assert!(rejects[0].get("time").is_none());
    assert_eq!(rejects[1]["time"].as_str().unwrap().len(), "2026-01-31T12:00:00.000Z".len());
}
