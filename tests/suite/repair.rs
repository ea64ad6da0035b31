//! Properties of `repair`.

use jsonmill::repair::Repairer;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

/// JSON strings with all that repair looks for, where it is valid.
fn string() -> impl Strategy<Value = String> {
    r#""(NaN|-Infinity|\\\\|\\"|\\n|ud83d|\\ud83d\\ude00|\\u00e9|é|I){0,6}""#
}

fn text(leaf: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    leaf.prop_recursive(4, 30, 5, |inner| {
        let member = (string(), inner.clone()).prop_map(|(name, value)| format!("{name} :\t{value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..5).prop_map(|all| format!("[{}]", all.join(",\n"))),
            prop::collection::vec(member, 0..5).prop_map(|all| format!("{{{}}}", all.join(", "))),
        ]
    })
}

fn valid_leaf() -> BoxedStrategy<String> {
    prop_oneof![string(), "null|true|false|-?[1-9](\\.[0-9]0)?(E-1)?"].boxed()
}

fn mended_in_two(text: &str, cut: prop::sample::Index) -> Vec<u8> {
    let mut repairer = Repairer::new(Default::default(), None);
    let mut mended = Vec::new();
    let taken = repairer.mend(&text.as_bytes()[..cut.index(text.len())], false, &mut mended);
    repairer.mend(&text.as_bytes()[taken..], true, &mut mended);
    mended
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn valid_json_is_left_untouched(text in text(valid_leaf()), cut: prop::sample::Index) {
        prop_assert!(text.parse::<Value>().is_ok());
        prop_assert_eq!(mended_in_two(&text, cut), text.into_bytes());
    }

    #[test]
    fn what_it_promises_to_mend_becomes_valid(
        text in text(prop_oneof![valid_leaf(), r#"NaN|-?Infinity|"(\\ud83d|\\ude00|\t|\n|a){1,4}""#].boxed()),
        cut: prop::sample::Index,
    ) {
        prop_assert!(serde_json::from_slice::<Value>(&mended_in_two(&text, cut)).is_ok());
    }
}
