//! Changes to compact JSON that copy every byte which they aren't about.

use std::ops::Range;

use jsonmill_sdk::json::{Key, text};
use jsonmill_sdk::prelude::*;

/// A copy of a text with some ranges replaced, which must come in order.
pub struct Splice<'a> {
    source: &'a str,
    /// How much of `source` has been copied or left out.
    copied: usize,
    out: &'a mut String,
}

/// Where a value starts, with its key if it is a member.
fn start_of(node: Node<'_>) -> usize {
    match node.key() {
        // The 1 is the colon.
        Some(Key::Name(quoted)) => node.span().start - quoted.len() - 1,
        _ => node.span().start,
    }
}

impl<'a> Splice<'a> {
    pub fn new(source: &'a str, out: &'a mut String) -> Splice<'a> {
        out.clear();
        Splice { source, copied: 0, out }
    }

    /// Leaves a range out, and gives the text to write its replacement to.
    fn cut(&mut self, range: Range<usize>) -> &mut String {
        self.out.push_str(&self.source[self.copied..range.start]);
        self.copied = range.end;
        self.out
    }

    pub fn bytes(&self) -> usize {
        self.out.len()
    }

    pub fn set(&mut self, node: Node<'_>, value: Value<'_>) {
        value.write_json(self.cut(node.span()));
    }

    /// One comma goes with it: the one before it, or for the first that is left, the one after.
    pub fn delete(&mut self, node: Node<'_>) {
        let end = node.span().end;
        if self.cut(start_of(node)..end).ends_with(',') {
            self.out.pop();
        } else if self.source[end..].starts_with(',') {
            self.copied += 1;
        }
    }

    pub fn rename(&mut self, member: Node<'_>, name: &str) {
        text::write_string(self.cut(start_of(member)..member.span().start - 1), name);
    }

    /// Adds a last member to an object, with an object for each name but the last.
    pub fn create(&mut self, object: Node<'_>, names: &[String], value: Value<'_>) {
        let end = object.span().end - 1;
        let out = self.cut(end..end);
        out.push_str(if object.children().len() > 0 { "," } else { "" });
        write_members(out, names, value);
    }

    /// As [`create`](Self::create), in place of a null.
    pub fn create_over(&mut self, null: Node<'_>, names: &[String], value: Value<'_>) {
        let out = self.cut(null.span());
        out.push('{');
        write_members(out, names, value);
        out.push('}');
    }

    pub fn finish(mut self) {
        self.cut(self.source.len()..self.source.len());
    }
}

fn write_members(out: &mut String, names: &[String], value: Value<'_>) {
    for (depth, name) in names.iter().enumerate() {
        out.push_str(if depth > 0 { "{" } else { "" });
        text::write_string(out, name);
        out.push(':');
    }
    value.write_json(out);
    out.extend(std::iter::repeat_n('}', names.len() - 1));
}
