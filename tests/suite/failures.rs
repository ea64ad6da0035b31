//! A run that is stopped, starved or fed bad input loses nothing and damages nothing.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use jsonmill_tests::{Outcome, Sandbox, gzip};
use rusqlite::Connection;

const JOB: &str = r#"
    [[input]]
    path = "in.jsonl"
    [[step]]
    use = "json-query"
    mode = "extract"
    queries = { n = { query = "$.n", type = "integer" } }
    [[output]]
    path = "out/old.csv"
    [[output]]
    path = "out/old.sqlite"
    table = "numbers"
    if_exists = "replace"
    [[output]]
    path = "out/new/fresh.jsonl"
"#;
const ECHO: &str = "[[output]]\npath = '-'\nvalue = 'n'";

fn lines(count: usize) -> String {
    (1..=count).map(|n| format!("{{\"n\":{n},\"pad\":\"{:050}\"}}\n", n * 7919)).collect()
}

/// A folder with the outputs of an earlier run.
fn night_before(job: &str) -> Sandbox {
    let sandbox = Sandbox::with(&[("job.toml", job), ("out/old.csv", "old\n")]);
    let tables = "CREATE TABLE numbers (n PRIMARY KEY); INSERT INTO numbers VALUES (-1);
        CREATE TABLE other (n REFERENCES numbers ON DELETE CASCADE); INSERT INTO other VALUES (-1)";
    Connection::open(sandbox.path("out/old.sqlite")).unwrap().execute_batch(tables).unwrap();
    sandbox
}

fn sum(sandbox: &Sandbox, table: &str) -> i64 {
    let database = Connection::open(sandbox.path("out/old.sqlite")).unwrap();
    database.query_row(&format!("SELECT sum(n) FROM {table}"), [], |row| row.get(0)).unwrap()
}

#[track_caller]
fn assert_as_before(sandbox: &Sandbox) {
    assert_eq!(
        (&*sandbox.read("out/old.csv"), sum(sandbox, "numbers"), sum(sandbox, "other")),
        ("old\n", -1, -1)
    );
    assert!(!sandbox.path("out/new/fresh.jsonl").exists());
}

