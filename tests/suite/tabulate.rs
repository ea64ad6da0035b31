//! `infer` and `tabulate`.

use jsonmill_tests::Sandbox;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rusqlite::Connection;
use serde_json::Value as Json;

fn documents() -> impl Strategy<Value = Json> {
    let leaf = (0..4).prop_map(Json::from);
    leaf.prop_recursive(4, 30, 4, |inner| {
        let key = prop::sample::select(vec![
            "a",
            "A",
            "a.b",
            "a_b",
            "b",
            "@ id",
            "",
            "it's \"x\"\n",
            "1",
            "22",
            "value",
            "_record",
            "é/..",
        ]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::vec((key, inner), 0..4).prop_map(Json::from_iter),
        ]
    })
}

/// Makes each leaf unique, and of the kind that its number says.
fn label(value: &mut Json, leaves: &mut Vec<String>) {
    let mark = 7_000_000 + leaves.len();
    match value {
        Json::Array(items) => items.iter_mut().for_each(|item| label(item, leaves)),
        Json::Object(members) => members.values_mut().for_each(|member| label(member, leaves)),
        _ if *value == 0 => *value = Json::Null,
        _ => {
            *value = [Json::from(mark), format!("00{mark}").into(), (mark as f64 + 0.5).into()]
                [value.as_u64().unwrap() as usize - 1]
                .clone();
            leaves.push(value.to_string());
        }
    }
}

fn collect(value: &Json, leaves: &mut Vec<String>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| collect(item, leaves)),
        Json::Object(members) => members.values().for_each(|member| collect(member, leaves)),
        _ => leaves.extend(Some(value.to_string()).filter(|leaf| leaf.contains("7000"))),
    }
}

proptest! {
    #![proptest_config(Config { cases: 120, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_leaf_is_lost_or_doubled(mut records in prop::collection::vec(documents(), 1..4), is_large: bool) {
        let mut wanted = Vec::new();
        records.iter_mut().for_each(|record| label(record, &mut wanted));
        records.retain(|record| !record.is_null());
        prop_assume!(!records.is_empty());
        let sandbox = Sandbox::with(&[("in.json", &Vec::from_iter(records.iter().map(Json::to_string)).join("\n"))]);
        let size = if is_large { "16" } else { "100000" };
        sandbox.jsonmill(&["tabulate", "in.json", "-o", "out", "--format", "jsonl", "--document-bytes", size]).succeeds();
        let mut found = Vec::new();
        sandbox.list("out").iter().flat_map(|table| sandbox.rows(&format!("out/{table}"))).for_each(|row| collect(&row, &mut found));
        wanted.sort();
        found.sort();
        prop_assert_eq!(found, wanted);

        sandbox.jsonmill(&["tabulate", "in.json", "-o", "out.sqlite"]).succeeds();
        let database = Connection::open(sandbox.path("out.sqlite")).unwrap();
        prop_assert!(!database.prepare("PRAGMA foreign_key_check").unwrap().exists([]).unwrap());
    }
}

#[test]
fn tables_are_typed_and_joined_and_maps_get_a_key_column() {
    let lines = r#"{"id":1,"zip":"007","price":2.50,"at":"2026-01-31","user":{"name":"A"},"tags":["x"],"stock":{"1001":3,"1002":4}}
        {"id":2,"zip":"008","price":123456789012345678901234567890,"at":"2026-02-01","tags":[],"stock":{"1003":5}}"#;
    let sandbox = Sandbox::with(&[("shop.jsonl", lines)]);
    let summary = sandbox.jsonmill(&["tabulate", "shop.jsonl", "-o", "out"]).succeeds().stderr;
    assert!(summary.contains("shop on _record"), "{summary}");
    let shop = "_record,id,zip,price,at,user_name\n1,1,007,2.50,2026-01-31,A\n2,2,008,123456789012345678901234567890,2026-02-01,\n";
    assert_eq!(sandbox.read("out/shop.csv"), shop);
    assert_eq!(sandbox.read("out/stock.csv"), "_record,stock_key,value\n1,1001,3\n1,1002,4\n2,1003,5\n");

    let spec = sandbox.jsonmill(&["infer", "shop.jsonl"]).succeeds().stdout;
    assert!(
        ["integer", "bignumber", "date"]
            .iter()
            .all(|name| spec.contains(&format!(r#""fieldType": "{name}""#))),
        "{spec}"
    );
    sandbox.write("shop.hen", spec);
    sandbox.shell("cat shop.jsonl | $JSONMILL tabulate - --hen shop.hen -o again").succeeds();
    assert_eq!(sandbox.read("again/shop.csv"), shop);
}

#[test]
fn each_value_of_a_repeated_key_gets_a_cell() {
    let sandbox = Sandbox::with(&[("in.json", r#"{"a":1,"a":2}"#)]);
    sandbox.jsonmill(&["tabulate", "in.json", "-o", "out.sqlite"]).succeeds();
    sandbox.jsonmill(&["tabulate", "in.json", "-o", "out"]).succeeds();
    assert_eq!(sandbox.read("out/in.csv"), "in_key,value\na,1\na,2\n");
}

#[test]
fn a_log_of_fifty_kinds_has_each_leaf_in_one_cell() {
    let mut leaves = 0;
    let mut leaf = || {
        leaves += 1;
        format!("leaf {leaves}")
    };
    let mut log = String::new();
    for kind in (0..150).map(|record| record % 50) {
        let mut record = serde_json::json!({ "type": format!("shop.event{kind}"), "at": leaf() });
        record[format!("own{kind}")] = serde_json::json!({ "name": leaf() });
        record["data"] = match kind % 3 {
            0 => leaf().into(),
            1 => serde_json::json!([leaf(), leaf()]),
            _ => serde_json::json!({ "items": [{ "sku": leaf() }] }),
        };
        log += &format!("{record}\n");
    }
    let sandbox = Sandbox::with(&[("log.jsonl", &log)]);
    sandbox.jsonmill(&["tabulate", "log.jsonl", "--split-by", "@.type", "-o", "out"]).succeeds();
    let tables = sandbox.list("out");
    assert_eq!(tables.len(), 50 + 33);
    assert!(sandbox.read("out/shop_event3.csv").starts_with("_record,type,at,own3_name,data\n"));
    let all: String = tables.iter().map(|name| sandbox.read(&format!("out/{name}"))).collect();
    let mut cells = Vec::from_iter(
        all.split([',', '\n']).filter_map(|cell| cell.strip_prefix("leaf ")?.parse::<u32>().ok()),
    );
    cells.sort();
    assert_eq!(cells, Vec::<u32>::from_iter(1..=leaves));
}

#[test]
fn the_child_of_a_single_document_joins_on_no_column() {
    let sandbox = Sandbox::with(&[("a.xml", "<a k='1'><b>1</b><b>2</b></a>")]);
    let summary = sandbox.jsonmill(&["tabulate", "a.xml", "-o", "o.sqlite"]).succeeds().stderr;
    assert!(summary.lines().any(|line| line.contains("_b ") && line.ends_with("  a")), "{summary}");
}
