//! All that has been seen at one place in the records.
//!
//! A *place* is a path of member names and `[*]`, and its [`Shape`] sums up every value that stood there. Threads
//! each observe some records, and their shapes are merged in the records' order. Then the shape is *settled*: a
//! place that has held values of several kinds stays JSON, and loses what lay below it.

use indexmap::IndexMap;
use jsonmill_json::text::is_same;
use jsonmill_json::{Kind, Node};
use jsonmill_sdk::{Conversion, Type};

/// Anything deeper stays JSON, which bounds the recursion and the length of paths.
pub const DEEPEST: usize = 64;
/// Past this an object is a map, whatever its values are: a SQLite table has 2,000 columns.
pub const MOST_COLUMNS: usize = 1900;
/// Past this many places under one object, it becomes a map so that memory stays bounded.
const MOST_PLACES: usize = 20_000;

/// What to look for beyond the usual.
#[derive(Clone, Copy, Default)]
pub struct Lens<'a> {
    /// Any RFC 3339 spelling is a timestamp.
    pub timestamps: bool,
    /// Values of several kinds may yet prove to be one or many.
    pub keeps_variants: bool,
    /// A place may prove to be one that must have columns, so a repeated key doesn't make it a map at once.
    pub keeps_members: bool,
    /// A column of dates may have to become one of timestamps.
    pub widens: bool,
    /// The text that stands for a stored value, and so says nothing of its kind.
    pub unchanged: Option<&'a str>,
}

/// A set of JSON's kinds of value.
#[derive(Clone, Copy, Default)]
struct Kinds(u8);

impl Kinds {
    fn only(kind: Kind) -> Kinds {
        Kinds(1 << kind as u8)
    }

    fn add(&mut self, kinds: Kinds) {
        self.0 |= kinds.0;
    }

    fn without(self, kind: Kind) -> Kinds {
        Kinds(self.0 & !Kinds::only(kind).0)
    }

    fn has(self, kind: Kind) -> bool {
        self.0 & Kinds::only(kind).0 != 0
    }

    fn count(self) -> u32 {
        self.0.count_ones()
    }
}

#[derive(Clone, Default)]
pub struct Shape {
    kinds: Kinds,
    /// How many values stood here, and how many of them were objects.
    pub values: u64,
    pub objects: u64,
    pub repeats_keys: bool,
    is_too_deep: bool,
    /// PHP writes an empty object so, which is why this counts as an array only where no object stands.
    has_empty_array: bool,
    has_filled_array: bool,
    pub has_non_integer: bool,
    /// Some text is a timestamp and no date, whatever the others are.
    pub has_time_of_day: bool,
    has_non_date: bool,
    has_non_timestamp: bool,
    pub members: IndexMap<String, Shape, foldhash::fast::RandomState>,
    pub elements: Option<Box<Shape>>,
    /// The values of an object that is taken for a map, and why it is.
    pub entries: Option<Box<Shape>>,
    pub map_reason: &'static str,
    /// Older definitions lead through this place, or take all of it.
    pub is_known: bool,
    pub is_covered: bool,
    /// Such a definition's `[*]` matches it.
    pub is_reached: bool,
}

fn is_rfc_3339(node: Node<'_>) -> bool {
    let text = node.as_str().unwrap_or_default();
    // BigQuery's exports name the zone.
    let with_offset = text.strip_suffix(" UTC").map(|local| format!("{local}Z"));
    chrono::DateTime::parse_from_rfc3339(with_offset.as_deref().unwrap_or(&text)).is_ok()
        && converts(&text, Type::Timestamp)
}

fn converts(text: &str, to: Type) -> bool {
    Conversion::from(to).apply(text, &mut String::new()).is_ok()
}

fn has_time_of_day(node: Node<'_>) -> bool {
    // Nearly all text is ruled out by the quote and the four digits that would stand before a date's first dash.
    if node.source().as_bytes().get(5) != Some(&b'-') {
        return false;
    }
    let text = node.as_str().unwrap_or_default();
    converts(&text, Type::Timestamp) && !converts(&text, Type::Date)
}

pub const REPEATS_KEYS: &str = "a key repeats within one object";
pub const TOO_WIDE: &str = "it has too many keys for columns";

/// Only text that comes back the same may lose its quotes to a type.
fn is_spelled_as(node: Node<'_>, to: Type) -> bool {
    let text = node.as_str().unwrap_or_default();
    // From a date to a timestamp with microseconds. Other text needn't be parsed.
    (10..=27).contains(&text.len())
        && Conversion::from(to)
            .apply(&*text, &mut String::new())
            .is_ok_and(|value| value.text() == Some(text.clone()))
}

