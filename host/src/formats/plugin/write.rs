//! Writes spooled tables through a plugin's writer.

use std::sync::{Arc, Mutex};

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Batch, Builder};
use jsonmill_runtime::driver::formats::{ConfiguredFormat, FileWriter};
use jsonmill_runtime::format::OutputTable;
use jsonmill_runtime::format::calls::WriterDescription;
use jsonmill_runtime::lock;
use jsonmill_sdk::Type;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{FormatPlugin, take_host_keys, with_host_keys};
use crate::arrow::Storage;
use crate::job::extension::Compression;
use crate::output::file::OutFile;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::{Commit, OutputFormat, Planned, Wanted};
use crate::parallel::Pool;
use crate::store::{Address, Showing, Transaction};
use crate::{Error, Result};

/// About how much of a table crosses the boundary at a time.
const BATCH_BYTES: usize = 256 << 10;
/// What a value takes in a batch beside its text, even if it is null.
const CELL_BYTES: usize = 16;

// What the host reads for a format whose files hold several tables.
#[derive(Deserialize, JsonSchema)]
struct TableKeys {
    /// The table's name in the file, as that of a sheet. It may hold `{port}`. Default: the port's name.
    table: Option<String>,
}

pub struct PluginOutput {
    pub plugin: FormatPlugin,
    pub writer: WriterDescription,
}

impl PluginOutput {
    pub fn schema(&self) -> Json {
        if self.writer.has_tables {
            with_host_keys::<TableKeys>(&self.writer.options)
        } else {
            self.writer.options.clone()
        }
    }
}

impl OutputFormat for PluginOutput {
    fn plan(&self, mut options: Json, wanted: &Wanted) -> Result<Planned> {
        let Wanted { place, port, .. } = *wanted;
        let has_tables = self.writer.has_tables;
        let mut name = port.name.to_owned();
        if has_tables && let TableKeys { table: Some(pattern) } = take_host_keys(&mut options, place)? {
            name = pattern.replace("{port}", port.name);
        }
        let choice = wanted.choice()?;
        let format = self.plugin.configure(options, wanted.settings, place)?;
        format.check_size(0, choice.schema.fields.len()).map_err(|error| place.at("table").refuse(error))?;
        let mut table = OutputTable::default();
        table.name.clone_from(&name);
        table.columns.clone_from(&choice.schema.fields);
        table.narrowest_types = choice.schema.types().collect();
        format.check_table(table).map_err(|error| place.refuse(error))?;

        let mut planned = Planned::tables(choice, PluginTable { format, name: name.clone(), has_tables });
        if has_tables {
            planned.table = Some(name);
        }
        Ok(planned)
    }

    fn holds_tables(&self) -> bool {
        self.writer.has_tables
    }

    fn longest_table_name(&self) -> Option<usize> {
        self.writer.longest_table_name
    }
}

/// The table of one output.
struct PluginTable {
    format: ConfiguredFormat,
    name: String,
    /// Other outputs may add their tables to the same file.
    has_tables: bool,
}

impl TableFormat for PluginTable {
    fn check_size(&self, rows: u64, columns: usize) -> Result<(), String> {
        self.format.check_size(rows, columns).map_err(|error| error.to_string())
    }

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let address = file.address()?;
        let table = self.describe(file, commit.is_crowded());
        let label = &file.destination.label;
        if !self.has_tables {
            let mut written = WrittenFile::new(&address, file);
            written.add_table(&self.format, table, file)?;
            return commit.add(written.finish(label)?, file.rows);
        }
        commit.list(&address.name, Some(&self.name), file.rows);
        let shared = commit
            .join(&address, || Ok(SharedFile { written: WrittenFile::new(&address, file), saved: None }))?;
        shared.written.add_table(&self.format, table, file)
    }
}

impl PluginTable {
    fn describe(&self, file: &TableFile, is_one_of_many: bool) -> OutputTable {
        let mut table = OutputTable::default();
        table.name.clone_from(&self.name);
        table.rows = file.rows;
        table.is_one_of_many = is_one_of_many;
        for (field, storage) in &file.table.columns {
            table.columns.push(field.clone());
            table.narrowest_types.push(match storage {
                Storage::As(column_type) => *column_type,
                Storage::Decimal(..) => Type::BigNumber,
            });
        }
        table
    }
}

