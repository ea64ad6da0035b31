//! Tells people where a row comes from.
//!
//! A row carries only an [`Origin`], which is four numbers. The plan has the names that they stand for.

use jsonmill_abi::Origin;

use super::Plan;
use crate::id::{Id, InputId};
use crate::input::{Input, Spot};

impl Plan {
    /// A plugin can make up an origin, so it may name no input.
    pub(crate) fn input_of(&self, origin: Origin) -> Option<&Input> {
        self.inputs.get(InputId::at(origin.input as usize))
    }

    /// Whether a row's record lies in a file, where it can be looked up again.
    pub(crate) fn is_in_a_file(&self, origin: Origin) -> bool {
        let Some(input) = self.input_of(origin) else { return false };
        input.files.get(origin.file as usize).is_some_and(|file| !file.is_stream())
    }

    /// Where in a source plugin a row comes from, such as a partition and an offset.
    pub(crate) fn spot_of(&self, origin: Origin) -> Option<Spot> {
        self.input_of(origin)?.spot_of(origin)
    }

    pub(crate) fn file_of(&self, origin: Origin) -> Option<&str> {
        // A row that a step has made of many records comes from none of them.
        if origin.record == 0 {
            return None;
        }
        self.input_of(origin)?.file_of(origin)
    }

    /// The line on which a row's record starts, if it comes from text.
    pub(crate) fn line_of(&self, origin: Origin) -> Option<u64> {
        if origin.line == 0 || self.spot_of(origin).is_some() { None } else { Some(origin.line) }
    }

    /// Where a row comes from, as messages say it.
    pub(crate) fn place(&self, origin: Origin) -> Option<String> {
        if let Some(spot) = self.spot_of(origin) {
            return Some(format!("{}, {} {}", spot.part, spot.unit, spot.number));
        }
        let Origin { record, line, .. } = origin;
        let file = self.file_of(origin).map(|file| if file == "-" { "standard input" } else { file });
        match file {
            Some(file) if line > 0 => Some(format!("{file}, line {line}")),
            Some(file) => Some(format!("{file}, record {record}")),
            None if record > 0 => Some(format!("record {record}")),
            None => None,
        }
    }
}
