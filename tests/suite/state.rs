//! The state knows files and inputs by what they are, belongs to one job, and follows it.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Duration;

use jsonmill_tests::{Outcome, Sandbox, project};
use serde_json::Value as Json;

const APPEND: &str = "state.name = 'daily'\n[[input]]\npath = 'in/*.csv'\nincremental = true\n\
    [[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'\n";

fn merge() -> String {
    APPEND.replace("'append'", "'merge'\nkey = 'id'")
}

/// The job has read `in/a.csv`, which holds the id 1.
fn after_first_run(job: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[("job.toml", job), ("in/a.csv", "id\n1\n")]);
    sandbox.shell("touch -d @1700000000 in/a.csv").succeeds();
    sandbox.run(&[]).succeeds();
    sandbox
}

fn ids(sandbox: &Sandbox) -> String {
    sandbox.query("o.sqlite", "SELECT id FROM t ORDER BY id").join(" ")
}

fn shown_state(sandbox: &Sandbox) -> Json {
    sandbox.jsonmill(&["state", "show", "job.toml"]).succeeds().stdout.parse().unwrap()
}

#[test]
fn a_file_is_known_by_what_it_is() {
    for (change, wanted) in [
        ("touch in/a.csv", "1"),
        ("mv in/a.csv in/b.csv", "1"),
        ("cp in/a.csv copy; mv copy in/a.csv", "1"),
        ("ln in/a.csv in/0.csv; ln -s a.csv in/latest.csv", "1"),
        ("mv in was; cp -r was real; ln -s real in", "1"),
        ("$JSONMILL run job.toml $PWD/in/a.csv ./in/../in/a.csv", "1"),
        ("touch in/a.csv; cd in; $JSONMILL run ../job.toml a.csv", "1"),
        ("sed -i \"s/incremental/name = 'events'\\nincremental/\" job.toml", "1"),
        ("cp -p in/a.csv in/b.csv", "1 1"),
        // An inode is given out again, so it vouches for nothing without the time.
        ("touch in/a.csv; mv in/a.csv in/b.csv", "1 1"),
        ("echo 2 >> in/a.csv; mv in/a.csv in/b.csv", "1 1 2"),
        // Logs rotate so.
        ("mv in/a.csv in/a.1.csv; printf 'id\\n2\\n' > in/a.csv", "1 2"),
        ("mv in/a.csv in/a.1.csv; $JSONMILL run job.toml; printf 'id\\n2\\n' > in/a.csv", "1 2"),
        (
            "mv in/a.csv in/a.1.csv; printf 'id\\n2\\n' > in/a.csv; $JSONMILL run job.toml; \
             mv in/a.1.csv in/a.2.csv; mv in/a.csv in/a.1.csv; printf 'id\\n3\\n' > in/a.csv",
            "1 2 3",
        ),
    ] {
        let sandbox = after_first_run(APPEND);
        sandbox.shell(&format!("set -e; {change}")).succeeds();
        for _ in 0..2 {
            sandbox.run(&[]).succeeds();
            assert_eq!(ids(&sandbox), wanted, "{change}");
        }
    }
}

#[test]
fn a_copy_of_the_whole_folder_goes_on_where_it_was() {
    let sandbox = after_first_run(APPEND);
    sandbox.shell("mkdir copy; cp -r job.toml o.sqlite in copy; $JSONMILL run copy/job.toml").succeeds();
    assert_eq!(sandbox.query("copy/o.sqlite", "SELECT id FROM t"), ["1"]);
}

#[test]
fn other_content_of_equal_size_and_time_is_a_change() {
    for change in ["printf 'id\\n2\\n' > in/a.csv", "printf 'id\\n2\\n' > new; mv new in/a.csv"] {
        let change = format!("{change}; touch -d @1700000000 in/a.csv");
        let merging = after_first_run(&merge());
        merging.shell(&change).succeeds();
        merging.run(&[]).succeeds();
        assert_eq!(ids(&merging), "1 2");

        let appending = after_first_run(APPEND);
        appending.shell(&change).succeeds();
        appending.run(&[]).fails(1, "in/a.csv has changed");
    }
}

