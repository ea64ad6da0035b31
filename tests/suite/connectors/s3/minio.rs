//! What only a real server can show: that it takes our signatures, escapes and checksums.

use jsonmill_tests::{Outcome, Sandbox, project, server_setting};

fn sandbox() -> Sandbox {
    server_setting("AWS_ENDPOINT_URL");
    Sandbox::with_connectors(&["s3"])
}

/// A folder of its own in the servers' bucket.
fn folder(name: &str) -> String {
    format!("s3://examples/{name}-{}", std::process::id())
}

fn run(sandbox: &Sandbox, job: String) -> Outcome {
    sandbox.write("job.toml", job);
    sandbox.run(&[])
}

#[test]
#[ignore = "needs tests/servers"]
fn many_objects_with_odd_keys_are_read_in_order() {
    let sandbox = sandbox();
    let folder = folder("many");
    // In the order of their names, with runs of digits by value.
    let mut names = Vec::from(["50%25", "<&>'", "[1]", "a b+c"].map(String::from));
    names.extend((0..1005).map(|number| format!("n{number}")));
    names.extend(["q?x=1&y#z", "é東😀"].map(String::from));
    sandbox.write("in.csv", format!("name\n{}", names.join("\n")));
    run(&sandbox, format!("[[input]]\npath = 'in.csv'\n[[output]]\npath = '{folder}/{{name}}.csv'"))
        .succeeds();
    let read =
        run(&sandbox, format!("[[input]]\npath = '{folder}/*.csv'\n[[output]]\npath = '-'\nformat = 'csv'"));
    assert_eq!(read.succeeds().stdout, format!("name\n{}\n", names.join("\n")));
}

#[test]
#[ignore = "needs tests/servers"]
fn a_large_object_appears_whole_or_not_at_all() {
    let sandbox = sandbox();
    let path = folder("large") + "/rows.jsonl";
    let lines: String = (0..200).map(|number| format!("\"{}{number}\"\n", "x".repeat(100_000))).collect();
    let copy = |from: &str, to: &str| {
        run(&sandbox, format!("[[input]]\npath = '{from}'\n[[output]]\npath = '{to}'\nvalue = 'json'"))
    };
    sandbox.write("in.jsonl", lines.clone() + "{oops\n");
    copy("in.jsonl", &path).fails(1, "invalid JSON");
    copy(&path, "-").fails(1, "there is no such file");
    for text in [&lines, ""] {
        sandbox.write("in.jsonl", text);
        copy("in.jsonl", &path).succeeds();
        assert!(copy(&path, "-").succeeds().stdout == text);
    }
    copy(&path, &path).fails(2, "is also an input");
    copy("s3://absent/a.json", "-").fails(1, "NoSuchBucket");
    let refused = Outcome::of(sandbox.command(&["query", "$", &path]).env("AWS_SECRET_ACCESS_KEY", "hush"));
    assert_eq!(refused.fails(1, "SignatureDoesNotMatch").stderr.lines().count(), 1);
}

#[test]
#[ignore = "needs tests/servers"]
fn the_example_turns_each_new_object_into_parquet() {
    let sandbox = sandbox();
    let folder = folder("example");
    sandbox.write(
        "example.toml",
        std::fs::read(project().join("examples/connectors/bucket-to-parquet.toml")).unwrap(),
    );
    for day in 1..=2 {
        sandbox.write(
            "in.jsonl",
            format!("{{\"id\":{day},\"at\":\"2026-01-0{day}T00:00:00Z\",\"amount\":1.5}}"),
        );
        run(&sandbox, format!("[[input]]\npath = 'in.jsonl'\n[[output]]\npath = '{folder}/raw/{day}.jsonl.gz'\nvalue = 'json'")).succeeds();
        sandbox.jsonmill(&["run", "example.toml", "--var", &format!("bucket={folder}")]).succeeds();
    }
    let read =
        run(&sandbox, format!("[[input]]\npath = '{folder}/**/*.parquet'\ncolumns = ['id', 'amount']"));
    assert_eq!(read.succeeds().stdout, "{\"id\":1,\"amount\":1.50}\n{\"id\":2,\"amount\":1.50}\n");
}
