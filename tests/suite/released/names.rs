//! The flags of the commands, and the keys of job files.

use std::collections::BTreeSet;

use jsonmill_tests::Sandbox;
use serde_json::Value as Json;

use super::{RELEASES, read};

#[test]
fn every_flag_is_still_there() {
    let sandbox = Sandbox::with(&[]);
    for release in RELEASES {
        for line in read(&format!("{}/flags.txt", release.version)).lines() {
            let (command, flags) = line.split_once(':').unwrap();
            let arguments = Vec::from_iter(command.split_whitespace().chain(["--help"]));
            let help = sandbox.jsonmill(&arguments).succeeds().stdout;
            for flag in flags.split_whitespace() {
                assert!(help.split([' ', ',', '\n']).any(|word| word == flag), "`{command}` has lost {flag}");
            }
        }
    }
}

/// All values within a part of the schema, and within the definitions that it refers to.
fn reachable<'a>(part: &'a Json, schema: &'a Json) -> Vec<&'a Json> {
    let mut found = Vec::new();
    let mut followed = BTreeSet::new();
    let mut waiting = vec![part];
    while let Some(value) = waiting.pop() {
        found.push(value);
        waiting.extend(value.as_array().into_iter().flatten());
        waiting.extend(value.as_object().into_iter().flat_map(|members| members.values()));
        if let Some(reference) = value["$ref"].as_str()
            && followed.insert(reference)
        {
            waiting.push(schema.pointer(reference.trim_start_matches('#')).unwrap());
        }
    }
    found
}

/// The keys and choices that a part of the schema names, at any depth.
fn words<'a>(part: &'a Json, schema: &'a Json) -> BTreeSet<&'a str> {
    let mut words = BTreeSet::new();
    for value in reachable(part, schema) {
        if let Some(properties) = value["properties"].as_object() {
            words.extend(properties.keys().map(String::as_str));
        }
        if let Some(choices) = value["enum"].as_array() {
            words.extend(choices.iter().filter_map(Json::as_str));
        }
        words.extend(value["const"].as_str());
    }
    words
}

/// The schema of a section such as `rejects`, or of a plugin in one, such as `input kafka`.
fn part_for<'a>(scope: &str, schema: &'a Json) -> Option<&'a Json> {
    let Some((section, plugin)) = scope.split_once(' ') else { return schema["properties"].get(scope) };
    reachable(&schema["properties"][section], schema).into_iter().find(|value| value["title"] == plugin)
}

#[test]
#[cfg_attr(not(feature = "whole-workspace"), ignore = "needs --workspace")]
fn every_key_of_a_job_is_still_there() {
    let sandbox = Sandbox::with_connectors(&["http", "kafka", "postgres"]);
    let schema: Json = sandbox.jsonmill(&["schema"]).succeeds().stdout.parse().unwrap();

    let everywhere = words(&schema, &schema);
    for word in read("1.0/job-keys.txt").split_whitespace() {
        assert!(everywhere.contains(word), "job files have lost `{word}`");
    }

    for line in read("1.1/job-keys.txt").lines() {
        let (scope, promised) = line.split_once(':').unwrap();
        let part = part_for(scope, &schema).unwrap_or_else(|| panic!("job files have lost `{scope}`"));
        let today = words(part, &schema);
        for word in promised.split_whitespace() {
            assert!(today.contains(word), "`{scope}` has lost `{word}`");
        }
    }
}
