//! Where an output's files go.

use std::path::Path;

use super::Writing;
use super::file::OutFile;
use super::template::Template;
use crate::job::file::Compression;
use crate::store::{self, Address, Showing};
use crate::{Error, Result};

#[derive(Clone, Default)]
pub struct Destination {
    /// Its path, and its table if it has one.
    pub label: String,
    pub path: Template,
    /// The table or sheet, in a file that may hold several.
    pub table: Option<String>,
    pub compression: Option<Compression>,
    /// Whether rows are seen as the job runs.
    pub is_live: bool,
}

impl Destination {
    pub fn is_stdout(&self) -> bool {
        self.path.fixed() == Some("-")
    }

    /// The store follows from the job's own text, so that no value can name another.
    pub fn address(&self, file: &str, folder: &Path) -> Address {
        Address::new(store::of(&self.path.to_glob()), file, folder)
    }

    pub(super) fn create(&self, file: &str, showing: Showing, writing: &Writing) -> Result<OutFile> {
        let address = self.address(file, writing.settings.job_folder());
        OutFile::create(&address, showing, self.compression, &writing.pool)
    }

    /// Paths with `{column}` can clash with the job's other files only as the rows come.
    pub(super) fn check_free(&self, file: &str, writing: &Writing) -> Result<()> {
        let path = || self.address(file, writing.settings.job_folder()).path;
        match self.path.fixed().is_none().then(|| writing.reserved.role(path().as_deref(), self.is_live)) {
            Some(Some(role)) => Err(Error::writing(file, format!("it is also {role}"))),
            _ => Ok(()),
        }
    }
}
