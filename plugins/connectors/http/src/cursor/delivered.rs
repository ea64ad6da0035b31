//! Knows records by a hash of their content. The hashes are stored, so the way to compute them must never change.

use std::collections::BTreeMap;

use jsonmill_sdk::json::{Kind, Node};
use jsonmill_sdk::{Error, Result};
use sha2::{Digest, Sha256};

/// The same however the record is spaced, its strings are escaped and its members are ordered.
pub fn fingerprint(record: Node) -> u64 {
    let mut digest = Sha256::new();
    let mut add = |tag: u8, length: usize, text: &str| {
        digest.update([tag]);
        digest.update((length as u64).to_le_bytes());
        digest.update(text);
    };
    let mut waiting = vec![record];
    while let Some(node) = waiting.pop() {
        if node.kind() == Kind::Object {
            let members = node.sorted_members();
            add(b'{', members.len(), "");
            for (name, member) in members {
                add(b':', name.len(), &name);
                waiting.push(member);
            }
        } else if node.kind() == Kind::Array {
            add(b'[', node.children().count(), "");
            waiting.extend(node.children());
        } else if let Some(text) = node.as_str() {
            add(b'"', text.len(), &text);
        } else {
            add(b'=', node.source().len(), node.source());
        }
    }
    // The first eight bytes are enough to tell the records of one cursor apart.
    digest.finalize().iter().take(8).fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// How often each record was delivered. Two equal records are two, and not one that came again.
#[derive(Clone, Default, PartialEq)]
pub struct Delivered(BTreeMap<u64, usize>);

impl Delivered {
    /// Reads what [`to_text`](Self::to_text) has written.
    pub fn parse(text: &str) -> Result<Delivered> {
        let unreadable = |_| Error::fail("the state's list of delivered records is damaged");
        let mut delivered = Delivered::default();
        for word in text.split_whitespace() {
            delivered.add(u64::from_str_radix(word, 16).map_err(unreadable)?);
        }
        Ok(delivered)
    }

    /// A fingerprint in hexadecimal for each delivery, with spaces between them.
    pub fn to_text(&self) -> String {
        let mut words = Vec::new();
        for (fingerprint, &count) in &self.0 {
            words.extend(std::iter::repeat_n(format!("{fingerprint:016x}"), count));
        }
        words.join(" ")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, fingerprint: u64) {
        *self.0.entry(fingerprint).or_default() += 1;
    }

    /// Takes one delivery of the record off the list, and says whether there was one.
    pub fn strike(&mut self, fingerprint: u64) -> bool {
        match self.0.get_mut(&fingerprint) {
            Some(count) if *count > 0 => {
                *count -= 1;
                true
            }
            _ => false,
        }
    }
}

#[test]
fn a_fingerprint_goes_by_content_and_never_changes() {
    let of = |json| fingerprint(jsonmill_sdk::json::Scanned::parse(json).unwrap().root());
    assert_eq!(of(r#"{"a":1,"b":["x/y",null]}"#), of(r#"{ "b": ["x\/y", null], "a": 1 }"#));
    assert_ne!(of(r#"{"a":1,"b":2}"#), of(r#"{"a":2,"b":1}"#));
    assert_ne!(of(r#"[[1],2]"#), of(r#"[[1,2]]"#));
    assert_ne!(of(r#""1""#), of("1"));
    assert_eq!(of(r#"{"a":[1,"x"]}"#), 0xcf2e_90b7_79ea_a1c5);
}
