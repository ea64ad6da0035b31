//! What each release has promised, from the files in ../../released. Those never change.

mod sdk_items;

use std::path::PathBuf;

use jsonmill_sdk::Settings;
use jsonmill_sdk::connector::{Dialect, Listing, calls};
use jsonmill_sdk::protocol::{Description, Failure, Layout, Notes, Order, Request};
use jsonmill_tests::{Sandbox, build_crate, built, library, project};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

fn released(name: &str) -> PathBuf {
    project().join("tests/released").join(name)
}

fn read(name: &str) -> String {
    std::fs::read_to_string(released(name)).unwrap()
}

/// Objects may have gained members, and nothing else may differ.
#[track_caller]
fn assert_extends(today: &Json, old: &Json, place: &str) {
    match (today, old) {
        (Json::Object(today), Json::Object(old)) => {
            for (name, old) in old {
                let today = today.get(name).unwrap_or_else(|| panic!("{place}.{name} is gone"));
                assert_extends(today, old, &format!("{place}.{name}"));
            }
        }
        (Json::Array(today), Json::Array(old)) if today.len() == old.len() => {
            today.iter().zip(old).for_each(|(today, old)| assert_extends(today, old, place));
        }
        _ => assert_eq!(today, old, "{place}"),
    }
}

fn check_message<T: Serialize + DeserializeOwned>(all: &Json, name: &str) {
    let message: T = serde_json::from_value(all[name].clone()).unwrap();
    assert_extends(&serde_json::to_value(message).unwrap(), &all[name], name);
}

#[test]
fn every_message_is_read_and_written_as_it_was() {
    let golden = &read("messages.json").parse().unwrap();
    check_message::<Description>(golden, "description");
    check_message::<Settings>(golden, "settings");
    check_message::<Request>(golden, "request");
    check_message::<Layout>(golden, "layout");
    check_message::<Vec<Order>>(golden, "orders");
    check_message::<Failure>(golden, "failure");
    check_message::<Notes>(golden, "notes");
}

#[test]
fn every_message_of_a_connector_is_read_and_written_as_it_was() {
    let golden = &read("connector-messages.json").parse().unwrap();
    check_message::<calls::Connect>(golden, "connect");
    check_message::<Vec<calls::Kind>>(golden, "kinds");
    check_message::<calls::SourceLayout>(golden, "source_layout");
    check_message::<Vec<calls::Call>>(golden, "calls");
    check_message::<calls::Read>(golden, "read");
    check_message::<Listing>(golden, "listing");
    check_message::<Dialect>(golden, "dialect");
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
fn a_plugin_of_the_first_sdk_runs_as_built_then_and_as_built_now() {
    // Enough rows from one record for `emit`; as a large document, it goes through `run_parts`.
    let numbers = Vec::from_iter((0..40_000).map(|n| (n % 3).to_string()));
    let input = format!("{{\"items\":[{}]}}\n{{}}\n{{\"items\":[\"x\",1]}}\n", numbers.join(","));
    let name = |n: &str| if n == "1" { "more than twelve bytes" } else { "" };
    let items: String = numbers.iter().map(|n| format!("1,{n},{}\n", name(n))).collect();
    let frozen = library(&build_crate(&released(""), "build").folder, "veteran");
    for plugin in [frozen, library(&built().join("examples"), "veteran")] {
        let names = "key,name\n1,more than twelve bytes\n";
        let sandbox = Sandbox::with(&[("job.toml", JOB), ("in.jsonl", &input), ("names.csv", names)]);
        for bytes in ["1048576", "5000"] {
            let flags = ["--plugin", &plugin, "--document-bytes", bytes, "--report", "report.json"];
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
        for member in read("report.txt").lines() {
            assert!(report.pointer(&format!("/{member}")).is_some(), "the report has lost {member}");
        }

        sandbox.jsonmill(&["plugin", "check", &plugin]).succeeds();
        sandbox.write("names.csv", "key,name\n1,fatal\n");
        sandbox.run(&["--plugin", &plugin]).fails(1, "failed at in.jsonl, line 1: it met the fatal value");
        sandbox.write("job.toml", JOB.replace("names = \"names\"", "names = \"input\""));
        sandbox.run(&["--plugin", &plugin]).fails(2, "job.toml:10:9");
    }
}

#[test]
fn every_flag_is_still_there() {
    let sandbox = Sandbox::with(&[]);
    for line in read("flags.txt").lines() {
        let (command, flags) = line.split_once(':').unwrap();
        let arguments = Vec::from_iter(command.split_whitespace().chain(["--help"]));
        let help = sandbox.jsonmill(&arguments).succeeds().stdout;
        for flag in flags.split_whitespace() {
            assert!(help.split([' ', ',', '\n']).any(|word| word == flag), "`{command}` has lost {flag}");
        }
    }
}

/// The keys and choices that a schema names, at any depth.
fn words(schema: &Json, found: &mut Vec<String>) {
    found.extend(schema["properties"].as_object().into_iter().flat_map(|all| all.keys().cloned()));
    let choices = schema["enum"].as_array().into_iter().flatten().chain([&schema["const"]]);
    found.extend(choices.filter_map(Json::as_str).map(str::to_owned));
    match schema {
        Json::Object(members) => members.values().for_each(|member| words(member, found)),
        Json::Array(items) => items.iter().for_each(|item| words(item, found)),
        _ => {}
    }
}

#[test]
fn every_key_of_a_job_is_still_there() {
    let mut today = Vec::new();
    words(&Sandbox::with(&[]).jsonmill(&["schema"]).succeeds().stdout.parse().unwrap(), &mut today);
    for word in read("job-keys.txt").split_whitespace() {
        assert!(today.iter().any(|known| known == word), "job files have lost `{word}`");
    }
}

#[test]
fn stored_files_open_whole() {
    let sandbox = Sandbox::with(&[]);
    for name in ["shop.jsonl", "shop.hen", "lines.hen", "shop.parquet", "shop.arrow", "shop.sqlite"] {
        sandbox.write(name, std::fs::read(released("stored").join(name)).unwrap());
    }
    sandbox.write("job.toml", "[[input]]\n");
    for file in ["shop.parquet", "shop.arrow"] {
        assert_eq!(sandbox.run(&[file]).succeeds().stdout, read("stored/rows.jsonl"));
    }
    sandbox
        .jsonmill(&["tabulate", "shop.jsonl", "--hen", "shop.hen", "-o", "out", "--format", "jsonl"])
        .succeeds();
    assert_eq!(sandbox.read("out/shop.jsonl"), read("stored/rows.jsonl"));
    sandbox.jsonmill(&["tabulate", "shop.jsonl", "--hen", "lines.hen", "-o", "out"]).succeeds();
    assert_eq!(sandbox.read("out/tags.csv"), "id,tag\n1,a\n1,é\n9007199254740993,\n");

    let job = "[[input]]\npath = 'new.jsonl'\n[[step]]\nuse = 'hen'\nspec = 'shop.hen'\n\
        [[output]]\npath = 'shop.sqlite'\nif_exists = 'append'\n[rejects]";
    sandbox.write("job.toml", job);
    // The stored rows have the record numbers 1 and 2.
    sandbox.write("new.jsonl", "null\nnull\n{\"id\":3,\"price\":0.5}\n");
    sandbox.run(&[]).succeeds();
    assert_eq!(
        sandbox.query("shop.sqlite", "SELECT id, zip, price, (SELECT count(*) FROM tags) FROM shop"),
        ["1|007|2.5|2", "9007199254740993|NULL|12345678901234567890.12|2", "3|NULL|0.5|2"]
    );
}
