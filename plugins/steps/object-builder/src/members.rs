//! The object being built.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use jsonmill_builder::Content;
use jsonmill_sdk::json::{Key, text};
use jsonmill_sdk::prelude::*;

use crate::mapping::Mapping;

#[derive(Clone, Default)]
pub struct Members {
    mappings: Vec<Mapping>,
    /// Whether the mappings alone can give one key twice.
    may_repeat: bool,
    /// If not, and nothing is merged in, one row's text is the object and the rest below is unused.
    merges: bool,
    /// The members of the latest row, after a `{` and each with a comma after it.
    text: String,
    spans: Vec<MemberSpan>,
    /// Each member so far, as `"key":value`.
    merged: Vec<String>,
    /// The index in `merged`, by the key as [`text::quote`] spells it, with its colon.
    places: HashMap<String, usize>,
    /// The later places of keys that the base repeats. They are emptied when that key is set.
    repeats: HashMap<String, Vec<usize>>,
    merged_bytes: usize,
}

/// Where one member stands in `Members::text`.
#[derive(Clone, Copy)]
struct MemberSpan {
    start: usize,
    value: usize,
    end: usize,
}

impl Members {
    pub fn new(mappings: Vec<Mapping>, grouped: bool) -> Members {
        // A key from a column may be any, so it counts as a repeat.
        let may_repeat = grouped
            || mappings.iter().filter_map(Mapping::fixed_key).collect::<HashSet<_>>().len() < mappings.len();
        Members { mappings, may_repeat, ..Members::default() }
    }

    fn merge_row(&mut self) {
        for &MemberSpan { start, value, end } in &self.spans {
            let key = &self.text[start..value];
            let member = self.text[start..end].to_owned();
            self.merged_bytes += member.len();
            for place in self.repeats.remove(key).into_iter().flatten() {
                self.merged_bytes -= std::mem::take(&mut self.merged[place]).len();
            }
            match self.places.get(key) {
                Some(&place) => self.merged_bytes -= std::mem::replace(&mut self.merged[place], member).len(),
                None => {
                    self.places.insert(key.to_owned(), self.merged.len());
                    self.merged.push(member);
                }
            }
        }
    }
}

impl Content for Members {
    #[inline]
    fn start(&mut self, existing: Option<Node>) -> Result<()> {
        self.merges = self.may_repeat || existing.is_some();
        self.merged.clear();
        self.places.clear();
        self.repeats.clear();
        self.merged_bytes = 0;
        let Some(object) = existing else { return Ok(()) };
        if object.kind() != Kind::Object {
            let message = format!(
                "{} is of type {}, and members need an object",
                object.location(),
                object.kind().name()
            );
            return Err(Error::reject(Code::BAD_TARGET, message));
        }
        for member in object.children() {
            let Some(Key::Name(key)) = member.key() else { continue };
            match self.places.entry(text::quote(&text::unquote(key)) + ":") {
                Entry::Vacant(first) => _ = first.insert(self.merged.len()),
                Entry::Occupied(first) => {
                    self.repeats.entry(first.key().clone()).or_default().push(self.merged.len())
                }
            }
            self.merged.push([key, ":", member.source()].concat());
            self.merged_bytes += key.len() + 1 + member.source().len();
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, row: &Row) -> Result<()> {
        self.spans.clear();
        self.text.clear();
        self.text.push('{');
        for mapping in &self.mappings {
            let start = self.text.len();
            if let Some(value) = mapping.write(row, &mut self.text)? {
                self.spans.push(MemberSpan { start, value, end: self.text.len() });
                self.text.push(',');
            }
        }
        if self.merges {
            self.merge_row();
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.merged_bytes
    }

    #[inline]
    fn finish(&mut self) -> &str {
        if self.merges {
            self.merged.retain(|member| !member.is_empty());
            self.text = format!("{{{}", self.merged.join(","));
        } else if !self.spans.is_empty() {
            // The last member's comma.
            self.text.pop();
        }
        self.text.push('}');
        &self.text
    }
}
