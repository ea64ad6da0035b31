//! Plugins that were written for a release, in today's host.

use jsonmill_tests::{Sandbox, built, library};
use serde_json::Value as Json;

use super::{RELEASE_1_0, RELEASE_1_1, read, released};

/// The same source as the newest release's plugin, on today's SDK.
fn built_now() -> String {
    library(&built().join("examples"), "veteran")
}

const JOB: &str = r#"
[[input]]
path = "in.jsonl"
line_column = "line"
[[input]]
name = "names"
path = "names.csv"
[[step]]
use = "spread"
names = "names"
[[step]]
use = "tally"
by = "name"
[[output]]
from = "spread"
path = "out.sqlite"
[[output]]
from = "spread"
path = "items.csv"
[[output]]
path = "-"
[rejects]
path = "rejects.jsonl"
"#;

#[test]
fn steps_run_as_built_on_each_sdk() {
    // Enough rows from one record for `emit`; as a large document, it goes through `run_parts`.
    let numbers = Vec::from_iter((0..40_000).map(|n| (n % 3).to_string()));
    let input = format!("{{\"items\":[{}]}}\n{{}}\n{{\"items\":[\"x\",1]}}\n", numbers.join(","));
    let name = |n: &str| if n == "1" { "more than twelve bytes" } else { "" };
    let items: String = numbers.iter().map(|n| format!("1,{n},{}\n", name(n))).collect();
    for plugin in [RELEASE_1_0.plugin(), RELEASE_1_1.plugin(), &built_now()] {
        let names = "key,name\n1,more than twelve bytes\n";
        let sandbox = Sandbox::with(&[("job.toml", JOB), ("in.jsonl", &input), ("names.csv", names)]);
        for bytes in ["1048576", "5000"] {
            let flags = ["--plugin", plugin, "--document-bytes", bytes, "--report", "report.json"];
            assert_eq!(
                sandbox.run(&flags).succeeds().stdout,
                "{\"value\":\"\",\"count\":26667}\n{\"value\":\"more than twelve bytes\",\"count\":13334}\n"
            );
            assert!(sandbox.read("items.csv") == format!("line,n,name\n{items}3,1,{}\n", name("1")));
            assert_eq!(sandbox.rows("rejects.jsonl")[0]["row"]["json"], "x");
        }
        let report: Json = sandbox.read("report.json").parse().unwrap();
        assert_eq!(report["steps"][0]["dropped"], 1);
        assert_eq!(report["warnings"][0]["first"], "in.jsonl, line 2");
        for member in read("1.0/report.txt").lines() {
            assert!(report.pointer(&format!("/{member}")).is_some(), "the report has lost {member}");
        }

        sandbox.jsonmill(&["plugin", "check", plugin]).succeeds();
        sandbox.write("names.csv", "key,name\n1,fatal\n");
        sandbox.run(&["--plugin", plugin]).fails(1, "failed at in.jsonl, line 1: it met the fatal value");
        sandbox.write("job.toml", JOB.replace("names = \"names\"", "names = \"input\""));
        sandbox.run(&["--plugin", plugin]).fails(2, "job.toml:10:9");
    }
}

#[test]
fn a_source_resumes_and_a_sink_gets_each_row_once() {
    let job = |last: u32| {
        format!(
            "[state]\nname = 'count'\npath = 'count.state'\n[commit]\nrows = 2\n[rejects]\npath = 'rejects.jsonl'\n\
             [[input]]\nuse = 'counter'\nlast = {last}\nreceipt = 'receipt'\nstumbles = true\n\
             [[output]]\nuse = 'log'\nfile = 'rows.log'"
        )
    };
    for plugin in [RELEASE_1_1.plugin(), &built_now()] {
        let sandbox = Sandbox::with(&[]);
        for last in [3, 3, 6] {
            sandbox.write("job.toml", job(last));
            sandbox.run(&["--plugin", plugin]).succeeds();
            assert_eq!(sandbox.read("receipt"), last.to_string());
        }
        let logged = Vec::from_iter(sandbox.rows("rows.log").iter().map(|row| row["number"].clone()));
        assert_eq!(logged, [1, 2, 3, 5, 6]);
        let rejects = sandbox.rows("rejects.jsonl");
        assert_eq!(rejects.len(), 1);
        assert_eq!(rejects[0]["row"]["number"], 4);
        assert_eq!(rejects[0]["tick"], 4);
    }
}

