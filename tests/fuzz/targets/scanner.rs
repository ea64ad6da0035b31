//! Every set of instructions must agree with serde_json, on the verdict and on the value.
#![no_main]

use jsonmill_json::{Kind, Node, Scanner, Vector, json5, text};
use serde_json::Value;

fn rebuild(node: Node<'_>) -> Value {
    match node.kind() {
        Kind::Array => node.children().map(rebuild).collect(),
        Kind::Object => node.children().map(|member| (member.name().unwrap(), rebuild(member))).collect(),
        Kind::String => node.as_str().unwrap().into(),
        _ => node.source().parse().unwrap(),
    }
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    let oracle = source.parse::<Value>().map_err(|error| error.to_string());
    // The oracle has floats where we have digits.
    if oracle.as_ref().is_err_and(|error| error.contains("out of range")) {
        return;
    }
    let boundary = |vector: Vector| vector.boundary(source.as_bytes(), source.len() / 3..source.len() / 2);
    for vector in Vector::available() {
        let mut scanner = Scanner::new().with_vector(vector).with_depth(127);
        assert_eq!(scanner.validate(source).is_ok(), oracle.is_ok());
        assert_eq!(scanner.scan(source).ok().map(rebuild), oracle.clone().ok());
        // After compact text, a scanner tries its shortcut first.
        let outcome = |mut scanner: Scanner| {
            let summary = scanner.clone().validate(source);
            let spans = |root: Node| Vec::from_iter(root.descendants().map(Node::span));
            (summary, scanner.scan(source).map(|root| (rebuild(root), spans(root))))
        };
        let fresh = Scanner::new().with_vector(vector).with_depth(127);
        scanner.scan(r#"{"a":[0]}"#).unwrap();
        assert_eq!(outcome(scanner), outcome(fresh));
        assert_eq!(boundary(vector), boundary(Vector::best()));
    }
    let mut compact = String::new();
    let mut pretty = String::new();
    text::write_compact(&mut compact, source);
    text::write_pretty(&mut pretty, &compact, 0);
    let respelled = json5::to_json(source);
    if let Ok(value) = oracle {
        assert!(
            [compact, pretty, respelled.unwrap()].iter().all(|text| text.parse::<Value>().unwrap() == value)
        );
    }
});
