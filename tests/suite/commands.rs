//! The commands around `run`.

use jsonmill_tests::Sandbox;
use serde_json::{Value as Json, json};

fn sandbox() -> Sandbox {
    let job = "[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'tokenize'\npath = '$.a'\noutput = 'a'\n[[output]]\npath = 'out/a.csv'\n[rejects]\npath = 'out/rejects.jsonl'";
    Sandbox::with(&[("job.toml", job), ("in.jsonl", "{\"a\":[1,\"x\"]}\n{}\n{\n")])
}

#[test]
fn check_and_peek_write_nothing() {
    let sandbox = sandbox();
    assert!(sandbox.jsonmill(&["check", "job.toml"]).succeeds().stdout.contains("output: a json"));
    assert!(
        sandbox
            .jsonmill(&["check", "job.toml", "--graph"])
            .succeeds()
            .stdout
            .contains("node0 -->|\"output\"| node1")
    );
    assert_eq!(
        sandbox.jsonmill(&["peek", "job.toml", "tokenize"]).succeeds().stdout,
        "a\njson\n----\n1\n\"x\"\n"
    );
    assert!(
        sandbox
            .jsonmill(&["peek", "job.toml", "tokenize.rejected"])
            .succeeds()
            .stdout
            .contains("invalid_json")
    );
    assert!(!sandbox.path("out").exists());
}

#[test]
fn the_report_counts_every_row_and_is_written_after_a_failure_too() {
    let sandbox = sandbox();
    assert_eq!(sandbox.run(&["--report", "report.json", "--quiet"]).succeeds().stderr, "");
    let report: Json = sandbox.read("report.json").parse().unwrap();
    assert_eq!(report["steps"][0]["ports"], json!({ "output": 2, "rejected": 1 }));
    assert_eq!(
        [&report["status"], &report["steps"][0]["dropped"], &report["plugins"][0]["origin"]],
        [&json!("ok"), &json!(1), &json!("built-in")]
    );
    sandbox.run(&["missing.json", "--report", "report.json"]).fails(1, "missing.json");
    assert_eq!(sandbox.read("report.json").parse::<Json>().unwrap()["status"], "failed");
    sandbox.run(&["--report", "in.jsonl"]).fails(2, "would replace");
}

#[test]
fn test_shows_a_diff_and_can_update() {
    let sandbox = sandbox();
    sandbox.jsonmill(&["test", ".", "--update"]).succeeds();
    sandbox.jsonmill(&["test", "."]).succeeds();
    sandbox.write("expected/a.csv", "a\n1\ny\n");
    let shown = sandbox.jsonmill(&["test", "."]).fails(1, "1 of 1").stdout;
    assert!(shown.contains("--- expected/a.csv\n+++ out/a.csv") && shown.contains("\n-y\n+x\n"), "{shown}");
}

#[test]
fn one_declaration_feeds_show_and_schema() {
    let sandbox = sandbox();
    let comment = "The column that holds each row's own path";
    assert!(sandbox.jsonmill(&["plugin", "show", "tokenize"]).succeeds().stdout.contains(comment));
    let text = sandbox.jsonmill(&["schema"]).succeeds().stdout;
    let schema: Json = text.parse().unwrap();
    assert!(text.contains(comment));
    for reference in text.split("\"$ref\": \"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(schema.pointer(reference).is_some(), "{reference}");
    }
    assert!(sandbox.jsonmill(&["completions", "bash"]).succeeds().stdout.contains("tabulate"));
}
