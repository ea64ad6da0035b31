//! How the kernel reaches one table's files.
//!
//! Its default engine would bring an asynchronous runtime, a second S3 client and a second search for credentials.

use std::collections::HashMap;
use std::io::Cursor;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use delta_kernel::arrow::json::ReaderBuilder;
use delta_kernel::engine::arrow_data::{ArrowEngineData, EngineDataArrowExt};
use delta_kernel::engine::arrow_expression::ArrowEvaluationHandler;
use delta_kernel::engine::arrow_utils::{build_json_reorder_indices, fixup_json_read, json_arrow_schema};
use delta_kernel::engine::{parse_json, to_json_bytes, writer_options};
use delta_kernel::parquet::arrow::ArrowWriter;
use delta_kernel::parquet::basic::Compression;
use delta_kernel::parquet::file::properties::WriterProperties;
use delta_kernel::schema::SchemaRef;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSize, FileSlice,
    FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, StorageHandler,
};
use jsonmill_sdk::connector::{Folder, FolderFile};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::parallel::locked;
use crate::parquet::ParquetFile;

/// Where the kernel takes the table to be. Its real place needn't be a URL.
pub const TABLE_ROOT: &str = "table:///";
/// The kernel reads the latest entries again for each question, and each time would be a request.
const REMEMBERED_ENTRIES: usize = 32;
const REMEMBERED_ENTRY_BYTES: usize = 32 << 10;
/// A row group of a checkpoint waits in memory until it is whole.
const CHECKPOINT_GROUP_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct FolderEngine {
    pub folder: Folder,
    entries: Arc<Mutex<HashMap<Url, Bytes>>>,
}

impl FolderEngine {
    pub fn new(folder: Folder) -> FolderEngine {
        FolderEngine { folder, entries: Arc::default() }
    }

    fn read_whole(&self, url: &Url) -> KernelResult<Bytes> {
        let name = name_of(url)?;
        match self.folder.read_all(&name).map_err(KernelError::generic_err)? {
            Some(bytes) => Ok(bytes.into()),
            None => Err(KernelError::FileNotFound(name)),
        }
    }

    fn read_entry(&self, file: &FileMeta, schema: &SchemaRef) -> KernelResult<FileDataReadResultIterator> {
        let mut entries = locked(&self.entries);
        let bytes = match entries.get(&file.location) {
            Some(bytes) => bytes.clone(),
            None => self.read_whole(&file.location)?,
        };
        if bytes.len() <= REMEMBERED_ENTRY_BYTES && entries.len() < REMEMBERED_ENTRIES {
            entries.insert(file.location.clone(), bytes.clone());
        }
        let order = build_json_reorder_indices(schema)?;
        let reader = ReaderBuilder::new(Arc::new(json_arrow_schema(schema)?)).with_coerce_primitive(true);
        let location = file.location.to_string();
        let batches = reader.build(Cursor::new(bytes))?;
        Ok(Box::new(batches.map(move |batch| {
            let batch =
                batch.map_err(|error| KernelError::generic(format!("{location} is damaged: {error}")))?;
            Ok(Box::new(fixup_json_read(batch, &order, &location)?) as _)
        })))
    }

    fn open_parquet(&self, file: &FileMeta) -> KernelResult<ParquetFile> {
        ParquetFile::open(&self.folder, &name_of(&file.location)?, file.size)
    }
}

fn name_of(url: &Url) -> KernelResult<String> {
    match url.as_str().strip_prefix(TABLE_ROOT) {
        Some(escaped) => Ok(percent_decode_str(escaped).decode_utf8()?.into_owned()),
        None => Err(KernelError::unsupported(format!("{url} lies outside the table's folder"))),
    }
}

fn meta_of(file: FolderFile) -> KernelResult<FileMeta> {
    Ok(FileMeta::new(Url::parse(&format!("{TABLE_ROOT}{}", file.name))?, file.changed_ms, file.bytes))
}

