//! The names of a row's open columns. Most rows repeat those of the row before, which need no second check.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashSet;
use jsonmill_json::text;

/// Distinct names. Those of the row being written come first, and any others are left from an earlier row.
#[derive(Default)]
pub struct OpenNames {
    text: String,
    names: Vec<OpenName>,
    hashes: HashSet<u64>,
}

struct OpenName {
    name: Range<usize>,
    /// The name in JSON, between a comma and a colon.
    key: Range<usize>,
    hash: u64,
}

impl OpenNames {
    #[inline(always)]
    pub fn has_at(&self, place: usize, name: &str) -> bool {
        let known = self.names.get(place).map(|open| &self.text.as_bytes()[open.name.clone()]);
        known.is_some_and(|known| text::is_same(known, name.as_bytes()))
    }

    /// What stands before the value of the member at this place.
    #[inline]
    pub fn key(&self, place: usize) -> &str {
        let key = &self.names[place].key;
        // The first member has no comma before it.
        &self.text[key.start + usize::from(place == 0)..key.end]
    }

    /// Makes it the name after the first `place` ones, unless it is among those.
    pub fn put(&mut self, place: usize, name: &str) -> bool {
        if let Some(first_stale) = self.names.get(place) {
            self.text.truncate(first_stale.name.start);
            for stale in self.names.drain(place..) {
                self.hashes.remove(&stale.hash);
            }
        }
        let hash = self.hashes.hasher().hash_one(name);
        if !self.hashes.insert(hash) && (0..place).any(|earlier| self.has_at(earlier, name)) {
            return false;
        }
        let start = self.text.len();
        self.text.extend([name, ","]);
        text::write_string(&mut self.text, name);
        self.text.push(':');
        let middle = start + name.len();
        self.names.push(OpenName { name: start..middle, key: middle..self.text.len(), hash });
        true
    }
}