impl Shape {
    /// For a container whose children are yet to be absorbed.
    pub fn container(kind: Kind, children: u64, depth: usize) -> Shape {
        if kind == Kind::Array && children == 0 {
            return Shape { has_empty_array: true, ..Shape::default() };
        }
        let has_filled_array = kind == Kind::Array;
        Shape {
            kinds: Kinds::only(kind),
            has_filled_array,
            is_too_deep: depth >= DEEPEST,
            ..Shape::default()
        }
    }

    /// The elements of an array, or the values of a map.
    pub fn items(&self) -> Option<&Shape> {
        self.elements.as_deref().or(self.entries.as_deref())
    }

    pub fn children_mut(&mut self) -> impl Iterator<Item = &mut Shape> {
        self.members.values_mut().chain(self.elements.as_deref_mut()).chain(self.entries.as_deref_mut())
    }

    /// Takes each value that is no array as an array of one.
    pub fn wrap(&mut self) {
        let elements = self.elements.take();
        let is_known = self.is_known;
        let mut single = std::mem::replace(
            self,
            Shape {
                kinds: Kinds::only(Kind::Array),
                has_filled_array: true,
                elements,
                is_known,
                ..Shape::default()
            },
        );
        self.values = single.values;
        self.is_too_deep = single.is_too_deep;
        self.is_covered = single.is_covered;
        // What is left describes the values that were no arrays, which now count as elements.
        single.kinds = single.kinds.without(Kind::Array);
        single.has_empty_array = false;
        single.has_filled_array = false;
        single.is_known = false;
        if !single.kinds().is_empty() {
            self.elements.get_or_insert_default().merge(single);
        }
    }

    /// Where records need a key, any that is no object has none and is rejected.
    pub fn keep_objects(&mut self) {
        if self.kinds().contains(&Kind::Object) {
            self.kinds = Kinds::only(Kind::Object);
            self.elements = None;
        }
    }

    /// Decides what becomes of values of several kinds, once all have been seen.
    pub fn settle(&mut self, one_or_many: bool) {
        if self.has_empty_array {
            self.kinds.add(Kinds::only(Kind::Array));
        }
        // The values of a map are settled one by one, and then again together.
        if self.kinds.has(Kind::Object) && !self.has_filled_array && !one_or_many {
            self.kinds = self.kinds.without(Kind::Array);
        }
        if one_or_many && self.varies() && self.kinds().contains(&Kind::Array) {
            self.wrap();
        }
        if self.varies() {
            self.forget_children();
        }
        for child in self.children_mut() {
            child.settle(one_or_many);
        }
    }

    fn forget_children(&mut self) {
        self.members = IndexMap::default();
        self.elements = None;
        self.entries = None;
    }

    /// Drops what is covered, and what has only been null or empty. Gives whether anything is left.
    pub fn keep_news(&mut self) -> bool {
        self.members.retain(|_, member| !self.is_covered && member.keep_news());
        for items in [&mut self.elements, &mut self.entries] {
            items.take_if(|items| self.is_covered || !items.keep_news());
        }
        !self.is_covered && (self.is_leaf() || !self.members.is_empty() || self.items().is_some())
    }

    /// Whether it has values that split no further.
    pub fn is_leaf(&self) -> bool {
        self.varies() || self.kinds().first().is_some_and(|kind| !kind.is_container())
    }

    /// Whether anything but null has stood here.
    pub fn has_values(&self) -> bool {
        self.has_empty_array || !self.kinds().is_empty()
    }

    /// The kinds seen, without null. An empty array is among them only once the shape is settled.
    pub fn kinds(&self) -> Vec<Kind> {
        let all = [Kind::Boolean, Kind::Number, Kind::String, Kind::Array, Kind::Object];
        all.into_iter().filter(|&kind| self.kinds.has(kind)).collect()
    }

    /// Whether its values must stay JSON.
    #[inline]
    pub fn varies(&self) -> bool {
        self.is_too_deep || self.kinds.without(Kind::Null).count() > 1
    }

    /// The type of its column, if it has no members or items to split into.
    pub fn column_type(&self) -> Type {
        match self.kinds()[..] {
            // The containers that older definitions expect here may come again.
            _ if self.is_known => Type::Json,
            [Kind::Boolean] => Type::Boolean,
            [Kind::Number] if self.has_non_integer => Type::BigNumber,
            [Kind::Number] => Type::Integer,
            [Kind::String] if !self.has_non_date => Type::Date,
            [Kind::String] if !self.has_non_timestamp => Type::Timestamp,
            [Kind::String] | [] => Type::String,
            _ => Type::Json,
        }
    }