/// A run on a pipe that stays open, once its first row has come out.
fn midway(sandbox: &Sandbox) -> Child {
    // Without `env`, a test run under `nohup` would pass its ignored SIGHUP on.
    let mut command = Command::new("env");
    command.arg("--default-signal=HUP").arg(jsonmill_tests::binary());
    let mut child = sandbox
        .prepare(command)
        .args(["run", "job.toml", "-", "--report", "report.json"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.as_mut().unwrap().write_all(lines(1).as_bytes()).unwrap();
    let mut first = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut first).unwrap();
    assert_eq!(first, "1\n");
    child
}

#[test]
fn a_signal_stops_the_run_and_removes_its_temporary_files() {
    for (signal, number) in [("INT", 2), ("TERM", 15), ("HUP", 1), ("KILL", 9)] {
        let sandbox = night_before(&[JOB, ECHO].concat());
        let mut child = midway(&sandbox);
        let _open = child.stdin.take();
        sandbox.shell(&format!("kill -{signal} {}", child.id())).succeeds();
        assert_eq!(child.wait().unwrap().signal(), Some(number));
        assert_as_before(&sandbox);
        if signal == "KILL" {
            assert!(sandbox.list("out").len() > 3);
            sandbox.write("in.jsonl", lines(1));
            sandbox.run(&[]).succeeds();
            assert_eq!(sandbox.list("out"), ["new", "old.csv", "old.sqlite"]);
            assert_eq!(sandbox.list("out/new"), ["fresh.jsonl"]);
        } else {
            assert_eq!(sandbox.list("out"), ["old.csv", "old.sqlite"]);
            assert!(sandbox.read("report.json").contains(r#""status": "failed""#));
        }
    }
}

#[test]
fn a_bad_row_ends_a_run_whose_pipe_stays_open() {
    let sandbox = night_before(&[JOB, ECHO].concat());
    let mut child = midway(&sandbox);
    let mut open = child.stdin.take().unwrap();
    open.write_all(b"{\n").unwrap();
    Outcome::from(child.wait_with_output().unwrap()).fails(1, "standard input, line 2");
    assert_as_before(&sandbox);
}

#[test]
fn a_full_disk_fails_the_run() {
    let only_sqlite = JOB
        .replace("out/old.csv", "/dev/null\"\nformat = \"csv")
        .replace("out/new/fresh.jsonl", "/dev/null\"\nformat = \"csv");
    for (job, file) in [(JOB, "old.csv"), (&only_sqlite, "old.sqlite")] {
        let sandbox = night_before(job);
        sandbox.write("in.jsonl", lines(5000));
        sandbox.shell("ulimit -f 64; $JSONMILL run job.toml").fails(1, file);
        assert_as_before(&sandbox);
        assert_eq!(sandbox.list("out"), ["old.csv", "old.sqlite"]);
    }
}

#[test]
fn a_truncated_gzip_fails_the_job_in_spite_of_rejects() {
    let sandbox = night_before(JOB);
    let whole = gzip(&lines(5000));
    sandbox.write("in.jsonl.gz", &whole[..whole.len() / 2]);
    sandbox.run(&["in.jsonl.gz"]).fails(1, "truncated");
    assert_as_before(&sandbox);

    sandbox.write("job.toml", [JOB, "[rejects]\npath = 'rejects.jsonl'"].concat());
    sandbox.run(&["in.jsonl.gz"]).fails(1, "gzip -dc");
    assert_eq!(sum(&sandbox, "other"), -1);
    assert!(!sandbox.path("out/new").exists());
}

#[test]
fn a_closed_pipe_is_a_success_and_other_outputs_stay_whole() {
    let endless = Sandbox::with(&[("job.toml", "[[input]]\npath = '-'")]);
    assert_eq!(
        endless.shell("yes 1 | $JSONMILL run job.toml | head -n 1; exit ${PIPESTATUS[1]}").succeeds().stdout,
        "{\"json\":1}\n"
    );

    let sandbox = night_before(&[JOB, ECHO].concat());
    sandbox.write("in.jsonl", lines(30_000));
    sandbox.shell("$JSONMILL run job.toml | head -n 1; exit ${PIPESTATUS[0]}").succeeds();
    assert_eq!((sum(&sandbox, "numbers"), sum(&sandbox, "other")), (30_000 * 30_001 / 2, -1));
}

#[test]
fn every_line_is_a_row_or_a_reject_with_its_own_number() {
    let line = |n: u64| match n % 97 {
        13 => format!("{{\"n\":{n}\r\n").into_bytes(),
        29 => [format!("{{\"n\":{n},\"a\":\"").as_bytes(), b"\xE9\"}\n"].concat(),
        41 => format!("{{\"n\":{n}.5}}\n").into_bytes(),
        59 => b" \n".to_vec(),
        _ => format!("{{\"n\":{n}}}\n").into_bytes(),
    };
    let sandbox = Sandbox::with(&[("job.toml", &[JOB, "[rejects]\npath = 'rejects.jsonl'"].concat())]);
    sandbox.write("in.jsonl", (1..=100_000).flat_map(line).collect::<Vec<_>>());
    sandbox.run(&["--threads", "4"]).succeeds();
    let numbers = |file, key| Vec::from_iter(sandbox.rows(file).iter().map(|row| row[key].as_u64().unwrap()));
    let (bad, good): (Vec<u64>, Vec<u64>) =
        (1..=100_000).filter(|n| n % 97 != 59).partition(|n| [13, 29, 41].contains(&(n % 97)));
    assert_eq!((numbers("out/new/fresh.jsonl", "n"), numbers("rejects.jsonl", "line")), (good, bad));
}

#[test]
fn limits_are_refused_by_name_under_a_memory_cap() {
    let flatten = "[[input]]\npath = '-'\nformat = 'FORMAT'\n[[step]]\nuse = 'json-query'\nmode = 'flatten'\n[limits]\nrecord_bytes = 20_000_000";
    for (format, input, setting) in [
        ("json", "yes [ | tr -d '\\n'", "`depth`"),
        ("jsonl", "yes 1 | tr -d '\\n'", "`record_bytes`"),
        ("json", "echo -n '[\"'; yes | tr -d '\\n'", "`record_bytes`"),
        ("csv", "echo json; echo -n '\"'; yes", "`record_bytes`"),
        ("json", "echo [; yes 0, | head -n 1000000; echo 0]", "`columns`"),
        ("csv", "seq -s, 20000", "`columns`"),
    ] {
        let sandbox = Sandbox::with(&[("job.toml", &flatten.replace("FORMAT", format))]);
        sandbox
            .shell(&format!("({input}) | (ulimit -d 200000; $JSONMILL run job.toml --threads 2)"))
            .fails(1, setting);
    }
}

#[test]
fn there_may_be_more_files_than_can_be_open() {
    for extension in ["csv", "jsonl.gz", "parquet", "sqlite", "xlsx"] {
        let sandbox = Sandbox::with(&[(
            "job.toml",
            &format!("[[input]]\npath = 'in.csv'\n[[output]]\npath = 'out/{{key}}.{extension}'"),
        )]);
        sandbox.write(
            "in.csv",
            (0..240).fold("key,n\n".to_owned(), |text, n| text + &format!("{},{n}\n", n % 120)),
        );
        sandbox.shell("ulimit -n 64; $JSONMILL run job.toml --batch-rows 50").succeeds();
        assert_eq!(sandbox.list("out").len(), 120);
        assert!(extension != "csv" || sandbox.read("out/7.csv") == "key,n\n7,7\n7,127\n");
    }
}

#[test]
fn a_run_leaves_the_temporary_files_of_a_living_one_alone() {
    let sandbox = night_before(&[JOB, ECHO].concat());
    let child = midway(&sandbox);
    sandbox.write("in.jsonl", lines(3));
    sandbox.run(&[]).succeeds();
    Outcome::from(child.wait_with_output().unwrap()).succeeds();
    assert_eq!(sandbox.rows("out/new/fresh.jsonl").len(), 1);
}

#[test]
fn memory_stays_small_on_a_document_far_larger() {
    let job = "[[input]]\npath = 'in.json'\n[[step]]\nuse = 'tokenize'\npath = '$.a[*].n'\n[[output]]\npath = 'out.csv'";
    let record = format!("{{\"n\":1,\"pad\":\"{}\"}}", "x".repeat(2000));
    let sandbox = Sandbox::with(&[
        ("job.toml", job),
        ("in.json", &format!("{{\"a\":[{}]}}", vec![record; 100_000].join(","))),
    ]);
    assert!(sandbox.peak_mebibytes("run job.toml --threads 2") < 64);
    assert_eq!(sandbox.read("out.csv").lines().count(), 100_001);
}
