//! The public conformance suites. They are other people's files, so they run only when
//! `JSONMILL_SHARED` names the folder that holds them.

use jsonmill_json::{Path, Scanned, Scanner, Vector};
use serde_json::Value;

fn suite(name: &str) -> String {
    let shared = std::env::var("JSONMILL_SHARED").expect("JSONMILL_SHARED names the folder with suites/");
    std::fs::read_to_string(format!("{shared}/suites/{name}")).unwrap()
}

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn jsonpath_compliance_suite() {
    let suite: Value = serde_json::from_str(&suite("jsonpath-cts/cts.json")).unwrap();
    let cases = suite["tests"].as_array().unwrap();
    assert_eq!(cases.len(), 703);
    for case in cases {
        let name = &case["name"];
        let selector = case["selector"].as_str().unwrap();
        let path = Path::parse_strict(selector);
        if case["invalid_selector"] == true {
            assert!(path.is_err(), "{name} was accepted");
            continue;
        }
        let path = path.unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(
            Path::parse(selector).as_ref(),
            Ok(&path),
            "{name} reads differently with the extra spellings"
        );
        let document = Scanned::parse(&case["document"].to_string()).unwrap();
        let found = path.matches(document.root());
        let values: Value =
            found.iter().map(|node| serde_json::from_str::<Value>(node.source()).unwrap()).collect();
        let paths: Value = found.iter().map(|node| node.location()).collect();
        let allowed = |one: &str, several: &str, got| {
            case[several].as_array().map_or(case[one] == got, |all| all.contains(&got))
        };
        assert!(allowed("result", "results", values), "{name}: {found:?}");
        assert!(allowed("result_paths", "results_paths", paths), "{name}: paths of {found:?}");
    }
}

#[test]
#[ignore = "needs JSONMILL_SHARED"]
fn json_parsing_suite() {
    let suite = suite("json-test-suite/parsing.jsonl");
    assert_eq!(suite.lines().count(), 281);
    for case in suite.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let hex = case["hex"].as_str().unwrap();
        let bytes =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let text = String::from_utf8(bytes);
        for vector in Vector::available() {
            let accepted =
                text.as_ref().is_ok_and(|text| Scanner::new().with_vector(vector).scan(text).is_ok());
            assert_eq!(case["valid"], accepted, "{} with {vector:?}", case["name"]);
        }
    }
}
