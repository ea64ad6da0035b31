//! Values as spans of a scanned text.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::hash::BuildHasher;
use std::ops::Range;

use crate::memo::Memo;
use crate::tape::{Spot, TapeEntry};
use crate::{Decimal, text};

/// The six kinds of JSON value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    /// The kind of the valid JSON that starts at the first byte of `text`.
    #[inline]
    pub fn of(text: &str) -> Kind {
        match text.as_bytes().first() {
            Some(b'"') => Kind::String,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b't' | b'f') => Kind::Boolean,
            Some(b'n') | None => Kind::Null,
            Some(_) => Kind::Number,
        }
    }

    /// `null`, `boolean`, `number`, `string`, `array` or `object`.
    pub fn name(self) -> &'static str {
        ["null", "boolean", "number", "string", "array", "object"][self as usize]
    }

    /// Whether this is an array or an object.
    #[inline]
    pub fn is_container(self) -> bool {
        self >= Kind::Array
    }
}

/// Where a value stands in its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    /// An element's position, from 0.
    Index(u64),
    /// A member's key as JSON: in quotes, with its escapes.
    Name(&'a str),
}

impl<'a> Key<'a> {
    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(json: &'a str) -> Self {
        json.parse().map_or(Key::Name(json), Key::Index)
    }

    /// The key as a JSON number or string.
    pub fn to_json(self) -> String {
        match self {
            Key::Index(index) => index.to_string(),
            Key::Name(quoted) => quoted.to_owned(),
        }
    }
}

/// Writes the key as a segment of a normalized path: `[3]` or `['name']`.
impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = match self {
            Key::Index(index) => return write!(f, "[{index}]"),
            Key::Name(quoted) => quoted,
        };
        f.write_str("['")?;
        for character in text::unquote(quoted).chars() {
            match character {
                '\'' | '\\' => write!(f, "\\{character}")?,
                '\0'..' ' => {
                    f.write_str(text::quote(character.encode_utf8(&mut [0; 4])).trim_matches('"'))?
                }
                _ => f.write_char(character)?,
            }
        }
        f.write_str("']")
    }
}

/// A value inside a scanned text. Cheap to copy.
#[derive(Clone, Copy)]
pub struct Node<'a>(pub(crate) Spot<'a>);

impl<'a> Node<'a> {
    /// Its place among all values of the text, in document order.
    #[inline(always)]
    pub(crate) fn index(self) -> u32 {
        self.0.index()
    }

    #[inline(always)]
    pub(crate) fn moved_to(self, index: u32) -> Self {
        Node(self.0.moved_to(index))
    }

