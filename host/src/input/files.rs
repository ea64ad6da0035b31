//! The files of one input, and the ways in which a format can open them.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::findings::Findings;
use super::text::{Decoding, Window};
use crate::job::Location;
use crate::repair::Repairs;
use crate::store::{Listed, Ranges};
use crate::{Control, Error, Result};

/// In the order of reading, with the members of each archive in its place.
#[derive(Clone, Default)]
pub struct InputFiles {
    pub entries: Vec<Listed>,
    /// Why a path has given none.
    pub missing: Option<Error>,
    /// Counts what is mended, if the input has `repair = true`.
    pub repairs: Option<Arc<Repairs>>,
    pub findings: Arc<Findings>,
}

impl InputFiles {
    pub fn name(&self, file: usize) -> &str {
        &self.entries[file].address.name
    }

    /// Where the files name the columns, nothing more can be checked without them.
    pub fn require_all(&self) -> Result<()> {
        match &self.missing {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// A file's text, decompressed and as UTF-8.
    pub fn open_text(
        &self,
        file: usize,
        encoding: Option<&'static Encoding>,
        control: &Arc<Control>,
    ) -> Result<Window> {
        Window::open(&self.entries[file].address, Decoding::Text { encoding, repairer: None }, control)
    }

    /// A file's bytes, decompressed, for a format that reads them in any order. A pipe or a compressed file is
    /// first copied to a temporary file.
    pub fn open_ranges(&self, file: usize, control: &Arc<Control>) -> Result<Arc<dyn Ranges>> {
        let mut window = Window::open(&self.entries[file].address, Decoding::BytesInAnyOrder, control)?;
        let ranges = window.keep()?.file;
        if window.is_spooling() {
            window.skip_until(u64::MAX, |_| None)?;
        }
        Ok(ranges)
    }
}

/// The encoding that the key `encoding` of a text format names.
pub fn encoding_named(label: Option<&str>, place: &Location) -> Result<Option<&'static Encoding>> {
    let Some(label) = label else { return Ok(None) };
    // The web's table takes ASCII for windows-1252, which would let any byte through.
    if label.to_lowercase().ends_with("ascii") {
        return Ok(Some(encoding_rs::UTF_8));
    }
    // People bring Python's names, such as `utf_16_le`, `latin-1` and `utf-8-sig`.
    let spellings =
        [label.to_owned(), label.replace('_', "-"), label.replace(['-', '_'], ""), label.replace("-sig", "")];
    for spelling in spellings {
        if let Some(encoding) = Encoding::for_label_no_replacement(spelling.as_bytes()) {
            return Ok(Some(encoding));
        }
    }
    let problem = format!("unknown encoding `{label}`; name one such as \"windows-1252\" or \"utf-16le\"");
    Err(place.at("encoding").error(problem))
}