/// Where a writer's bytes go. The file is made only when the first come, since a writer of several tables may hold
/// all back until the end, and many such files may wait for one commit.
struct LazyFile {
    address: Address,
    compression: Option<Compression>,
    pool: Arc<Pool>,
    file: Option<OutFile>,
    /// Why the file couldn't be made. That is the cause of whatever the writer says then.
    failure: Option<Error>,
}

impl LazyFile {
    fn take(&mut self) -> Result<OutFile> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        match self.file.take() {
            Some(file) => Ok(file),
            None => OutFile::create(&self.address, Showing::AtCommit, self.compression, &self.pool),
        }
    }

    fn append(&mut self, bytes: &[u8]) -> jsonmill_sdk::Result<()> {
        match self.take() {
            Ok(file) => {
                self.file.insert(file).copy(bytes);
                Ok(())
            }
            Err(error) => Err(jsonmill_sdk::Error::fail(self.failure.insert(error))),
        }
    }
}

/// A file that a plugin is writing.
struct WrittenFile {
    out: Arc<Mutex<LazyFile>>,
    /// From the first table until the file is finished.
    writer: Option<FileWriter>,
}

impl WrittenFile {
    fn new(address: &Address, file: &TableFile) -> WrittenFile {
        let out = LazyFile {
            address: address.clone(),
            compression: file.destination.compression,
            pool: file.writing.pool.clone(),
            file: None,
            failure: None,
        };
        WrittenFile { out: Arc::new(Mutex::new(out)), writer: None }
    }

    fn blame(&self, label: &str, error: jsonmill_sdk::Error) -> Error {
        lock(&self.out).failure.clone().unwrap_or_else(|| Error::writing(label, error))
    }

    fn add_table(&mut self, format: &ConfiguredFormat, table: OutputTable, file: &TableFile) -> Result<()> {
        let label = &file.destination.label;
        let begun = match self.writer.take() {
            Some(writer) => writer.next_table(table).map(|()| writer),
            None => {
                let out = self.out.clone();
                format.create(table, move |bytes| lock(&out).append(bytes))
            }
        };
        let writer = begun.map_err(|error| self.blame(label, error))?;
        for_each_batch(file, |batch| writer.write(batch).map_err(|error| self.blame(label, error)))?;
        self.writer = Some(writer);
        Ok(())
    }

    fn finish(&mut self, label: &str) -> Result<OutFile> {
        if let Some(writer) = self.writer.take() {
            writer.finish().map_err(|error| self.blame(label, error))?;
        }
        lock(&self.out).take()
    }
}

fn for_each_batch(file: &TableFile, mut send: impl FnMut(&Batch) -> Result<()>) -> Result<()> {
    let columns = &file.table.columns;
    let mut builders: Vec<Builder> =
        columns.iter().map(|(field, _)| Builder::new(field.column_type())).collect();
    let mut flush = |builders: &mut [Builder], rows: usize| {
        let columns = builders.iter_mut().map(Builder::finish).collect();
        send(&Batch { origins: vec![Origin::default(); rows].into(), columns })
    };
    let mut rows = 0;
    let mut bytes = 0;
    file.table.rows(&file.blocks, |values| {
        rows += 1;
        bytes += size_of::<Origin>();
        for (builder, &value) in builders.iter_mut().zip(values) {
            bytes += CELL_BYTES + builder.push(value);
        }
        if bytes >= BATCH_BYTES {
            flush(&mut builders, rows)?;
            rows = 0;
            bytes = 0;
        }
        Ok(())
    })?;
    flush(&mut builders, rows)
}

/// A file that outputs add their tables to. It is finished once all have.
struct SharedFile {
    written: WrittenFile,
    saved: Option<Box<dyn Transaction>>,
}

impl Transaction for SharedFile {
    fn prepare(&mut self) -> Result<()> {
        let name = lock(&self.written.out).address.name.clone();
        self.saved = self.written.finish(&name)?.finish()?;
        self.saved.as_mut().map_or(Ok(()), |saved| saved.prepare())
    }

    fn sync(&mut self) -> Result<()> {
        self.saved.as_mut().map_or(Ok(()), |saved| saved.sync())
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.saved.map_or(Ok(()), Transaction::commit)
    }
}
