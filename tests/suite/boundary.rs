//! A library built against the frozen 1.0 boundary must load for good, and a grown boundary must
//! work with an old one on either side.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jsonmill_tests::{Outcome, Sandbox, cargo, library, project};

const JOB: &str = "[[input]]\npath = 'in.csv'\ntypes = { n = 'integer' }\n[[step]]\nuse = 'double'\n";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Boundary {
    Frozen,
    Grown,
    NextMajor,
    /// The same version, with a plain struct changed.
    Altered,
    /// The plugin asks for a host level that doesn't exist yet.
    Needed,
}

/// Today's calls. A later boundary appends to these, and not to the frozen ones.
fn grown_calls() -> String {
    let mut text = fs::read_to_string(project().join("sdk/abi/src/calls.rs")).unwrap();
    for owner in ["struct Library", "trait Host", "trait Plan", "trait Worker"] {
        let start = text.find(&format!("pub {owner}")).unwrap();
        let end = start + text[start..].find("\n}").unwrap();
        let addition =
            if owner == "struct Library" { "\npub added: u32," } else { "\nfn added(&self) -> u32 { 7 }" };
        text.insert_str(end, addition);
    }
    text
}

/// Builds abi/plugin.rs and abi/host.rs against a variant of the frozen boundary.
fn build(boundary: Boundary, profile: &str) -> (String, PathBuf) {
    let temporary = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let name = format!("{boundary:?}_{profile}").to_lowercase();
    let folder = temporary.join(&name);
    let sources = project().join("tests/abi");
    fs::create_dir_all(folder.join("abi/src")).unwrap();
    for file in ["lib.rs", "calls.rs", "data.rs"] {
        let mut text = fs::read_to_string(sources.join("frozen-1.0").join(file)).unwrap();
        if boundary == Boundary::Grown && file == "calls.rs" {
            text = grown_calls();
        }
        fs::write(
            folder.join("abi/src").join(file),
            if boundary == Boundary::Altered { text.replace("pub line: u64", "pub line: u32") } else { text },
        )
        .unwrap();
    }
    let version = match boundary {
        Boundary::Grown => "1.1.0",
        Boundary::NextMajor => "2.0.0",
        _ => "1.0.0",
    };
    let abi_stable = "abi_stable = { version = '=0.11.3', default-features = false }";
    let package = |name: &str| {
        format!(
            "[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'\n[dependencies]\n{abi_stable}\n"
        )
    };
    let mut plugin = fs::read_to_string(sources.join("plugin.rs")).unwrap();
    if boundary == Boundary::Needed {
        assert!(plugin.contains(r#""level":1"#));
        plugin = plugin.replace(r#""level":1"#, r#""level":99"#);
    }
    if boundary == Boundary::Grown {
        plugin = plugin
            .replacen("describe,", "describe, connect, take_secrets,", 1)
            .replace(r#""kind":"sink""#, r#""kind":"later""#);
        plugin += "extern \"C\" fn connect(_: RStr<'_>) -> RResult<jsonmill_abi::Message, RString> { RResult::RErr(RString::new()) }";
        plugin += "extern \"C\" fn take_secrets() -> RVec<RString> { RVec::new() }";
    }
    fs::write(folder.join("plugin.rs"), plugin).unwrap();
    let features = if boundary == Boundary::Grown { "'grown'" } else { "" };
    let sources = sources.display();
    let targets = format!(
        "jsonmill-abi.path = 'abi'\nlibloading = '0.9'\n[features]\ngrown = []\ndefault = [{features}]\n[workspace]\n\
        [lib]\npath = 'plugin.rs'\ncrate-type = ['cdylib']\n[[bin]]\nname = '{name}-host'\npath = '{sources}/host.rs'"
    );
    fs::write(folder.join("abi/Cargo.toml"), package("jsonmill-abi")).unwrap();
    fs::write(folder.join("Cargo.toml"), package(&name) + &targets).unwrap();
    fs::copy(project().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    Outcome::of(
        cargo(&folder)
            .args(["build", "--profile", profile])
            .env("CARGO_TARGET_DIR", temporary.join("boundary")),
    )
    .succeeds();
    let built = temporary.join("boundary").join(if profile == "dev" { "debug" } else { profile });
    (library(&built, &name), built.join(format!("{name}-host")))
}

#[track_caller]
fn assert_one_line(outcome: Outcome, status: i32, saying: &str) {
    let message = outcome.fails(status, saying).stderr;
    assert_eq!(message.lines().count(), 1, "{message}");
}

#[test]
fn old_and_new_work_together() {
    let ((frozen, old_host), (grown, new_host)) =
        (build(Boundary::Frozen, "dev"), build(Boundary::Grown, "release"));
    let sandbox = Sandbox::with(&[("job.toml", JOB), ("in.csv", "n\n21\n")]);
    for plugin in [&frozen, &grown] {
        assert_eq!(sandbox.run(&["--plugin", plugin]).succeeds().stdout, "{\"n\":21,\"twice\":42}\n");
    }
    let ask = |host: &Path, plugin: &str| Outcome::of(Command::new(host).arg(plugin)).succeeds().stdout;
    assert_eq!(ask(&new_host, &frozen), "field None, method 7\ntwice 42\n");
    assert_eq!(ask(&new_host, &grown), "field Some(8), method 9\ntwice 42\n");
    assert_eq!(ask(&old_host, &grown), "twice 42\n");

    sandbox.write("in.csv", "n\n-1\n");
    assert_one_line(
        sandbox.run(&["--quiet", "--plugin", &frozen]),
        1,
        "step `double` failed: the plugin gave a batch of the wrong shape",
    );
}

#[test]
fn what_does_not_fit_gets_one_line() {
    let sandbox = Sandbox::with(&[("job.toml", JOB), ("foreign.rs", "")]);
    assert_one_line(
        sandbox.run(&["--plugin", &build(Boundary::NextMajor, "dev").0]),
        2,
        "ABI 2.0.0, and this jsonmill has 1.",
    );
    assert_one_line(sandbox.run(&["--plugin", &build(Boundary::Altered, "dev").0]), 2, "their types differ");
    assert_one_line(
        sandbox.run(&["--plugin", &build(Boundary::Needed, "dev").0]),
        2,
        "`double` needs a newer jsonmill",
    );
    assert_one_line(sandbox.run(&["--plugin", "job.toml"]), 2, "no library");
    sandbox.shell("rustc --crate-type cdylib foreign.rs -o foreign.so").succeeds();
    assert_one_line(sandbox.run(&["--plugin", "foreign.so"]), 2, "no jsonmill plugin");
}
