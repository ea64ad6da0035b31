//! The names that the file systems of macOS and Windows don't keep as they are given. A path with `{column}` takes
//! its names from the data, so it can meet any of them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

pub fn is_banned_on_windows(character: char) -> bool {
    character < ' ' || "<>:\"|?*".contains(character)
}

/// Whether Windows would take the name for a device, or drop its end.
pub fn is_misread_on_windows(name: &str) -> bool {
    if name.ends_with(['.', ' ']) {
        return !matches!(name, "." | "..");
    }
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    match stem.strip_prefix("COM").or(stem.strip_prefix("LPT")) {
        Some(port) => matches!(port.as_bytes(), [b'1'..=b'9']),
        None => matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL"),
    }
}

/// The files of one commit, where letter case tells none apart. Of two namesakes, one would replace the other.
#[derive(Default)]
pub struct CaselessNames(HashMap<String, PathBuf>);

impl CaselessNames {
    /// The same path may come again.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let caseless = path.to_string_lossy().to_lowercase();
        // There, a letter with an accent is also the same as the letter followed by the accent.
        #[cfg(target_os = "macos")]
        let caseless = unicode_normalization::UnicodeNormalization::nfd(&*caseless).collect();
        let first = self.0.entry(caseless).or_insert_with(|| path.to_owned());
        if first == path {
            return Ok(());
        }
        let problem =
            format!("this system can't tell its name from {}, which is written too", first.display());
        Err(Error::writing(path.display(), problem))
    }
}

#[test]
fn devices_and_loose_ends_are_no_names_on_windows() {
    for name in ["NUL", "con.csv", "Aux .tar.gz", "com1.json", "LPT9", "Acme Inc.", "a ", "..."] {
        assert!(is_misread_on_windows(name), "{name}");
    }
    for name in ["", ".", "..", "C:", "null.csv", "data-con.csv", "com.json", "com10", "Acme Inc..csv", "é"]
    {
        assert!(!is_misread_on_windows(name), "{name}");
    }
}

#[test]
fn names_that_differ_only_in_case_clash() {
    let mut names = CaselessNames::default();
    for name in ["out/É.csv", "out/E.csv", "out/É.csv"] {
        names.add(Path::new(name)).unwrap();
    }
    assert!(names.add(Path::new("out/é.csv")).unwrap_err().message.contains("out/É.csv"));
}
