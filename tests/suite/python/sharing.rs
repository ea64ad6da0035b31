//! Installing Python files, and pinning them by their hashes.

use jsonmill_tests::Sandbox;

const INSTALLED: &str = "data/jsonmill/plugins";

/// A step that adds this mark, in a file that logs each time that it is run.
fn step(name: &str, mark: &str) -> String {
    format!(
        "import jsonmill\nopen('ran', 'w')\n\
        @jsonmill.step(adds={{'mark': 'string'}})\ndef {name}(row): return {{'mark': '{mark}'}}\n"
    )
}

fn mark_of(sandbox: &Sandbox, step: &str) -> String {
    sandbox.write("in.jsonl", "1\n");
    sandbox.write("job.toml", format!("[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = '{step}'"));
    let row: serde_json::Value = sandbox.run(&[]).succeeds().stdout.parse().unwrap();
    row["mark"].as_str().unwrap().to_owned()
}

#[test]
fn installed_files_of_one_name_stay_apart_and_run_only_when_used() {
    let sandbox = Sandbox::with(&[
        ("a/steps.py", &step("first", "old")),
        ("b/steps.py", &step("second", "other")),
        ("c/renamed.py", &step("first", "new")),
    ]);
    for file in ["a/steps.py", "b/steps.py", "c/renamed.py"] {
        sandbox.jsonmill(&["plugin", "install", file]).succeeds();
    }
    assert_eq!(mark_of(&sandbox, "first"), "new");
    assert_eq!(mark_of(&sandbox, "second"), "other");

    std::fs::remove_file(sandbox.path("ran")).unwrap();
    sandbox.write("job.toml", "[[input]]\npath = 'in.jsonl'");
    sandbox.run(&[]).succeeds();
    assert!(sandbox.jsonmill(&["plugin", "list"]).succeeds().stdout.contains("second"));
    assert!(!sandbox.path("ran").exists());

    // An edit in place counts.
    sandbox.write(&format!("{INSTALLED}/steps.py"), step("third", "edited"));
    assert_eq!(mark_of(&sandbox, "third"), "edited");
    sandbox.jsonmill(&["plugin", "remove", "third"]).succeeds();
    sandbox.jsonmill(&["plugin", "remove", "second"]).succeeds();
    assert_eq!(sandbox.list(INSTALLED), [""; 0]);
}

#[test]
fn a_file_that_needs_its_neighbours_is_not_installed() {
    let sandbox =
        Sandbox::with(&[("helper.py", ""), ("steps.py", &format!("import helper\n{}", step("mine", "")))]);
    sandbox.jsonmill(&["plugin", "install", "steps.py"]).fails(2, "needs other files of its folder");
    std::fs::remove_file(sandbox.path("helper.py")).unwrap();
    sandbox.jsonmill(&["plugin", "install", "steps.py"]).fails(2, "No module named 'helper'");
    assert_eq!(sandbox.list(INSTALLED), [""; 0]);
}

#[test]
fn a_tag_of_a_repository_is_installed() {
    let sandbox = Sandbox::with(&[("repo/steps.py", &step("mine", "tagged")), ("repo/setup.py", "1 / 0")]);
    let commit = "git -c user.name=test -c user.email=test@example.org commit -qam";
    sandbox
        .shell(&format!(
            "set -e; cd repo; git init -q; git add .; {commit} one; git tag v1; \
            sed -i s/tagged/latest/ steps.py; {commit} two"
        ))
        .succeeds();
    let url = format!("file://{}", sandbox.path("repo").display());
    sandbox.jsonmill(&["plugin", "install", &format!("{url}#v1")]).succeeds();
    assert_eq!(mark_of(&sandbox, "mine"), "tagged");
    sandbox.jsonmill(&["plugin", "install", &format!("{url}#v9")]).fails(1, "v9");
    sandbox.jsonmill(&["plugin", "install", &url, "steps.py"]).succeeds();
    assert_eq!(mark_of(&sandbox, "mine"), "latest");
}

#[test]
fn a_listed_hash_pins_its_file() {
    let sandbox = Sandbox::with(&[("steps.py", &step("mine", "")), ("folder/empty", "")]);
    let hash = sandbox.shell("sha256sum steps.py").stdout[..64].to_owned();
    assert!(sandbox.jsonmill(&["plugin", "list", "--plugin", "steps.py"]).succeeds().stdout.contains(&hash));
    let pin = |path: &str, hash: &str| {
        let plugins = format!("plugins = [{{ path = '{path}', sha256 = '{hash}' }}]");
        sandbox.write("job.toml", format!("{plugins}\n[[input]]\npath = '-'\n[[step]]\nuse = 'mine'"));
    };
    pin("steps.py", &hash.to_uppercase());
    sandbox.run(&[]).succeeds();

    std::fs::remove_file(sandbox.path("ran")).unwrap();
    pin("steps.py", &"0".repeat(64));
    // It is refused even if the command line names it too, and so would load it first.
    sandbox.run(&["--plugin", "steps.py"]).fails(2, &hash);
    assert!(!sandbox.path("ran").exists());
    pin("steps.py", "abc");
    sandbox.run(&[]).fails(2, "64 hexadecimal digits");
    pin("folder", &hash);
    sandbox.run(&[]).fails(2, "one file");
}
