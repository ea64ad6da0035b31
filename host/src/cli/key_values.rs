//! `--input-option` and `--output-option`: the keys of a job file, on the command line.

use serde_json::{Map, Value as Json};

use crate::{Error, Result};

/// Sets each `KEY=VALUE` in a table of a job. A value is TOML, or else a string, and a key may be dotted.
/// The command itself sets the keys in `taken`.
pub fn apply(flag: &str, pairs: &[(String, String)], taken: &[&str], table: &mut Json) -> Result<()> {
    for (key, value) in pairs {
        let line = |value: &str| toml::from_str::<Map<String, Json>>(&format!("{key} = {value}"));
        let as_string = || line(&jsonmill_json::text::quote(value));
        let parsed = match line(value) {
            Ok(parsed) if !value.contains('\n') && !has_date(&parsed) => Ok(parsed),
            _ => as_string(),
        };
        // The value may be a secret, so no message has it.
        let parsed = parsed.map_err(|_| Error::job(format!("{flag}: `{key}` is no key")))?;
        if let Some(own) = parsed.keys().find(|name| taken.contains(&name.as_str())) {
            return Err(Error::job(format!("{flag}: the command sets `{own}` itself")));
        }
        merge(table, parsed.into());
    }
    Ok(())
}

/// No option takes one of TOML's dates, which the parser gives as a table with a name of its own.
fn has_date(table: &Map<String, Json>) -> bool {
    table.iter().any(|(key, value)| key.starts_with("$__toml") || value.as_object().is_some_and(has_date))
}

fn merge(into: &mut Json, given: Json) {
    match (into, given) {
        (Json::Object(known), Json::Object(given)) => {
            for (key, value) in given {
                merge(known.entry(key).or_insert(Json::Null), value);
            }
        }
        (into, given) => *into = given,
    }
}

#[test]
fn a_value_is_toml_or_else_a_string() {
    let pairs = [
        ("a", "true"),
        ("b", "x y"),
        ("c", "\"7\""),
        ("d.e", "[1]"),
        ("d.f", "2026-01-31"),
        ("g", "1\nh = 2"),
    ];
    let mut table = serde_json::json!({});
    apply("--flag", &pairs.map(|(key, value)| (key.to_owned(), value.to_owned())), &[], &mut table).unwrap();
    let wanted = serde_json::json!({ "a": true, "b": "x y", "c": "7", "d": { "e": [1], "f": "2026-01-31" }, "g": "1\nh = 2" });
    assert_eq!(table, wanted);
}
