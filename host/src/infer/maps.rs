//! Tells an object that is a map, whose keys are data, from one whose keys are field names.

use jsonmill_json::Kind;

use super::shape::{MOST_COLUMNS, REPEATS_KEYS, Shape, TOO_WIDE};

/// Fewer keys than this are fields, unless they look like ids.
const FEWEST_KEYS: usize = 12;
/// Keys with plain values must be this many, as a wide record has values of one type too.
const FEWEST_KEYS_OF_SCALARS: usize = 50;
/// Ids whose values vary in kind must be this many, as a map would leave them all JSON.
const FEWEST_IDS_OF_VARYING: usize = 100;
/// A key that stands alone is an id only if it is this long. A shorter number may well be a year or a status.
const SHORTEST_LONE_ID: usize = 6;

/// Firebase names a list's elements by time and chance: 20 letters, digits, `-` and `_`, and for this century a `-` first.
fn is_push_id(key: &str) -> bool {
    key.len() == 20
        && key.starts_with('-')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
        && key.contains(|c: char| c.is_ascii_uppercase())
}

/// A long run of letters and digits that changes between capitals, small letters and digits more often than words do.
fn is_random_id(key: &str) -> bool {
    let class = |byte: u8| (byte.is_ascii_uppercase(), byte.is_ascii_digit());
    let changes = key.as_bytes().windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    key.len() >= 20 && key.bytes().all(|byte| byte.is_ascii_alphanumeric()) && changes * 2 >= key.len()
}

/// Numbers, dates, UUIDs, hashes and generated ids.
fn looks_like_id(key: &str) -> bool {
    let is_numeric = key.starts_with(|first: char| first.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_digit() || "-_.:/TZ+ ".contains(c));
    // A hash of 64 bits, or anything longer.
    let is_hex = key.len() >= 16 && key.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_numeric || is_hex || is_push_id(key) || is_random_id(key)
}

impl Shape {
    fn children(&self) -> impl Iterator<Item = &Shape> {
        self.members.values().chain(self.items())
    }

    /// How many places, this one included, pass the test.
    fn count(&self, test: fn(&Shape) -> bool) -> usize {
        usize::from(test(self)) + self.children().map(|child| child.count(test)).sum::<usize>()
    }

    /// The columns that it takes in its own table.
    fn columns(&self) -> usize {
        self.members.values().map(Shape::columns).sum::<usize>().max(1)
    }

    /// The shape must be settled.
    pub fn find_maps(&mut self, one_or_many: bool) {
        if !self.members.is_empty()
            && !self.is_known
            && let Some(reason) = self.why_a_map(one_or_many)
        {
            self.make_map(reason);
        }
        for member in self.members.values_mut() {
            member.find_maps(one_or_many);
        }
        if self.columns() > MOST_COLUMNS {
            self.make_map(TOO_WIDE);
        }
        if let Some(entries) = &mut self.entries {
            entries.settle(one_or_many);
        }
        for items in self.elements.iter_mut().chain(&mut self.entries) {
            items.find_maps(one_or_many);
        }
    }

    fn why_a_map(&self, one_or_many: bool) -> Option<&'static str> {
        const IDS: &str = "its keys look like ids or dates";
        if self.repeats_keys {
            return Some(REPEATS_KEYS);
        }
        let keys = self.members.len();
        // Fields come in most objects; the keys of a map are spread thinly over them, at most one in five.
        let filled: u64 = self.members.values().map(|member| member.values).sum();
        let is_sparse = filled * 5 <= self.objects * keys as u64;
        let has_ids =
            self.members.keys().all(|key| looks_like_id(key) && (keys > 1 || key.len() >= SHORTEST_LONE_ID));
        if !has_ids && keys < FEWEST_KEYS {
            return None;
        }
        let mut merged = Shape::default();
        for member in self.members.values() {
            merged.merge(member.clone());
        }
        merged.settle(one_or_many);
        if merged.varies() {
            return (has_ids && keys >= FEWEST_IDS_OF_VARYING).then_some(IDS);
        }
        // The values may hold maps of their own, whose keys would make them all look different.
        merged.find_maps(one_or_many);
        let places = self.members.values().map(|member| member.count(|_| true)).sum::<usize>();
        // A value has on average half of the places that all have together, and at most a quarter of those vary.
        let has_one_shape = merged.count(|_| true) * keys <= 2 * places
            && merged.count(Shape::varies) * 4 <= merged.count(|_| true);
        let holds_containers =
            merged.kinds().first().is_some_and(|&kind| kind == Kind::Object || kind == Kind::Array);
        let is_uniform = has_one_shape
            && (holds_containers || (keys >= FEWEST_KEYS_OF_SCALARS && (is_sparse || self.objects == 1)));
        if has_ids {
            Some(IDS)
        } else if is_uniform {
            Some("its many keys all hold values of one shape")
        } else {
            None
        }
    }
}