    #[inline(always)]
    pub fn observe(&mut self, node: Node<'_>, depth: usize, lens: &Lens) {
        self.values += 1;
        if !self.is_nothing_new(node, lens) {
            self.learn_from(node, depth, lens);
        }
    }

    /// Only a shortcut: whether the value is a scalar that would change nothing here, as nearly all are.
    #[inline(always)]
    fn is_nothing_new(&self, node: Node<'_>, lens: &Lens) -> bool {
        let kind = node.kind();
        match kind {
            Kind::Array | Kind::Object => false,
            _ if !self.kinds.has(kind) => false,
            Kind::Null | Kind::Boolean => true,
            Kind::Number => {
                self.has_non_integer || (node.as_short_integer().is_some() && node.source() != "-0")
            }
            Kind::String => {
                self.has_non_date && self.has_non_timestamp && (self.has_time_of_day || !lens.widens)
            }
        }
    }

    fn learn_from(&mut self, node: Node<'_>, depth: usize, lens: &Lens) {
        let kind = node.kind();
        if kind == Kind::Array && node.children().len() == 0 {
            self.has_empty_array = true;
            return;
        }
        if kind == Kind::String
            && lens.unchanged.is_some_and(|text| node.as_str().is_some_and(|own| own == text))
        {
            return;
        }
        self.kinds.add(Kinds::only(kind));
        self.has_filled_array |= kind == Kind::Array;
        self.is_too_deep |= depth >= DEEPEST && kind.is_container();
        if self.is_too_deep || (self.varies() && !lens.keeps_variants) {
            self.forget_children();
            return;
        }
        match kind {
            Kind::Number => {
                self.has_non_integer =
                    self.has_non_integer || jsonmill_json::plain_integer(node.source()).is_none()
            }
            // Each test is skipped once its answer is known, since parsing a time is slow.
            Kind::String => {
                self.has_time_of_day = self.has_time_of_day || (lens.widens && has_time_of_day(node));
                self.has_non_date = self.has_non_date || !is_spelled_as(node, Type::Date);
                self.has_non_timestamp = self.has_non_timestamp
                    || !(is_spelled_as(node, Type::Timestamp) || lens.timestamps && is_rfc_3339(node));
            }
            Kind::Array => {
                let elements = self.elements.get_or_insert_default();
                for element in node.children() {
                    elements.observe(element, depth + 1, lens);
                }
            }
            Kind::Object => self.observe_members(node, depth, lens),
            Kind::Null | Kind::Boolean => {}
        }
    }

    fn observe_members(&mut self, object: Node<'_>, depth: usize, lens: &Lens) {
        self.objects += 1;
        let is_in_order = self.has_keys_in_order(object);
        // With every known key in its place, members are known by position.
        if is_in_order && object.children().len() == self.members.len() {
            for (shape, member) in self.members.values_mut().zip(object.children()) {
                shape.observe(member, depth + 1, lens);
            }
            return;
        }
        // Only a table of keys and values has a cell for each value of a repeated key.
        if !is_in_order && !self.repeats_keys && object.repeats_key() {
            self.note_repeated_key(*lens);
        }
        // Objects at one place mostly have their keys in one order, and a good guess spares the hashing.
        let mut guess = 0;
        for member in object.children() {
            if let Some(entries) = &mut self.entries {
                entries.observe(member, depth + 1, lens);
                continue;
            }
            let name = member.name().unwrap_or_default();
            let index = match self.members.get_index(guess) {
                Some((known, _)) if is_same(known.as_bytes(), name.as_bytes()) => guess,
                _ => self
                    .members
                    .get_index_of(&*name)
                    .unwrap_or_else(|| self.members.insert_full(name.into_owned(), Shape::default()).0),
            };
            self.members[index].observe(member, depth + 1, lens);
            if self.members.len() > MOST_COLUMNS {
                self.make_map(TOO_WIDE);
            }
            guess = index + 1;
        }
    }

    /// Only a shortcut: whether the object has only keys that are known, in the known order. Then none repeats.
    #[inline(always)]
    fn has_keys_in_order(&self, object: Node<'_>) -> bool {
        // An object with few of many keys would take longer to pass over the others than to hash its own.
        if self.members.len() > 2 * object.children().len() {
            return false;
        }
        let mut known = self.members.keys();
        for member in object.children() {
            let name = member.name().unwrap_or_default();
            if !known.any(|known| is_same(known.as_bytes(), name.as_bytes())) {
                return false;
            }
        }
        true
    }