#[test]
fn a_database_merges_and_keeps_the_state() {
    let job = read("1.1/stored/versions/job.toml").replace("[[input]]", "[[input]]\nincremental = true");
    let job = format!("[state]\nname = 'orders'\n{job}use = 'depot'\nfile = 'depot.db'");
    for plugin in [RELEASE_1_1.plugin(), &built_now()] {
        let sandbox = Sandbox::with(&[("job.toml", &job)]);
        sandbox.write("day-1.jsonl", read("1.1/stored/versions/day-1.jsonl"));
        sandbox.run(&["--plugin", plugin]).succeeds();
        sandbox.write("day-2.jsonl", super::loads::LATER_VERSIONS);
        for rows_read in [6, 0] {
            sandbox.run(&["--plugin", plugin, "--report", "report.json"]).succeeds();
            let report: Json = sandbox.read("report.json").parse().unwrap();
            assert_eq!(report["inputs"][0]["rows"], rows_read);
            super::loads::assert_latest_versions(|query| sandbox.query("depot.db", query));
        }
    }
}

#[test]
fn a_store_lists_reads_and_writes() {
    let job = "[state]\nname = 'copies'\npath = 'copies.state'\n\
        [[input]]\npath = 'shelf://in/*.csv'\nincremental = true\n\
        [[output]]\npath = 'shelf://out/{commit}.jsonl'";
    for plugin in [RELEASE_1_1.plugin(), &built_now()] {
        let sandbox = Sandbox::with(&[("job.toml", job)]);
        sandbox.write("shelf/in/a.csv", "name\nash\n");
        sandbox.write("shelf/in/b.csv", "name\nbeech\n");
        sandbox.run(&["--plugin", plugin]).succeeds();
        sandbox.write("shelf/in/c.csv", "name\ncedar\n");
        sandbox.run(&["--plugin", plugin]).succeeds();
        assert_eq!(sandbox.list("shelf/out"), ["000001.jsonl", "000002.jsonl"]);
        assert_eq!(sandbox.read("shelf/out/000001.jsonl"), "{\"name\":\"ash\"}\n{\"name\":\"beech\"}\n");
        assert_eq!(sandbox.read("shelf/out/000002.jsonl"), "{\"name\":\"cedar\"}\n");
    }
}

#[test]
fn steps_in_python_run() {
    let job = "plugins = ['steps.py']\nrequires = { add-tax = '1.1' }\n[[input]]\npath = 'in.jsonl'\n\
        [[step]]\nuse = 'add-tax'\nrate = 0.25\n[[step]]\nuse = 'split'\ncolumn = 'gross'\nat = '.'\n\
        [[output]]\npath = 'out.csv'\ndrop = ['json']\n[rejects]\npath = 'rejects.jsonl'";
    let sandbox = Sandbox::with(&[("job.toml", job), ("in.jsonl", "{\"price\":9}\n{\"price\":0}\n{}\n")]);
    std::fs::copy(released("1.1/steps.py"), sandbox.path("steps.py")).unwrap();
    sandbox.run(&[]).succeeds();
    assert_eq!(sandbox.read("out.csv"), "gross,part\n11.25,11\n11.25,25\n");
    assert_eq!(sandbox.rows("rejects.jsonl")[0]["error_code"], "no_price");
    sandbox.jsonmill(&["plugin", "check", "steps.py"]).succeeds();
}