/// The bytes that a run reads, as the system counts them for a shell that has waited for it.
fn bytes_read(sandbox: &Sandbox) -> u64 {
    let counts = sandbox.shell("set -e; $JSONMILL run job.toml; grep rchar /proc/$$/io").succeeds().stdout;
    counts.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_touched_file_is_hashed_once_and_an_untouched_one_never() {
    const BYTES: u64 = 8 << 20;
    let sandbox = Sandbox::with(&[("job.toml", &APPEND.replace(".csv", ".jsonl"))]);
    sandbox.write("in/a.jsonl", format!("1{}\n", " ".repeat(BYTES as usize)));
    sandbox.run(&[]).succeeds();
    assert!(bytes_read(&sandbox) < BYTES / 4);
    sandbox.shell("touch in/a.jsonl").succeeds();
    assert!(bytes_read(&sandbox) > BYTES);
    assert!(bytes_read(&sandbox) < BYTES / 4);
}

#[test]
fn a_file_that_release_1_1_has_read_gains_a_hash() {
    let sandbox = Sandbox::with(&[]);
    let stored = project().join("tests/released/1.1/stored/files");
    sandbox.shell(&format!("cp {}/* . && touch -d @1767225600 *.csv", stored.display())).succeeds();
    sandbox.write("job.toml", sandbox.read("job.toml") + "path = 'shop.sqlite'");
    sandbox.run(&[]).succeeds();
    assert!(shown_state(&sandbox)["inputs"]["input"]["day-1.csv"]["hash"].is_string());
    sandbox.shell("touch day-1.csv").succeeds();
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("shop.sqlite", "SELECT id FROM readings ORDER BY id"), ["1", "2"]);
}

#[test]
fn a_state_serves_its_own_tables_and_can_be_led_to_others() {
    let sandbox = after_first_run(APPEND);
    let archive = APPEND.replace("'t'", "'archive'");
    sandbox.write("job.toml", &archive);
    sandbox.run(&[]).fails(1, "loaded into `t`");

    sandbox.write("job.toml", archive.clone() + &APPEND[APPEND.find("[[output]]").unwrap()..]);
    sandbox.run(&[]).succeeds();
    sandbox.write("job.toml", &archive);
    sandbox.write("in/b.csv", "id\n2\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.query("o.sqlite", "SELECT id FROM archive"), ["2"]);
}

#[test]
fn a_state_serves_its_own_paths_and_can_be_led_to_others() {
    let output = |name: &str| format!("[[output]]\npath = '{name}-{{commit}}.csv'\n");
    let start = "vars.day = 'mon'\nstate = { name = 's', path = 's.state' }\n\
        [[input]]\npath = 'in/*.csv'\nincremental = true\n";
    let sandbox = after_first_run(&format!("{start}{}", output("${day}")));
    sandbox.write("in/b.csv", "id\n2\n");
    sandbox.write("copy.toml", format!("{start}{}", output("copy")));
    sandbox.jsonmill(&["run", "copy.toml"]).fails(1, "loaded into `${day}-{commit}.csv`");
    sandbox.run(&["--var", "day=tue"]).succeeds();
    assert_eq!(sandbox.read("tue-000002.csv"), "id\n2\n");

    sandbox.write("job.toml", format!("{start}{}{}", output("./${day}"), output("copy")));
    sandbox.run(&[]).succeeds();
    sandbox.jsonmill(&["run", "copy.toml"]).succeeds();
}

#[test]
fn a_copied_job_does_not_take_over_a_state_of_release_1_1() {
    let sandbox = Sandbox::with(&[]);
    let stored = project().join("tests/released/1.1/stored/files");
    sandbox.shell(&format!("cp {}/* . && touch -d @1767225600 *.csv", stored.display())).succeeds();
    let job = sandbox.read("job.toml") + "path = 'shop.sqlite'";
    sandbox.write("job.toml", job.replace("table = \"readings\"", "table = 'archive'"));
    sandbox.run(&[]).fails(1, "but not into `archive`");
    sandbox.write("job.toml", job);
    sandbox.run(&[]).succeeds();
}

#[test]
fn a_state_that_is_not_in_the_file_it_has_moved_to_is_refused() {
    let sandbox = after_first_run(APPEND);
    sandbox.write("job.toml", with_a_file_output());
    sandbox.run(&[]).succeeds();
    sandbox.write("job.toml", with_a_file_output().replace("daily.state", "typo.state"));
    sandbox.run(&[]).fails(1, "to daily.state, and isn't found in typo.state");
    sandbox.write("job.toml", with_a_file_output());
    sandbox.run(&[]).succeeds();

    for wanted in ["1 1", "1 1 1"] {
        sandbox.shell("rm -rf daily.state out").succeeds();
        sandbox.run(&[]).fails(1, "state reset");
        sandbox.jsonmill(&["state", "reset", "job.toml"]).succeeds();
        sandbox.run(&[]).succeeds();
        assert_eq!(ids(&sandbox), wanted);
    }
}

fn with_a_file_output() -> String {
    format!("state.path = 'daily.state'\n{APPEND}[[output]]\npath = 'out/{{commit}}.csv'")
}

#[test]
fn the_state_follows_its_job_to_a_file_and_back() {
    let sandbox = after_first_run(APPEND);
    sandbox.write("job.toml", with_a_file_output());
    assert_eq!(shown_state(&sandbox)["commit"], 1);
    sandbox.write("in/b.csv", "id\n2\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out/000002.csv"), "id\n2\n");

    sandbox.write("job.toml", APPEND);
    sandbox.write("in/c.csv", "id\n3\n");
    sandbox.run(&[]).succeeds();
    sandbox.write("job.toml", with_a_file_output());
    sandbox.run(&[]).succeeds();
    assert_eq!(ids(&sandbox), "1 2 3");

    std::fs::remove_file(sandbox.path("daily.state")).unwrap();
    sandbox.write("job.toml", APPEND);
    sandbox.run(&[]).fails(1, "has moved to daily.state");
    sandbox.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    sandbox.run(&[]).succeeds();
    assert_eq!(ids(&sandbox), "1 1 2 2 3 3");
}

