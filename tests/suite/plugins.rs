//! Plugins as their authors and users meet them.

use std::path::Path;

use jsonmill_tests::{CrateBuild, Outcome, Sandbox, build_crate, built, library, project};

fn faulty() -> String {
    library(&built().join("examples"), "faulty")
}

fn faulty_job(fault: &str) -> Sandbox {
    let job = format!(
        "[[input]]\npath = 'in.jsonl'\n[[step]]\nname = 'mine'\nuse = 'faulty'\npanic_in = '{fault}'\n[[output]]\npath = 'out.csv'"
    );
    Sandbox::with(&[("job.toml", &job), ("in.jsonl", "1\n2\n"), ("out.csv", "old\n")])
}

#[test]
fn a_new_plugin_builds_passes_its_test_and_runs() {
    let sandbox = Sandbox::with(&[]);
    sandbox.jsonmill(&["plugin", "new", "word-count", "--sdk", project().to_str().unwrap()]).succeeds();
    let source = sandbox.read("word-count/src/lib.rs");
    assert!(source.lines().count() <= 30 && !source.contains("unsafe"));
    let CrateBuild { outcome: output, folder } = build_crate(&sandbox.path("word-count"), "build");
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
    assert!(build_crate(&sandbox.path("word-count"), "test").outcome.stdout.contains("1 passed"));
    sandbox.write(
        &library(Path::new("word-count/target/debug"), "word_count"),
        std::fs::read(library(&folder, "word_count")).unwrap(),
    );
    sandbox.jsonmill(&["test", "word-count"]).succeeds();
    sandbox.jsonmill(&["plugin", "check", &library(&folder, "word_count")]).succeeds();
}

#[test]
fn the_example_plugin_conforms_and_gives_its_tables() {
    let crate_folder = project().join("examples/plugin-sessionize");
    let plugin = library(&build_crate(&crate_folder, "build").folder, "sessionize");
    build_crate(&crate_folder, "test");
    let sandbox = Sandbox::with(&[]);
    sandbox.jsonmill(&["plugin", "check", &plugin]).succeeds();
    sandbox.jsonmill(&["test", crate_folder.join("demo").to_str().unwrap(), "--plugin", &plugin]).succeeds();
}

#[test]
fn the_standard_plugins_conform() {
    for name in ["hen", "json_query", "tokenize", "object_builder", "array_builder", "rows", "window"] {
        Sandbox::with(&[])
            .jsonmill(&["plugin", "check", &library(built(), &format!("jsonmill_{name}"))])
            .succeeds();
    }
}

#[test]
fn a_panic_anywhere_fails_the_job_by_name_and_damages_nothing() {
    for fault in ["plan", "clone", "row", "finish", "drop"] {
        let sandbox = faulty_job(fault);
        let status = if fault == "plan" { 2 } else { 1 };
        sandbox
            .run(&["--plugin", &faulty()])
            .fails(status, "step `mine` (faulty)")
            .fails(status, &format!("broke in {fault}"));
        assert_eq!((sandbox.read("out.csv"), sandbox.list(".").len()), ("old\n".to_owned(), 3));
    }
}

#[test]
fn a_plugin_with_its_own_allocator_runs() {
    let sandbox = faulty_job("nothing");
    sandbox.run(&["--plugin", &faulty()]).succeeds();
    assert_eq!(
        sandbox.read("out.csv"),
        "json,note\n1,made by another allocator: 1\n2,made by another allocator: 2\n"
    );
}

#[test]
fn check_survives_a_crash_and_finds_hidden_state() {
    let shown = Sandbox::with(&[]).jsonmill(&["plugin", "check", &faulty()]).fails(1, "crashed").stdout;
    assert!(shown.contains("plan.in_order()"), "{shown}");
}

