//! Opens a Parquet file, and mends what other writers are known to get wrong in its footer.

use std::io::BufReader;
use std::sync::Arc;

use bytes::Bytes;

use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::arrow::INT96_FIELD_ID;
use crate::store::RangeReader;

impl Length for RangeReader {
    fn len(&self) -> u64 {
        self.ranges.length().unwrap_or(0)
    }
}

impl ChunkReader for RangeReader {
    type T = BufReader<RangeReader>;

    fn get_read(&self, offset: u64) -> Result<Self::T> {
        Ok(BufReader::new(RangeReader { ranges: self.ranges.clone(), offset }))
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        if offset.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("the file ends too early".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.ranges.read_exact_at(offset, &mut bytes)?;
        Ok(bytes.into())
    }
}

pub fn open(file: RangeReader, batch_rows: usize) -> Result<ParquetRecordBatchReader> {
    let footer = footer(&file)?;
    let stated = footer.file_metadata();
    let has_int96 =
        stated.schema_descr().columns().iter().any(|leaf| leaf.physical_type() == Physical::INT96);
    let groups = footer.row_groups().iter().cloned().map(without_zero_offsets).collect::<Result<Vec<_>>>()?;
    let mended = FileMetaData::new(
        stated.version(),
        groups.iter().fold(0, |rows: i64, group| rows.saturating_add(group.num_rows())).max(1),
        stated.created_by().map(str::to_owned),
        stated.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(int96_as_bytes(&stated.schema_descr().root_schema_ptr())?)),
        None,
    );
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(has_int96);
    let metadata = ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(mended, groups)), options)?;
    ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).with_batch_size(batch_rows).build()
}

fn footer(file: &impl ChunkReader) -> Result<ParquetMetaData> {
    let before = |end: u64, length: usize| {
        let start = end.checked_sub(length as u64);
        file.get_bytes(start.ok_or_else(|| ParquetError::EOF("the file is too short".to_owned()))?, length)
    };
    let tail = FooterTail::try_from(&before(file.len(), FOOTER_SIZE)?[..])?;
    if tail.is_encrypted_footer() {
        return Err(ParquetError::General("the file is encrypted".to_owned()));
    }
    let mut footer = Vec::from(before(file.len() - FOOTER_SIZE as u64, tail.metadata_length())?);
    super::thrift::hide_foreign_fields(&mut footer);
    ParquetMetaDataReader::decode_metadata(&footer)
}

/// Some writers give 0 for the offset of a dictionary that isn't there.
fn without_zero_offsets(mut group: RowGroupMetaData) -> Result<RowGroupMetaData> {
    for column in group.columns_mut().iter_mut().filter(|column| column.dictionary_page_offset() == Some(0)) {
        *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(group)
}

/// Arrow's nanoseconds wrap outside the years 1677 to 2262, and its microseconds cut digits off. Twelve
/// plain bytes are stored just as an INT96 is, and lose nothing.
fn int96_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    Ok(match &**node {
        Type::PrimitiveType { physical_type: Physical::INT96, basic_info, .. } => {
            let bytes = Type::primitive_type_builder(basic_info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(12);
            Arc::new(bytes.with_repetition(basic_info.repetition()).with_id(Some(INT96_FIELD_ID)).build()?)
        }
        Type::PrimitiveType { .. } => node.clone(),
        Type::GroupType { basic_info, fields } => Arc::new(Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(int96_as_bytes).collect::<Result<_>>()?,
        }),
    })
}
