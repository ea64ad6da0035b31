//! Where an output's files go.

use super::file::OutFile;
use super::id::OutputId;
use super::template::{Template, with_commit};
use super::writing::{Numbering, Writing};
use crate::job::extension::Compression;
use crate::parallel::lock;
use crate::store::{self, Address, Showing};
use crate::{Error, Result};

#[derive(Clone, Default)]
pub struct Destination {
    pub id: OutputId,
    /// Its path, and its table if it has one.
    pub label: String,
    pub path: Template,
    /// The table or sheet, in a file that may hold several.
    pub table: Option<String>,
    pub compression: Option<Compression>,
    /// Whether rows are seen as the job runs.
    pub is_live: bool,
    /// A live file keeps what it holds.
    pub appends: bool,
    /// It is a plugin's, and no file on this machine.
    pub is_remote: bool,
}

impl Destination {
    pub fn is_stdout(&self) -> bool {
        self.path.fixed() == Some("-")
    }

    /// The store follows from the job's own text, so that no value can name another.
    pub(super) fn address(&self, file: &str, writing: &Writing) -> Result<Address> {
        let Numbering { next, is_begun } = *lock(&writing.numbering);
        let address = Address::new(
            store::of(&self.path.to_glob()),
            &with_commit(file, next),
            writing.settings.job_folder(),
        );
        if self.path.has_commit() && !is_begun && address.exists()? {
            let problem = "it exists, though the state knows of no such commit; restore the state, or move the file away";
            return Err(Error::writing(&address.name, problem));
        }
        if self.path.has_commit() {
            lock(&writing.numbered_files).insert(address.name.clone());
        }
        Ok(address)
    }

    pub(super) fn create(&self, file: &str, showing: Showing, writing: &Writing) -> Result<OutFile> {
        OutFile::create(&self.address(file, writing)?, showing, self.compression, &writing.pool)
    }

    /// Paths with `{column}` can clash with the job's other files only as the rows come.
    pub(super) fn check_free(&self, file: &str, writing: &Writing) -> Result<()> {
        if self.path.fixed().is_some() {
            return Ok(());
        }
        let Address { name, path, .. } = self.address(file, writing)?;
        let place = path.as_deref().map_or_else(|| name.as_str().into(), store::identity);
        if let Some(problem) = writing.reserved.would_be_read(&place) {
            return Err(Error::writing(name, format!("it {problem}")));
        }
        writing
            .reserved
            .role(path.as_deref(), self.is_live)
            .map_or(Ok(()), |role| Err(Error::writing(name, format!("it is also {role}"))))
    }
}
