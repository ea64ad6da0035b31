//! Collects completed files, and makes them all appear once nothing more can go wrong with any.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use indexmap::IndexMap;
use rust_xlsxwriter::Workbook;

use super::sqlite::Database;
use super::{Output, Sink, xlsx};
use crate::job::file::Compression;
use crate::parallel::lock;
use crate::plan::Plan;
use crate::report::FileReport;
use crate::store::{PUBLISHING, Staged, identity};
use crate::{Error, Result};

pub struct Publisher<'p> {
    pub(super) plan: &'p Plan,
    pub(super) threads: usize,
    pub notes: Vec<String>,
    staged: Vec<Staged>,
    /// Paths with `{column}` can clash only now.
    destinations: HashSet<PathBuf>,
    databases: IndexMap<PathBuf, Database>,
    /// By path; `None` is standard output.
    workbooks: IndexMap<Option<PathBuf>, (String, Option<Compression>, Workbook)>,
    files: Vec<FileReport>,
}

/// Past this many databases or workbooks, further ones keep no file open while they wait.
const MOST_OPEN: usize = 32;

impl<'p> Publisher<'p> {
    pub fn new(plan: &'p Plan, threads: usize) -> Self {
        let (staged, destinations, databases, workbooks, files) = Default::default();
        Publisher { plan, threads, notes: Vec::new(), staged, destinations, databases, workbooks, files }
    }

    pub(super) fn note(&mut self, name: &str, table: Option<&str>, rows: u64) {
        self.files.extend((name != "-").then(|| FileReport {
            path: name.to_owned(),
            table: table.map(str::to_owned),
            rows,
        }));
    }

    /// `written` is how writing to the sink went.
    pub(super) fn add(&mut self, name: &str, rows: u64, sink: Sink, written: io::Result<()>) -> Result<()> {
        self.note(name, None, rows);
        self.close(name, sink, written)
    }

    fn close(&mut self, name: &str, sink: Sink, written: io::Result<()>) -> Result<()> {
        match written.and_then(|()| sink.finish()) {
            Ok(Some(staged)) => self.stage(name, staged),
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::writing(name, error)),
            _ => Ok(()),
        }
    }

    fn stage(&mut self, name: &str, staged: Staged) -> Result<()> {
        if !self.destinations.insert(staged.destination.clone()) {
            return Err(Error::writing(name, "two outputs write this file"));
        }
        self.staged.push(staged);
        Ok(())
    }

    pub(super) fn database(&mut self, name: &str, table: &str, rows: u64) -> Result<&mut Database> {
        self.note(name, Some(table), rows);
        let path = identity(&self.plan.settings.job_folder().join(name));
        if self.databases.len() > MOST_OPEN {
            self.databases.values_mut().try_for_each(Database::rest)?;
        }
        if !self.databases.contains_key(&path) {
            self.databases.insert(path.clone(), Database::new(name, &path)?);
        }
        Ok(&mut self.databases[&path])
    }

    pub(super) fn workbook(
        &mut self,
        output: &Output,
        name: &str,
        sheet: &str,
        rows: u64,
    ) -> (&mut Workbook, bool) {
        self.note(name, Some(sheet), rows);
        let (path, is_one_of_many) =
            (output.locate(name, self.plan).map(|path| identity(&path)), self.workbooks.len() > MOST_OPEN);
        (
            &mut self
                .workbooks
                .entry(path)
                .or_insert_with(|| (name.to_owned(), output.compression, xlsx::workbook()))
                .2,
            is_one_of_many,
        )
    }

    pub fn publish(mut self) -> Result<Vec<FileReport>> {
        for (path, (name, compression, mut workbook)) in std::mem::take(&mut self.workbooks) {
            let mut sink = Sink::staged(&name, path.as_deref(), compression)?;
            let written = xlsx::save(&mut workbook, &mut sink);
            self.close(&name, sink, written)?;
        }
        self.databases.values_mut().try_for_each(Database::prepare)?;
        if let Some(twice) = self.databases.iter().find(|(path, _)| self.destinations.contains(*path)) {
            return Err(Error::writing(&twice.1.name, "two outputs write this file"));
        }
        let _publishing = lock(&PUBLISHING);
        self.plan.control.check()?;
        self.databases.into_values().try_for_each(Database::commit)?;
        self.staged.into_iter().try_for_each(Staged::publish)?;
        Ok(self.files)
    }
}
