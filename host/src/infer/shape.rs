//! All that has been seen at one place in the records.

use indexmap::IndexMap;
use jsonmill_json::{Kind, Node};
use jsonmill_sdk::{Conversion, Type};

/// Anything deeper stays JSON, which bounds the recursion and the length of paths.
pub const DEEPEST: usize = 64;
/// Past this an object is a map, whatever its values are: a SQLite table has 2,000 columns.
pub const MOST_COLUMNS: usize = 1900;
/// Past this many places under one object, it becomes a map so that memory stays bounded.
const MOST_PLACES: usize = 20_000;

#[derive(Clone, Default)]
pub struct Shape {
    /// One bit for each kind.
    kinds: u8,
    /// How many values stood here, and how many of them were objects.
    pub values: u64,
    pub objects: u64,
    pub repeats_keys: bool,
    is_too_deep: bool,
    has_non_integer: bool,
    has_non_date: bool,
    has_non_timestamp: bool,
    pub members: IndexMap<String, Shape, foldhash::fast::RandomState>,
    /// The elements of an array, or the values of a map.
    pub items: Option<Box<Shape>>,
}

/// Only text that comes back the same may lose its quotes to a type.
fn is_spelled_as(node: Node<'_>, to: Type) -> bool {
    let text = node.as_str().unwrap_or_default();
    (10..=27).contains(&text.len())
        && Conversion::from(to)
            .apply(&*text, &mut String::new())
            .is_ok_and(|value| value.text() == Some(text.clone()))
}

impl Shape {
    /// For a container whose children are yet to be absorbed.
    pub fn container(kind: Kind, depth: usize) -> Shape {
        Shape { kinds: 1 << kind as u8, is_too_deep: depth >= DEEPEST, ..Shape::default() }
    }

    /// The kinds seen, without null.
    pub fn kinds(&self) -> Vec<Kind> {
        let all = [Kind::Boolean, Kind::Number, Kind::String, Kind::Array, Kind::Object];
        all.into_iter().filter(|&kind| self.kinds >> kind as u8 & 1 != 0).collect()
    }

    /// Whether its values must stay JSON.
    #[inline]
    pub fn varies(&self) -> bool {
        self.is_too_deep || (self.kinds & !1).count_ones() > 1
    }

    /// The type of its column, if it has no members or items to split into.
    pub fn column_type(&self) -> Type {
        match self.kinds()[..] {
            [Kind::Boolean] => Type::Boolean,
            [Kind::Number] if self.has_non_integer => Type::BigNumber,
            [Kind::Number] => Type::Integer,
            [Kind::String] if !self.has_non_date => Type::Date,
            [Kind::String] if !self.has_non_timestamp => Type::Timestamp,
            [Kind::String] | [] => Type::String,
            _ => Type::Json,
        }
    }

    pub fn observe(&mut self, node: Node<'_>, depth: usize) {
        let kind = node.kind();
        self.kinds |= 1 << kind as u8;
        self.values += 1;
        self.is_too_deep |= depth >= DEEPEST && kind.is_container();
        if self.varies() {
            (self.members, self.items) = Default::default();
            return;
        }
        match kind {
            Kind::Number => {
                self.has_non_integer =
                    self.has_non_integer || crate::digits::plain_integer(node.source()).is_none()
            }
            Kind::String => {
                self.has_non_date = self.has_non_date || !is_spelled_as(node, Type::Date);
                self.has_non_timestamp = self.has_non_timestamp || !is_spelled_as(node, Type::Timestamp);
            }
            Kind::Array => node
                .children()
                .for_each(|element| self.items.get_or_insert_default().observe(element, depth + 1)),
            Kind::Object => self.observe_members(node, depth),
            Kind::Null | Kind::Boolean => {}
        }
    }

    fn observe_members(&mut self, object: Node<'_>, depth: usize) {
        self.objects += 1;
        // Only a table of keys and values has a cell for each value of a repeated key.
        if !self.repeats_keys && object.repeats_key() {
            self.repeats_keys = true;
            self.make_map();
        }
        let mut guess = 0;
        for member in object.children() {
            if let Some(items) = &mut self.items {
                items.observe(member, depth + 1);
                continue;
            }
            let name = member.name().unwrap_or_default();
            let index = match self.members.get_index(guess) {
                Some((known, _)) if *known == name => guess,
                _ => self
                    .members
                    .get_index_of(&*name)
                    .unwrap_or_else(|| self.members.insert_full(name.into_owned(), Shape::default()).0),
            };
            self.members[index].observe(member, depth + 1);
            if self.members.len() > MOST_COLUMNS {
                self.make_map();
            }
            guess = index + 1;
        }
    }

    pub fn make_map(&mut self) {
        let items = self.items.get_or_insert_default();
        std::mem::take(&mut self.members).into_values().for_each(|member| items.merge(member));
    }

    /// Says that all that was absorbed were parts of one value.
    pub fn make_one(&mut self) {
        (self.values, self.objects) = (1, u64::from(self.kinds() == [Kind::Object]));
        if self.members.values().any(|member| member.values > 1) {
            self.repeats_keys = true;
            self.make_map();
        }
    }

    pub fn absorb_child(&mut self, name: Option<&str>, child: Shape) {
        let mut parent = Shape::default();
        match name {
            Some(name) => _ = parent.members.insert(name.to_owned(), child),
            None => parent.items = Some(Box::new(child)),
        }
        self.absorb(parent);
    }

    pub fn absorb(&mut self, later: Shape) {
        self.merge(later);
        self.bound();
    }

    pub fn merge(&mut self, later: Shape) {
        self.kinds |= later.kinds;
        (self.values, self.objects) = (self.values + later.values, self.objects + later.objects);
        self.is_too_deep |= later.is_too_deep;
        self.has_non_integer |= later.has_non_integer;
        self.has_non_date |= later.has_non_date;
        self.has_non_timestamp |= later.has_non_timestamp;
        self.repeats_keys |= later.repeats_keys;
        if self.varies() {
            (self.members, self.items) = Default::default();
            return;
        }
        later
            .members
            .into_iter()
            .for_each(|(name, member)| self.members.entry(name).or_default().merge(member));
        if !self.members.is_empty()
            && (self.items.is_some() || later.items.is_some() || self.members.len() > MOST_COLUMNS)
        {
            self.make_map();
        }
        later.items.into_iter().for_each(|items| self.items.get_or_insert_default().merge(*items));
    }

    /// Gives the number of places at and under this one.
    fn bound(&mut self) -> usize {
        let under: usize = self.members.values_mut().map(Shape::bound).sum();
        if under > MOST_PLACES && self.members.len() > 1 {
            self.make_map();
            return self.bound();
        }
        1 + under + self.items.as_mut().map_or(0, |items| items.bound())
    }
}