#[test]
fn plugins_are_found_only_where_they_were_asked_for() {
    let sandbox = faulty_job("nothing");
    let bytes = std::fs::read(faulty()).unwrap();
    sandbox.write(&library(Path::new("."), "here"), &bytes);
    sandbox.shell("JSONMILL_PLUGIN_PATH=: $JSONMILL run job.toml").fails(2, "unknown plugin `faulty`");
    sandbox.shell("JSONMILL_PLUGIN_PATH=missing:. $JSONMILL run job.toml").succeeds();
    sandbox.write(&library(Path::new("data/jsonmill/plugins"), "mine"), &bytes);
    sandbox.run(&[]).succeeds();
    let summary = sandbox.run(&["--plugin", "."]).succeeds().stderr;
    assert!(summary.contains("libhere") && summary.contains("replaces the plugin `faulty` in"), "{summary}");
    sandbox.run(&["--plugin", ".", "--plugin", &faulty()]).fails(2, "two plugins are named");
    sandbox.write("job.toml", format!("requires = {{ faulty = '2' }}\n{}", sandbox.read("job.toml")));
    sandbox.run(&[]).fails(2, "requires `faulty` 2");

    let hen = library(built(), "jsonmill_hen");
    assert!(sandbox.jsonmill(&["plugin", "list", "--plugin", &hen]).succeeds().stdout.contains(&hen));
}

#[test]
fn a_plugin_that_exits_or_aborts_is_named() {
    let sandbox = faulty_job("an exit");
    sandbox.run(&["--plugin", &faulty()]).fails(1, "step `mine` (faulty) called `exit`");
    assert_eq!((sandbox.read("out.csv"), sandbox.list(".").len()), ("old\n".to_owned(), 3));
    let crashed = faulty_job("the process").run(&["--plugin", &faulty()]);
    assert!(
        crashed.status.is_none() && crashed.stderr.contains("step `mine` (faulty) crashed"),
        "{crashed:?}"
    );
}

#[test]
fn what_a_plugin_prints_stays_out_of_the_data() {
    let sandbox = faulty_job("a print");
    sandbox.write("job.toml", sandbox.read("job.toml").replace("'out.csv'", "'-'\nvalue = 'json'"));
    let outcome = sandbox.run(&["--plugin", &faulty()]).succeeds();
    assert_eq!((&*outcome.stdout, outcome.stderr.matches("chatter").count()), ("1\n2\n", 2));
}

#[test]
fn a_plugin_that_ignores_a_stop_is_named() {
    let sandbox = faulty_job("a loop");
    let mut child = sandbox.command(&["run", "job.toml", "--plugin", &faulty()]).spawn().unwrap();
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0; 7]).unwrap();
    sandbox.shell(&format!("kill -TERM {}", child.id())).succeeds();
    let outcome = Outcome::from(child.wait_with_output().unwrap());
    assert!(outcome.stderr.contains("step `mine` (faulty) didn't stop"), "{outcome:?}");
}

#[test]
fn check_fails_a_plugin_that_exits_or_loops() {
    for (fault, message) in
        [("an exit", "ended the process"), ("a loop", "a loop: gives its rows: no answer in 10 s")]
    {
        let sandbox = Sandbox::with(&[]);
        Outcome::of(sandbox.command(&["plugin", "check", &faulty()]).env("FAULTY_EXAMPLE", fault))
            .fails(1, message);
    }
}

#[test]
fn a_unit_never_repeats_a_key_of_a_reject() {
    let numbered = library(&built().join("examples"), "counter");
    for (unit, key) in [("line", "line"), ("row", "row_number"), ("page", "page")] {
        let job = format!("[[input]]\nuse = 'numbered'\nunit = '{unit}'\n[rejects]\npath = 'rejects.jsonl'");
        let sandbox = Sandbox::with(&[("job.toml", &job)]);
        sandbox.run(&["--plugin", &numbered]).succeeds();
        assert_eq!(sandbox.rows("rejects.jsonl")[0][key], 7);
        assert_eq!(sandbox.read("rejects.jsonl").matches(&format!("\"{unit}\":")).count(), 1);
    }
}
