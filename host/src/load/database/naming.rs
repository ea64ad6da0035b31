//! Which names of tables and columns a database can take, and which of them it takes for one.

use std::borrow::Cow;

/// The default takes every name as it is.
#[derive(Clone, Copy, Default)]
pub struct Naming {
    pub most_bytes: Option<usize>,
    /// It takes no name that is empty or holds U+0000.
    pub refuses_odd_names: bool,
    /// Only that of ASCII letters.
    pub ignores_case: bool,
}

impl Naming {
    /// A name that the database can't take keeps its start, and gets a hash of the whole. Stored tables have such
    /// names, so this must never change.
    pub fn fitted(self, name: &str) -> Cow<'_, str> {
        let most_bytes = self.most_bytes.unwrap_or(usize::MAX);
        let is_odd = self.refuses_odd_names && (name.is_empty() || name.contains('\0'));
        if name.len() <= most_bytes && !is_odd {
            return name.into();
        }
        // 48 bits are plenty to tell the names of one table apart, and leave more room for the start.
        let hash = format!("_{:012x}", crate::digits::hash(name) >> 16);
        let start = &name[..name.floor_char_boundary(most_bytes.saturating_sub(hash.len()))];
        (start.replace('\0', "_") + &hash).into()
    }

    /// The same for all spellings of a name that the database takes for one.
    pub fn folded(self, name: &str) -> String {
        let mut folded = self.fitted(name).into_owned();
        if self.ignores_case {
            folded.make_ascii_lowercase();
        }
        folded
    }

    pub fn is_same(self, left: &str, right: &str) -> bool {
        let left = self.fitted(left);
        let right = self.fitted(right);
        if self.ignores_case { left.eq_ignore_ascii_case(&right) } else { left == right }
    }

    /// Whether the database takes one of `names` for this one.
    pub fn is_among(self, name: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        names.into_iter().any(|other| self.is_same(other.as_ref(), name))
    }
}

#[test]
fn long_names_stay_apart_and_fit_only_once() {
    let naming = Naming { most_bytes: Some(20), refuses_odd_names: true, ignores_case: false };
    let first = naming.fitted("éééééééééééééééééééé_1");
    assert!(first.len() <= 20 && first.starts_with("ééé_"));
    assert!(naming.is_same(&first, "éééééééééééééééééééé_1"));
    assert!(!naming.is_same(&first, "éééééééééééééééééééé_2"));
    assert!(!naming.is_same("id", "ID"));
    assert_eq!(naming.fitted(""), "_cbf29ce48422");
}
