//! Opens the documents of one column.

use std::sync::Arc;

use jsonmill_json::{Kind, Scanned, Scanner, json5};

use crate::batch::{Array, Raw};
use crate::document::Large;
use crate::plan::{Purpose, Reads};
use crate::{Code, Document, Error, Result, Settings};

/// It holds what the current document borrows from.
pub struct Opener {
    read: usize,
    name: String,
    lenient: bool,
    scanner: Scanner,
    respelled: Option<Scanned>,
    large: Option<Large>,
}

impl Opener {
    /// One for each document column.
    pub fn all(input: &Reads, settings: &Settings) -> Vec<Opener> {
        let mut openers = Vec::new();
        for (read, column) in input.list.iter().enumerate() {
            if let Purpose::Document { lenient } = column.purpose {
                let name = column.field.name().to_owned();
                let scanner = Scanner::new().with_depth(settings.depth);
                openers.push(Opener { read, name, lenient, scanner, respelled: None, large: None });
            }
        }
        openers
    }

    /// Lets go of the batch.
    pub fn end_batch(&mut self) {
        self.large = None;
    }

    #[inline(always)]
    pub fn open<'a>(
        &'a mut self,
        columns: &'a [Array],
        row: usize,
        settings: &Arc<Settings>,
    ) -> Result<Document<'a>> {
        let text = match columns[self.read].raw(row) {
            Raw::Null => return Err(missing(&self.name)),
            Raw::Document(handle) => return Ok((&*self.large.insert(Large::open(handle, settings)?)).into()),
            Raw::Text(text) => text,
        };
        let root = match self.scanner.scan(text) {
            Ok(root) => root,
            Err(error) => {
                if text.trim().is_empty() {
                    return Err(missing(&self.name));
                }
                let scanned = if self.lenient { respell(text, settings) } else { None };
                self.respelled.insert(scanned.ok_or_else(|| Error::invalid_json(error, text))?).root()
            }
        };
        if root.kind() == Kind::Null { Err(missing(&self.name)) } else { Ok(root.into()) }
    }
}

#[cold]
fn missing(column: &str) -> Error {
    Error::reject(Code::MISSING_JSON, format!("`{column}` is null or blank, and holds no document"))
}

#[cold]
fn respell(text: &str, settings: &Settings) -> Option<Scanned> {
    Scanner::new().with_depth(settings.depth).scan_owned(json5::to_json(text).ok()?).ok()
}
