//! The four connectors, against servers on loopback. Those that need tests/servers are ignored unless asked for.

mod http;
#[cfg(feature = "whole-workspace")]
mod kafka;
#[cfg(feature = "whole-workspace")]
mod kafka_faults;
#[cfg(feature = "whole-workspace")]
mod kafka_registry;
#[cfg(feature = "whole-workspace")]
mod kafka_relay;
mod postgres;
mod s3;
mod secrets;
#[cfg(feature = "whole-workspace")]
mod streams;

use jsonmill_tests::{Sandbox, build_crate, built, library};

use crate::watching::eventually;

/// Leaves in a SQLite file the state `s`, as release 1.1 stored these positions of the input `input`.
fn store_as_release_1_1(sandbox: &Sandbox, database: &str, positions: &[(&str, &str)]) {
    let mut script = "CREATE TABLE _jsonmill_state \
        (name TEXT, input TEXT, part TEXT, position TEXT NOT NULL, PRIMARY KEY (name, input, part));"
        .to_owned();
    let mut checksum = 0;
    for (part, position) in positions {
        let mut sum = flate2::Crc::new();
        sum.update(format!("input\0{part}\0{position}").as_bytes());
        checksum ^= sum.sum();
        script += &format!("INSERT INTO _jsonmill_state VALUES ('s', 'input', '{part}', '{position}');");
    }
    let head = serde_json::json!({
        "version": 1, "commit": 1, "is_begun": false, "revision": 1, "positions": positions.len(), "checksum": checksum
    });
    sandbox
        .execute(database, &format!("{script} INSERT INTO _jsonmill_state VALUES ('s', '', '', '{head}')"));
}

#[test]
fn an_absent_connector_is_installed_by_the_command_that_the_job_names() {
    let sandbox = Sandbox::with(&[("job.toml", "[[input]]\nuse = 'http'\nurl = 'http://127.0.0.1:1'")]);
    sandbox.jsonmill(&["check", "job.toml"]).fails(2, "run `jsonmill plugin install http`");
    sandbox.jsonmill(&["query", "$", "s3://bucket/a.json"]).fails(2, "run `jsonmill plugin install s3`");
    sandbox.jsonmill(&["plugin", "install", &library(built(), "jsonmill_http")]).succeeds();
    sandbox.jsonmill(&["check", "job.toml"]).succeeds();
    assert!(sandbox.jsonmill(&["schema"]).succeeds().stdout.contains("max_pages"));
    sandbox.jsonmill(&["plugin", "remove", "http"]).succeeds();
    sandbox.jsonmill(&["plugin", "remove", "http"]).fails(2, "no plugin `http` is installed");
}

#[test]
fn a_new_source_and_a_new_sink_pass_their_checks_and_work_together() {
    let sandbox = Sandbox::with(&[]);
    for (name, kind) in [("counter", "source"), ("row-log", "sink")] {
        sandbox.jsonmill(&["plugin", "new", name, "--kind", kind]).succeeds();
        build_crate(&sandbox.path(name), "test");
        let built = library(&build_crate(&sandbox.path(name), "build").folder, &name.replace('-', "_"));
        assert!(sandbox.jsonmill(&["plugin", "install", &built]).succeeds().stdout.contains("after a crash"));
    }
    let job = "[vars]\nlast = 3\n[state]\nname = 's'\npath = 's.state'\n[commit]\nrows = 2\n\
        [[input]]\nuse = 'counter'\nlast = LAST\n[[output]]\nuse = 'row-log'\nfile = 'rows.log'";
    for (last, rows) in [("3", 3), ("3", 3), ("8", 8)] {
        sandbox.write("job.toml", job.replace("LAST", last));
        sandbox.run(&[]).succeeds();
        assert_eq!(
            sandbox.read("rows.log"),
            String::from_iter((1..=rows).map(|number| format!("{{\"number\":{number}}}\n")))
        );
    }
}

#[test]
fn a_broken_or_doubled_library_stops_only_the_jobs_that_use_it() {
    let sandbox = Sandbox::with_connectors(&["http"]);
    sandbox.write("data/jsonmill/plugins/libbroken.so", "no library");
    std::fs::copy(library(built(), "jsonmill_http"), sandbox.path("data/jsonmill/plugins/libcopy.so"))
        .unwrap();
    sandbox.write("in.jsonl", "1\n");
    let run = |job: &str| {
        sandbox.write("job.toml", job);
        sandbox.run(&[])
    };
    run("[[input]]\npath = 'in.jsonl'").succeeds();
    run("[[input]]\npath = 'in.jsonl'\n[[step]]\nuse = 'mine'").fails(2, "libbroken.so: it is no library");
    run("[[input]]\nuse = 'http'").fails(2, "two plugins are named `http`");
    assert!(sandbox.jsonmill(&["plugin", "list"]).succeeds().stdout.contains("broken: it is no library"));
    sandbox.jsonmill(&["plugin", "remove", "libbroken.so"]).succeeds();
}
