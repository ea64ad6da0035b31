//! What a running job shows of itself: its log and its metrics.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Stdio};
use std::time::{Duration, Instant};

use jsonmill_tests::{Sandbox, built, library};
use serde_json::{Value as Json, json};

/// Rejects a record whose `n` is no number, and warns of any member but `n`.
const STREAM: &str = "commit.rows = 2\n[rejects]\n[[input]]\npath = '-'\n[[step]]\nuse = 'hen'\non_unmapped = 'warn'\n\
    tables.t = { each = '$', fields = { n = { path = '$.n', type = 'integer' } } }\n\
    [[output]]\npath = 'o.sqlite'\nif_exists = 'append'";

/// Waits for something that a running job does.
#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came to hold");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub struct Running {
    pub child: Child,
    log: BufReader<ChildStderr>,
}

impl Running {
    pub fn start(sandbox: &Sandbox, flags: &[&str]) -> Running {
        let mut child =
            sandbox.command(&["run", "job.toml"]).args(flags).stdin(Stdio::piped()).spawn().unwrap();
        Running { log: BufReader::new(child.stderr.take().unwrap()), child }
    }

    fn send(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    fn next_line(&mut self) -> String {
        let mut line = String::new();
        self.log.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    /// The first line of a run with `--metrics 0` names it.
    pub fn metrics_address(&mut self) -> String {
        self.next_line().split("http://").nth(1).unwrap().trim_end_matches("/metrics").to_owned()
    }

    /// Gives the rest of the log.
    fn end(&mut self) -> String {
        drop(self.child.stdin.take());
        let mut rest = String::new();
        self.log.read_to_string(&mut rest).unwrap();
        assert!(self.child.wait().unwrap().success(), "{rest}");
        rest
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// By each series' name with its labels.
pub fn scrape(address: &str) -> BTreeMap<String, f64> {
    let answer = get(address, "/metrics");
    let samples = answer.split_once("\r\n\r\n").unwrap().1.lines().filter(|line| !line.starts_with('#'));
    samples
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|(name, value)| (name.to_owned(), value.parse().unwrap()))
        .collect()
}

#[test]
fn commits_and_warnings_are_logged_as_they_happen() {
    let sandbox = Sandbox::with(&[("job.toml", STREAM)]);
    let mut run = Running::start(&sandbox, &[]);
    run.send("{\"n\":1,\"other\":1}\n{\"n\":\"two\"}\n");
    assert!(run.next_line().starts_with("warning: hen: "));
    assert!(run.next_line().ends_with("Z commit: 2 rows read, 1 rejected"));
    run.send("{\"n\":3,\"other\":1}\n{\"n\":4}\n");
    assert!(run.next_line().ends_with("Z commit: 2 rows read, 0 rejected"));
    assert!(!run.end().contains("commit: "));

    let mut quiet = Running::start(&sandbox, &["--quiet"]);
    quiet.send("{\"n\":1,\"other\":1}\n");
    assert_eq!(quiet.end(), "");
}

/// Each line's level and event, once it has proved to be an object with the four members.
fn events(log: &str) -> Vec<String> {
    let event = |line: &str| {
        let object: Json = line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(object["time"].is_string() && object["message"].is_string(), "{line}");
        format!("{} {}", object["level"].as_str().unwrap(), object["event"].as_str().unwrap())
    };
    log.lines().map(event).collect()
}

#[test]
fn each_line_of_a_json_log_is_an_event() {
    let sandbox = Sandbox::with(&[("job.toml", STREAM)]);
    let mut run = Running::start(&sandbox, &["--log-format", "json"]);
    run.send("{\"n\":1,\"other\":1}\n{\"n\":\"two\"}\n{\"n\":3}\n");
    let log = run.end();
    assert_eq!(events(&log), ["warning warning", "info commit", "info commit", "info summary"]);
    let commit: Json = log.lines().nth(1).unwrap().parse().unwrap();
    assert_eq!(json!([commit["rows"], commit["rejected"]]), json!([2, 1]));

    sandbox.write("job.toml", "[[input]]\npth = 'in.csv'");
    assert_eq!(events(&sandbox.run(&["--log-format", "json"]).fails(2, "pth").stderr), ["error error"]);
}

#[test]
fn what_a_plugin_prints_is_an_event_too_even_as_it_crashes() {
    let faulty = library(&built().join("examples"), "faulty");
    for (deed, words) in [("a print", "chatter"), ("the process", "crashed"), ("row", "broke in row")] {
        let job = format!("[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'faulty'\npanic_in = '{deed}'");
        let sandbox = Sandbox::with(&[("job.toml", &job), ("in.jsonl", "1\n")]);
        let log = sandbox.run(&["--log-format", "json", "--plugin", &faulty]).stderr;
        assert!(!events(&log).is_empty() && log.contains(words), "{log}");
    }
}

#[test]
fn the_metrics_of_a_running_job_are_the_counts_of_its_report() {
    let job = format!(
        "{STREAM}\nfrom = 'hen'\n[[step]]\nname = 'odd'\nfrom = 'input'\nuse = 'select'\n\
         columns = [{{ as = 'n', expr = 'json::integer' }}]\n\
         [[output]]\nfrom = 'odd.rejected'\npath = 'a \"b\".jsonl'\nlive = true"
    );
    let sandbox = Sandbox::with(&[("job.toml", &job)]);
    let mut run = Running::start(&sandbox, &["--metrics", "0", "--report", "report.json"]);
    let address = run.metrics_address();
    assert!(address.starts_with("127.0.0.1:"));
    assert!(get(&address, "/").starts_with("HTTP/1.0 404"));
    sandbox.run(&["--metrics", &address]).fails(1, "can't serve metrics");
    sandbox.run(&["--metrics", "high"]).fails(2, "is no PORT");

    run.send("{\"n\":1}\n{\"n\":\"two\"}\n{\"n\":3}\n{\"n\":4}\n");
    eventually(|| scrape(&address)["jsonmill_commits_total"] == 2.0);
    let mut metrics = scrape(&address);
    run.end();
    assert!(metrics.remove("jsonmill_last_commit_timestamp_seconds").unwrap() > 1e9);
    let report: Json = sandbox.read("report.json").parse().unwrap();
    let wanted = [
        ("jsonmill_commits_total", &report["commits"], 2),
        (r#"jsonmill_input_rows_total{input="input"}"#, &report["inputs"][0]["rows"], 4),
        (r#"jsonmill_output_rows_total{output="o.sqlite (t)"}"#, &report["outputs"][0]["rows"], 3),
        (r#"jsonmill_output_rows_total{output="a \"b\".jsonl"}"#, &report["outputs"][1]["rows"], 4),
        (r#"jsonmill_rejected_rows_total{step="hen",code="bad_value"}"#, &report["steps"][0]["rejected"], 1),
        (r#"jsonmill_rejected_rows_total{step="odd",code="bad_value"}"#, &report["steps"][1]["rejected"], 4),
    ];
    assert_eq!(metrics.len(), wanted.len(), "{metrics:?}");
    for (series, reported, count) in wanted {
        assert_eq!((metrics[series], reported), (f64::from(count), &json!(count)), "{series}");
    }
}
