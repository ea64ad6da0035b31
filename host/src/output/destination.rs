//! Where an output's files go.

use std::sync::{Arc, OnceLock};

use super::file::OutFile;
use super::id::OutputId;
use super::template::{Template, with_commit};
use super::writing::Writing;
use crate::job::extension::Compression;
use crate::parallel::lock;
use crate::store::{self, Address, Patience, Showing, Storage};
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
    /// What the job says of a store's passing faults.
    pub retries: Option<u32>,
    /// Made for its first file.
    pub store: OnceLock<Arc<dyn Storage>>,
}

impl Destination {
    pub fn is_stdout(&self) -> bool {
        self.path.fixed() == Some("-")
    }

    /// The store follows from the job's own text, so that no value can name another.
    pub(super) fn address(&self, file: &str, writing: &Writing) -> Result<Address> {
        let store = self.store.get_or_init(|| {
            store::with_patience(&self.path.to_glob(), Patience::new(self.retries, &writing.control))
        });
        let name = with_commit(file, lock(&writing.numbering).next);
        let mut address = Address::new(store.clone(), &name, writing.settings.job_folder());
        if self.path.has_commit() {
            address.must_be_new = !lock(&writing.numbering).may_replace(&name);
            // A disk is asked at no cost, and a local database would be added to. An upload looks for itself.
            if address.must_be_new && !self.is_remote && address.exists()? {
                return Err(store::name_is_taken(&name));
            }
            lock(&writing.numbered_files).insert(name);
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
