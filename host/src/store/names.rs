//! Which files a glob takes, and in which order. Disks, plugins' stores and archives all go by this.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::identity;

/// Spark and Hadoop keep the files of unfinished and failed attempts here, which repeat the finished ones.
const UNFINISHED: &str = "_temporary";

/// A wildcard stays within one folder, and takes no hidden name.
pub const GLOB_OPTIONS: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

/// What a URL has before `://`.
pub fn scheme(spelled: &str) -> Option<&str> {
    let (scheme, _) = spelled.split_once("://")?;
    let is_drive = scheme.len() <= 1;
    if is_drive || !scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c)) {
        return None;
    }
    Some(scheme)
}

/// Parts a glob into its fixed folders and the rest, which starts with the first name that has a wildcard.
pub fn split_glob(spelled: &str) -> Option<(&str, &str)> {
    let wildcard = spelled.find(['*', '?', '['])?;
    Some(spelled.split_at(spelled[..wildcard].rfind(std::path::is_separator).map_or(0, |at| at + 1)))
}

/// Whether a wildcard has led into a folder of unfinished work. `name` is what `pattern` has matched.
pub fn is_unfinished(name: &str, pattern: &str) -> bool {
    let count = |path: &str| path.split(std::path::is_separator).filter(|&part| part == UNFINISHED).count();
    count(name) > count(pattern)
}

/// By code point, but runs of digits by their value, so that `day-9` comes before `day-10`.
pub fn compare_names(left: &str, right: &str) -> Ordering {
    let mut left_rest = left.as_bytes();
    let mut right_rest = right.as_bytes();
    while let (Some(left_byte), Some(right_byte)) = (left_rest.first(), right_rest.first()) {
        // Of two numbers without leading zeros, the longer is the greater.
        let order = if left_byte.is_ascii_digit() && right_byte.is_ascii_digit() {
            let left_digits = take_number(&mut left_rest);
            let right_digits = take_number(&mut right_rest);
            left_digits.len().cmp(&right_digits.len()).then(left_digits.cmp(right_digits))
        } else {
            left_rest = &left_rest[1..];
            right_rest = &right_rest[1..];
            left_byte.cmp(right_byte)
        };
        if order.is_ne() {
            return order;
        }
    }
    left_rest.len().cmp(&right_rest.len()).then_with(|| left.cmp(right))
}

/// Takes the digits off the front, and gives them without leading zeros.
fn take_number<'a>(name: &mut &'a [u8]) -> &'a [u8] {
    let (digits, rest) = name.split_at(name.iter().take_while(|byte| byte.is_ascii_digit()).count());
    *name = rest;
    &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]
}

/// An input's glob, to ask of files that need not exist yet.
#[derive(Clone)]
pub struct Glob {
    pub spelled: String,
    /// By [`identity`] on this machine, and as it is spelled in a plugin's store.
    folder: PathBuf,
    pattern: Pattern,
}

impl Glob {
    /// `None` if the path names one file. A relative one starts at `folder`.
    pub fn of(spelled: &str, folder: &Path) -> Option<Glob> {
        let (fixed, rest) = split_glob(spelled)?;
        let folder = match scheme(spelled) {
            Some(_) => PathBuf::from(fixed),
            None if folder.join(spelled).exists() => return None,
            None => identity(&folder.join(fixed).join(".")),
        };
        Some(Glob { spelled: spelled.to_owned(), folder, pattern: Pattern::new(rest).ok()? })
    }

    /// `path` must be spelled as `folder` is.
    pub fn takes(&self, path: &Path) -> bool {
        let Ok(rest) = path.strip_prefix(&self.folder) else { return false };
        self.pattern.matches_path_with(rest, GLOB_OPTIONS)
            && !is_unfinished(&rest.to_string_lossy(), self.pattern.as_str())
    }
}

#[test]
fn digits_sort_by_value() {
    let rising =
        ["a", "a-02", "a-2", "a-9", "a-9.x", "a-9b", "a-10", "a-99999999999999999999999", "a-b", "a1"];
    assert!(rising.is_sorted_by(|left, right| compare_names(left, right).is_lt()));
}