    #[inline(always)]
    fn entry(self) -> &'a TapeEntry {
        self.0.entry()
    }

    /// What kind of value this is.
    #[inline(always)]
    pub fn kind(self) -> Kind {
        match self.entry().flags & 7 {
            0 => Kind::Null,
            1 => Kind::Boolean,
            2 => Kind::Number,
            3 => Kind::String,
            4 => Kind::Array,
            _ => Kind::Object,
        }
    }

    /// The value's bytes within the scanned text.
    #[inline(always)]
    pub fn span(self) -> Range<usize> {
        self.entry().start as usize..self.entry().end as usize
    }

    /// The value exactly as written.
    #[inline(always)]
    pub fn source(self) -> &'a str {
        self.0.source()
    }

    /// Whether [`source`](Self::source) is known to hold no white space between tokens.
    #[inline(always)]
    pub fn is_compact(self) -> bool {
        self.0.tape().compact || !self.kind().is_container()
    }

    /// The source without its white space.
    pub fn compact(self) -> Cow<'a, str> {
        if self.is_compact() {
            return self.source().into();
        }
        let mut compact = String::new();
        text::write_compact(&mut compact, self.source());
        compact.into()
    }

    /// Appends the source without its white space.
    #[inline]
    pub fn write_compact(self, out: &mut String) {
        if self.is_compact() { out.push_str(self.source()) } else { text::write_compact(out, self.source()) }
    }

    /// A string's text, with its escapes resolved.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let unescaped = || (self.kind() == Kind::String).then(|| text::unquote(self.source()));
        self.as_plain_str().map(Cow::from).or_else(unescaped)
    }

    /// A string's text, if it holds no escape and so can be borrowed.
    #[inline(always)]
    pub fn as_plain_str(self) -> Option<&'a str> {
        let is_plain = self.entry().flags == Kind::String as u16;
        if is_plain { self.source().strip_prefix('"')?.strip_suffix('"') } else { None }
    }

    /// A number, exactly.
    pub fn as_decimal(self) -> Option<Decimal<'a>> {
        (self.kind() == Kind::Number).then(|| Decimal::parse(self.source()))?
    }

    /// A number that is whole and fits 64 bits, however it is spelled.
    pub fn as_i64(self) -> Option<i64> {
        self.source().parse().ok().or_else(|| self.as_decimal()?.to_i64())
    }

    /// A number that is written as up to 18 digits, perhaps after a minus.
    #[inline(always)]
    pub fn as_short_integer(self) -> Option<i64> {
        text::short_integer_in(self.source().as_bytes())
    }

    /// The float nearest to a number.
    pub fn as_f64(self) -> Option<f64> {
        (self.kind() == Kind::Number).then(|| self.source().parse().ok())?
    }

    /// A boolean's value.
    pub fn as_bool(self) -> Option<bool> {
        (self.kind() == Kind::Boolean).then(|| self.source() == "true")
    }

    /// A container's children or a string's characters, as JSONPath's `length` counts them.
    pub fn length(self) -> Option<usize> {
        if self.kind().is_container() {
            Some(self.children().len())
        } else {
            Some(self.as_str()?.chars().count())
        }
    }

    /// The elements or member values in order, repeated keys included. A scalar has none.
    #[inline]
    pub fn children(self) -> Children<'a> {
        Children { parent: self, next: self.index() + 1, remaining: self.entry().children }
    }

    /// This value and then all inside it, in document order.
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.index()..self.index() + self.entry().size).map(move |index| self.moved_to(index))
    }

    /// The member of that name; of several, the last.
    pub fn get(self, name: &str) -> Option<Node<'a>> {
        let members = (self.kind() == Kind::Object).then(|| self.children())?;
        members.filter(|member| *member.name_bytes() == *name.as_bytes()).last()
    }

    /// The element at that position. A negative one counts from the end.
    pub fn at(self, index: i64) -> Option<Node<'a>> {
        let mut elements = (self.kind() == Kind::Array).then(|| self.children())?;
        let position = if index < 0 { index + elements.len() as i64 } else { index };
        elements.nth(usize::try_from(position).ok()?)
    }

    /// A member's key, with its escapes resolved.
    #[inline(always)]
    pub fn name(self) -> Option<Cow<'a, str>> {
        let TapeEntry { key, key_length, key_flags, .. } = *self.entry();
        if key_flags == TapeEntry::MEMBER {
            return Some(self.0.text()[key as usize..key as usize + key_length as usize].into());
        }
        self.other_name()
    }

    #[inline(never)]
    fn other_name(self) -> Option<Cow<'a, str>> {
        match self.key()? {
            Key::Name(quoted) => Some(text::unquote(quoted)),
            Key::Index(_) => None,
        }
    }

    /// For members only. Skips the checks that slicing a `str` costs.
    #[inline(always)]
    pub(crate) fn name_bytes(self) -> Cow<'a, [u8]> {
        let entry = self.entry();
        if entry.key_flags & TapeEntry::KEY_ESCAPED != 0 {
            return Node::unescaped_name(self.0.text(), entry).into();
        }
        self.0.text().as_bytes()[entry.key as usize..][..entry.key_length as usize].into()
    }

    #[cold]
    fn unescaped_name(text: &str, entry: &TapeEntry) -> Vec<u8> {
        text::unquote(&text[entry.key as usize - 1..][..entry.key_length as usize + 2])
            .into_owned()
            .into_bytes()
    }

    /// Where the value stands in its parent. The root has no key.
    #[inline(always)]
    pub fn key(self) -> Option<Key<'a>> {
        let entry = self.entry();
        let key = entry.key as usize;
        if self.index() == 0 {
            self.0.tape().placement.root_key.as_deref().map(Key::from_json)
        } else if entry.key_flags & TapeEntry::MEMBER != 0 {
            Some(Key::Name(&self.0.text()[key - 1..key + entry.key_length as usize + 1]))
        } else {
            Some(Key::Index(
                key as u64 + if entry.parent == 0 { self.0.tape().placement.first_index } else { 0 },
            ))
        }
    }

    /// The container that holds this value.
    pub fn parent(self) -> Option<Node<'a>> {
        (self.index() != 0).then(|| self.moved_to(self.entry().parent))
    }

    /// The normalized path from the document's root, such as `$['items'][1]`.
    pub fn location(self) -> String {
        let ancestry = std::iter::successors(Some(self), |node| node.parent());
        let keys: Vec<_> = ancestry.filter(|node| node.index() != 0).filter_map(Node::key).collect();
        let placed = &self.0.tape().placement.location;
        let root = if placed.is_empty() { "$" } else { placed };
        keys.iter().rev().fold(root.to_owned(), |path, key| path + &key.to_string())
    }

    /// How many lines below the start of its document the value starts.
    pub fn lines_down(self) -> u64 {
        self.0.tape().placement.breaks_above
            + self.0.tape().memo.breaks_before(self.0.text(), self.span().start)
    }

    /// The text's memo, if this value is large enough to be worth the lock.
    pub(crate) fn memo(self) -> Option<&'a Memo> {
        (self.entry().size > 128).then_some(&self.0.tape().memo)
    }

    /// Whether two members of this object have the same name.
    pub fn repeats_key(self) -> bool {
        if self.kind() != Kind::Object {
            return false;
        }
        // Most objects are cleared by a small Bloom filter, without an allocation.
        let hasher = foldhash::fast::FixedState::default();
        let mut filter = [0u64; 32];
        let suspect = self.children().any(|member| {
            let hash = hasher.hash_one(&*member.name_bytes());
            let word = &mut filter[hash as usize % 32];
            let bits = 1 << (hash >> 58) | 1 << (hash >> 52 & 63);
            std::mem::replace(word, *word | bits) & bits == bits
        });
        suspect
            && self.children().map(Node::name_bytes).collect::<foldhash::HashSet<_>>().len()
                < self.children().len()
    }

    /// The members by name, in the order of their names; of a repeated key, the last.
    pub fn sorted_members(self) -> std::collections::BTreeMap<Cow<'a, str>, Node<'a>> {
        self.children().filter_map(|member| Some((member.name()?, member))).collect()
    }

    /// Whether two values mean the same: `1.0` equals `1`, and member order doesn't count.
    pub fn equals(self, other: Node<'_>) -> bool {
        let mut pair = (self, other);
        let mut pending = Vec::new();
        loop {
            let (left, right) = pair;
            let same = left.kind() == right.kind()
                && match left.kind() {
                    _ if left.source() == right.source() => true,
                    Kind::Null | Kind::Boolean => false,
                    Kind::Number => left.as_decimal() == right.as_decimal(),
                    Kind::String => left.as_str() == right.as_str(),
                    Kind::Array => {
                        pending.extend(left.children().zip(right.children()));
                        left.children().len() == right.children().len()
                    }
                    Kind::Object => {
                        let left = left.sorted_members();
                        let right = right.sorted_members();
                        pending.extend(left.values().copied().zip(right.values().copied()));
                        left.keys().eq(right.keys())
                    }
                };
            match pending.pop() {
                Some(next) if same => pair = next,
                _ => return same,
            }
        }
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.source())
    }
}

/// The children of a [`Node`].
#[derive(Clone)]
pub struct Children<'a> {
    parent: Node<'a>,
    next: u32,
    remaining: u32,
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let child = self.parent.moved_to(self.next);
        self.next += child.entry().size;
        Some(child)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining as usize, Some(self.remaining as usize))
    }
}

impl ExactSizeIterator for Children<'_> {}