/// Opens each file only when the one before it has ended.
fn one_after_another(
    files: &[FileMeta],
    read: impl Fn(&FileMeta) -> KernelResult<FileDataReadResultIterator> + Send + 'static,
) -> FileDataReadResultIterator {
    let files = files.to_vec();
    Box::new(files.into_iter().flat_map(move |file| match read(&file) {
        Ok(batches) => batches,
        Err(error) => Box::new(std::iter::once(Err(error))),
    }))
}

impl Engine for FolderEngine {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        Arc::new(ArrowEvaluationHandler)
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for FolderEngine {
    fn list_from(&self, url: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        let after = name_of(url)?;
        let parent = &after[..after.rfind('/').map_or(0, |slash| slash + 1)];
        let mut files = Vec::new();
        for file in self.folder.list(parent, Some(&after)) {
            files.push(meta_of(file.map_err(KernelError::generic_err)?));
        }
        Ok(Box::new(files.into_iter()))
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        let engine = self.clone();
        Ok(Box::new(files.into_iter().map(move |(url, range)| match range {
            Some(range) => {
                Ok(engine.folder.read(&name_of(&url)?, range).map_err(KernelError::generic_err)?.into())
            }
            None => engine.read_whole(&url),
        })))
    }

    fn copy_atomic(&self, source: &Url, destination: &Url) -> KernelResult<()> {
        self.put(destination, self.read_whole(source)?, false)
    }

    fn put(&self, url: &Url, data: Bytes, overwrites: bool) -> KernelResult<()> {
        let name = name_of(url)?;
        if overwrites {
            return self.folder.put(&name, &data).map_err(KernelError::generic_err);
        }
        let is_new = self.folder.put_new(&name, &data).map_err(KernelError::generic_err)?;
        if is_new { Ok(()) } else { Err(KernelError::FileAlreadyExists(name)) }
    }

    fn head(&self, url: &Url) -> KernelResult<FileMeta> {
        let name = name_of(url)?;
        let found = self.folder.find(&name).map_err(KernelError::generic_err)?;
        meta_of(found.ok_or(KernelError::FileNotFound(name))?)
    }

    fn delete(&self, url: &Url) -> KernelResult<()> {
        self.folder.remove(&name_of(url)?).map_err(KernelError::generic_err)
    }
}

impl JsonHandler for FolderEngine {
    fn parse_json(&self, texts: Box<dyn EngineData>, schema: SchemaRef) -> KernelResult<Box<dyn EngineData>> {
        parse_json(texts, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let engine = self.clone();
        Ok(one_after_another(files, move |file| engine.read_entry(file, &schema)))
    }

    fn write_json_file(
        &self,
        url: &Url,
        data: KernelResultIterator<'_, FilteredEngineData>,
        overwrites: bool,
    ) -> KernelResult<FileSize> {
        let bytes = to_json_bytes(data)?;
        let size = bytes.len() as FileSize;
        self.put(url, bytes.into(), overwrites)?;
        Ok(size)
    }
}

impl ParquetHandler for FolderEngine {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        _: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        let engine = self.clone();
        Ok(one_after_another(files, move |file| {
            let batches = engine.open_parquet(file)?.read(schema.clone())?;
            Ok(Box::new(batches.map(|batch| Ok(Box::new(ArrowEngineData::new(batch?)) as _))))
        }))
    }

    fn write_parquet_file(
        &self,
        url: Url,
        mut data: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<FileSize> {
        let first = data.next().ok_or_else(|| KernelError::generic("a checkpoint has no actions"))?;
        let first = first.try_into_record_batch()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(CHECKPOINT_GROUP_BYTES))
            .build();
        let file = self.folder.create(&name_of(&url)?).map_err(KernelError::generic_err)?;
        let options = writer_options().with_properties(properties);
        let mut writer = ArrowWriter::try_new_with_options(file, first.schema(), options)?;
        writer.write(&first)?;
        for batch in data {
            writer.write(&batch.try_into_record_batch()?)?;
        }
        writer.into_inner()?.commit().map_err(KernelError::generic_err)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        Ok(ParquetFooter { schema: self.open_parquet(file)?.schema()? })
    }
}