    fn note_repeated_key(&mut self, lens: Lens) {
        self.repeats_keys = true;
        if !lens.keeps_members {
            self.make_map(REPEATS_KEYS);
        }
    }

    /// Whether a key repeats in an object that has columns all the same. The maps must have been found.
    pub fn repeats_a_column(&self) -> bool {
        let mut below = self.members.values().chain(self.items());
        !self.is_covered
            && ((self.repeats_keys && !self.members.is_empty()) || below.any(Shape::repeats_a_column))
    }

    /// Takes its keys for data from now on, so that all its members become one place.
    pub fn make_map(&mut self, reason: &'static str) {
        if self.map_reason.is_empty() || reason == REPEATS_KEYS {
            self.map_reason = reason;
        }
        let items = self.entries.get_or_insert_default();
        for member in std::mem::take(&mut self.members).into_values() {
            items.merge(member);
        }
    }

    /// Says that all that was absorbed were parts of one value.
    pub fn make_one(&mut self, lens: Lens) {
        self.values = 1;
        self.objects = u64::from(self.kinds() == [Kind::Object]);
        if self.members.values().any(|member| member.values > 1) {
            self.note_repeated_key(lens);
        }
    }

    pub fn absorb_child(&mut self, name: Option<&str>, child: Shape) {
        let mut parent = Shape::default();
        match name {
            Some(name) => _ = parent.members.insert(name.to_owned(), child),
            None => parent.elements = Some(Box::new(child)),
        }
        self.absorb(parent);
    }

    /// Merges, and keeps the memory bounded.
    pub fn absorb(&mut self, later: Shape) {
        self.merge(later);
        self.bound();
    }

    pub fn merge(&mut self, later: Shape) {
        self.kinds.add(later.kinds);
        self.values += later.values;
        self.objects += later.objects;
        self.is_too_deep |= later.is_too_deep;
        self.has_non_integer |= later.has_non_integer;
        self.has_empty_array |= later.has_empty_array;
        self.has_filled_array |= later.has_filled_array;
        self.has_time_of_day |= later.has_time_of_day;
        self.has_non_date |= later.has_non_date;
        self.has_non_timestamp |= later.has_non_timestamp;
        self.repeats_keys |= later.repeats_keys;
        for (name, member) in later.members {
            self.members.entry(name).or_default().merge(member);
        }
        if let Some(entries) = later.entries {
            self.make_map(later.map_reason);
            self.entries.get_or_insert_default().merge(*entries);
        } else if self.entries.is_some() || self.members.len() > MOST_COLUMNS {
            self.make_map(TOO_WIDE);
        }
        if let Some(elements) = later.elements {
            self.elements.get_or_insert_default().merge(*elements);
        }
    }

    /// Gives the number of places at and under this one.
    fn bound(&mut self) -> usize {
        let under: usize = self.members.values_mut().map(Shape::bound).sum();
        if under > MOST_PLACES && self.members.len() > 1 {
            self.make_map(TOO_WIDE);
            return self.bound();
        }
        1 + under
            + self.elements.iter_mut().chain(&mut self.entries).map(|items| items.bound()).sum::<usize>()
    }
}

#[test]
fn a_value_counts_the_same_after_many_that_were_alike() {
    let usual = r#"{"id":1,"name":"a","paid":true}"#;
    let shape_after = |unusual: &str| {
        let mut shape = Shape::default();
        for record in [usual, usual, unusual, usual] {
            shape.observe(jsonmill_json::Scanned::parse(record).unwrap().root(), 0, &Lens::default());
        }
        shape
    };
    for repeating in [r#"{"id":1,"id":2,"paid":true}"#, r#"{"id":1,"paid":true,"p\u0061id":true}"#] {
        assert!(shape_after(repeating).repeats_keys, "{repeating}");
    }
    for id in ["-0", "1.5", "1e3", "9223372036854775808"] {
        let shape = shape_after(&usual.replace('1', id));
        assert_eq!(shape.members["id"].column_type(), Type::BigNumber, "{id}");
    }
    for other in [r#"{"paid":true,"name":"a","id":1}"#, r#"{"id":1,"paid":null}"#] {
        let shape = shape_after(other);
        let types = Vec::from_iter(shape.members.values().map(Shape::column_type));
        assert_eq!(types, [Type::Integer, Type::String, Type::Boolean], "{other}");
    }
}
