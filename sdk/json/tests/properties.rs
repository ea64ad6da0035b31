//! Seeded property tests, with serde_json as the oracle.

use jsonmill_json::{Boundary, Decimal, Kind, Node, PathSet, Scanned, Scanner, Segment, Vector, json5, text};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn values() -> impl Strategy<Value = Value> {
    let strings = "([a-c]|[\"\\\\\n\u{1}é😀,\\[\\]{} ]){0,70}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        strings.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec(("[a-c\"é]{0,2}", inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

fn rebuild(node: Node<'_>) -> Value {
    match node.kind() {
        Kind::Array => node.children().map(rebuild).collect(),
        Kind::Object => node.children().map(|member| (member.name().unwrap(), rebuild(member))).collect(),
        Kind::String => node.as_str().unwrap().into(),
        _ => serde_json::from_str(node.source()).unwrap(),
    }
}

/// All that can be learnt of a text: its summary and each of its nodes, or its errors.
fn findings(scanner: &Scanner, source: &str) -> String {
    let describe = |node: Node<'_>| {
        let parent = node.parent().map(Node::span);
        let inside = [node.children().len(), node.descendants().count()];
        format!(
            "{:?}",
            (
                node.kind(),
                node.span(),
                node.key(),
                node.name(),
                parent,
                inside,
                node.as_plain_str(),
                node.is_compact()
            )
        )
    };
    let nodes = scanner.clone().scan(source).map(|root| Vec::from_iter(root.descendants().map(describe)));
    format!("{:?} {nodes:?}", scanner.clone().validate(source))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn spans_give_back_the_value(value in values()) {
        let compact = value.to_string();
        let pretty = format!("{value:#}");
        for vector in Vector::available() {
            let mut scanner = Scanner::new().with_vector(vector);
            for source in [&compact, &pretty] {
                let root = scanner.scan(source).unwrap();
                prop_assert_eq!(&rebuild(root), &value);
                prop_assert_eq!(&root.compact(), &compact);
            }
        }
        let mut indented = String::new();
        text::write_pretty(&mut indented, &compact, 0);
        prop_assert_eq!(indented, pretty);
        prop_assert_eq!(json5::to_json(&compact).unwrap(), compact);
    }

    #[test]
    fn damaged_text_gets_the_oracles_verdict(value in values(), at: prop::sample::Index, patch in "[\"\\\\,:0.\\-\\[\\]{}\n u]{0,2}") {
        let mut characters: Vec<char> = value.to_string().chars().collect();
        let at = at.index(characters.len());
        characters.splice(at..=at, patch.chars());
        let damaged = String::from_iter(characters);
        let oracle = serde_json::from_str::<Value>(&damaged).map_err(|error| error.to_string());
        prop_assume!(!oracle.as_ref().is_err_and(|error| error.contains("out of range")));
        for vector in Vector::available() {
            let mut scanner = Scanner::new().with_vector(vector);
            prop_assert_eq!(scanner.validate(&damaged).is_ok(), oracle.is_ok());
            prop_assert_eq!(scanner.scan(&damaged).ok().map(rebuild), oracle.clone().ok());
        }
    }

    #[test]
    fn what_a_scanner_has_seen_changes_no_node_and_no_error(
        earlier in values(),
        value in values(),
        at: prop::sample::Index,
        patch in "[\"\\\\,:0.\\-\\[\\]{}\n etn]{0,2}",
        depth in 1..6usize,
    ) {
        let fresh = Scanner::new().with_depth(depth);
        // After compact text it tries its shortcut, and still has that text's entries.
        let mut used = Scanner::new();
        used.scan(&earlier.to_string()).unwrap();
        let used = used.with_depth(depth);

        let characters: Vec<char> = value.to_string().chars().collect();
        let (before, after) = characters.split_at(at.index(characters.len()));
        let [before, replaced, after] = [before, &after[..1], &after[1..]].map(String::from_iter);
        for source in [
            value.to_string(),
            format!("{value:#}"),
            format!(" {value}\r\n"),
            format!("{before}{patch}{after}"),
            format!("{before}{patch}{replaced}{after}"),
            format!("{before} {replaced}{after}"),
            before,
        ] {
            prop_assert_eq!(findings(&used, &source), findings(&fresh, &source), "{}", source);
        }
    }

    #[test]
    fn boundaries_lie_between_children(children in prop::collection::vec(values(), 1..6), from in 0..400usize) {
        let source = Value::from(children).to_string();
        let scanned = Scanned::parse(&source).unwrap();
        let end = scanned.root().children().map(|child| child.span().end - 1).find(|&end| end >= from);
        let close = source.len() - 2;
        let wanted = end.filter(|&end| end < close).map_or(Boundary::Close(close), Boundary::Comma);
        for vector in Vector::available() {
            prop_assert_eq!(vector.boundary(&source.as_bytes()[1..], from..from), Some(wanted));
        }
    }

    #[test]
    fn a_set_of_paths_finds_what_each_finds_alone(value in values(), steps in prop::collection::vec(prop::collection::vec(-3..6i64, 0..3), 1..30)) {
        let scanned = Scanned::parse(&value.to_string()).unwrap();
        let segment = |&step: &i64| if step < 3 { Segment::index(step) } else { Segment::name(["a", "b", "é"][step as usize - 3]) };
        let paths: Vec<Vec<_>> = steps.iter().map(|steps| steps.iter().map(segment).collect()).collect();
        let mut set = PathSet::default();
        let slots: Vec<_> = paths.iter().map(|path| set.add(path).unwrap()).collect();
        let resolved = set.resolve(scanned.root());
        for (path, slot) in paths.into_iter().zip(slots) {
            let alone = jsonmill_json::Path::new(path, jsonmill_json::Ending::Value).matches(scanned.root());
            prop_assert_eq!(resolved.get(slot).map(Node::span), alone.first().map(|node| node.span()));
        }
    }

    #[test]
    fn strings_are_escaped_as_the_oracle_does(string: String) {
        let quoted = text::quote(&string);
        prop_assert_eq!(&quoted, &Value::from(string.as_str()).to_string());
        prop_assert_eq!(text::unquote(&quoted), string);
    }

    #[test]
    fn decimals_order_as_floats_do(left in -1e9..1e9f64, right in -1e9..1e9f64) {
        let plain = left.to_string();
        let scientific = format!("{left:e}");
        let other = format!("{right:e}");
        prop_assert_eq!(Decimal::parse(&plain), Decimal::parse(&scientific));
        prop_assert_eq!(Decimal::parse(&plain).partial_cmp(&Decimal::parse(&other)), left.partial_cmp(&right));
    }
}