#[test]
fn state_forget_takes_a_file_under_any_of_its_names() {
    for (before, name) in
        [("true", "./in/a.csv"), ("mv in/a.csv in/b.csv; $JSONMILL run job.toml", "in/b.csv")]
    {
        let sandbox = after_first_run(APPEND);
        sandbox.shell(before).succeeds();
        sandbox
            .jsonmill(&["state", "forget", "job.toml", name, "in/nothing.csv"])
            .fails(1, "no file in/nothing.csv");
        sandbox.run(&[]).succeeds();
        assert_eq!(ids(&sandbox), "1");
        sandbox.jsonmill(&["state", "forget", "job.toml", name]).succeeds();
        sandbox.run(&[]).succeeds();
        assert_eq!(ids(&sandbox), "1 1");
    }
}

#[test]
fn all_files_of_an_unfinished_commit_go() {
    for extension in ["jsonl'", "sqlite'\nif_exists = 'append'"] {
        let job = format!(
            "state = {{ name = 's', path = 's.state' }}\ncommit.rows = 1\n[[input]]\npath = 'in/*.csv'\n\
             incremental = true\n[[output]]\npath = 'out/{{part}}/{{commit}}.{extension}"
        );
        for step in 1.. {
            let sandbox = Sandbox::with(&[("job.toml", &job), ("in/later.csv", "part\na\nb\n")]);
            let crashed =
                Outcome::of(sandbox.command(&["run", "job.toml"]).env("JSONMILL_CRASH_AT", step.to_string()));
            sandbox.write("in/earlier.csv", "part\nc\n");
            sandbox.run(&[]).succeeds();
            for part in ["a", "b", "c"] {
                let files = sandbox.list(&format!("out/{part}"));
                let shown = BTreeSet::from_iter(files.iter().filter(|name| !name.starts_with('.')));
                assert_eq!(shown.len(), 1, "after a crash at step {step}, {part} is in {files:?}");
            }
            if crashed.status.is_some() {
                break;
            }
        }
    }
}

#[test]
fn a_second_signal_within_a_second_is_the_same_request() {
    // The step keeps the run alive for long enough to get both.
    let step = "import time, jsonmill\n@jsonmill.step(adds={})\ndef slow(row):\n    \
        print('busy', flush=True)\n    time.sleep(1.5)\n    return {}\n";
    let job = "plugins = ['slow.py']\ncommit.seconds = 60\n[[input]]\npath = '-'\n[[step]]\nuse = 'slow'\n\
        [[output]]\npath = 'o.sqlite'\ntable = 't'\nif_exists = 'append'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("slow.py", step)]);
    let mut run = sandbox.command(&["run", "job.toml"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = run.stdin.take().unwrap();
    stdin.write_all(b"1\n").unwrap();
    let mut stderr = BufReader::new(run.stderr.take().unwrap());
    stderr.read_line(&mut String::new()).unwrap();
    let pause = Duration::from_millis(100).as_secs_f64();
    sandbox.shell(&format!("kill {0}; sleep {pause}; kill {0}", run.id())).succeeds();
    assert_eq!(run.wait().unwrap().code(), Some(0));
    assert_eq!(sandbox.query("o.sqlite", "SELECT count(*) FROM t"), ["1"]);
}
