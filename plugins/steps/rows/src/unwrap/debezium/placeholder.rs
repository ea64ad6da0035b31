//! What stands for a value that the database hasn't logged.
//!
//! PostgreSQL leaves a large value out of an update that doesn't change it, and Oracle does so with a LOB. Debezium
//! then sends a placeholder, which it spells so that it fits the column's type.

use jsonmill_sdk::json::Scanned;
use jsonmill_sdk::prelude::*;

/// The default of `unavailable.value.placeholder`.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// Its bytes, as each `binary.handling.mode` gives them. They are the same in both alphabets of base64.
const IN_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";
const IN_HEX: &str = "5f5f646562657a69756d5f756e617661696c61626c655f76616c7565";
/// The UUID of version 3 that its bytes give, for an array of UUIDs.
const AS_UUID: &str = "b68a35a7-17ad-35b3-af2a-ae46edb4545a";

/// For the value of a whole column, before it is decoded.
pub fn is_unavailable(value: Node) -> bool {
    let mut children = value.children();
    match value.kind() {
        Kind::String => value.as_str().is_some_and(|text| is_spelling(&text) || is_hstore_text(&text)),
        Kind::Array if children.len() == 1 => {
            let text = children.next().and_then(Node::as_str);
            text.is_some_and(|text| is_spelling(&text) || text == AS_UUID)
        }
        Kind::Array if children.len() == UNAVAILABLE.len() => has_element_for_each_byte(value),
        Kind::Object => is_hstore(value),
        _ => false,
    }
}

fn is_spelling(text: &str) -> bool {
    text == UNAVAILABLE || text == IN_BASE64 || text.eq_ignore_ascii_case(IN_HEX)
}

/// An `hstore` has it as its one key and as that key's value.
fn is_hstore(value: Node) -> bool {
    value.children().len() == 1
        && value.get(UNAVAILABLE).and_then(Node::as_str).is_some_and(|text| text == UNAVAILABLE)
}

/// By default an `hstore` comes as JSON in a string.
fn is_hstore_text(text: &str) -> bool {
    /// Room for the key and the value, with their punctuation and some spaces.
    const LONGEST: usize = 3 * UNAVAILABLE.len();
    text.len() <= LONGEST
        && text.starts_with('{')
        && text.contains(UNAVAILABLE)
        && Scanned::parse(text).is_ok_and(|scanned| is_hstore(scanned.root()))
}

/// An array of numbers, or of a type that is made of them, has the placeholder's bytes as its elements.
fn has_element_for_each_byte(array: Node) -> bool {
    let bytes = UNAVAILABLE.as_bytes();
    let elements = Vec::from_iter(array.children());
    if elements[0].kind() == Kind::Number {
        return elements.iter().zip(bytes).all(|(element, &byte)| element.as_f64() == Some(byte.into()));
    }
    // Decimals, dates and times have many spellings, by their scale and by who has decoded them. In each, two
    // elements are equal exactly where the bytes are, which 28 elements of data never are by chance.
    for (at, element) in elements.iter().enumerate() {
        for earlier in 0..at {
            if (element.source() == elements[earlier].source()) != (bytes[at] == bytes[earlier]) {
                return false;
            }
        }
    }
    true
}
