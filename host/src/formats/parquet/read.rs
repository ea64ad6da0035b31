//! Opens a Parquet file, and mends what other writers are known to get wrong in its footer.

use std::io::BufReader;
use std::sync::Arc;

use bytes::Bytes;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use crate::arrow::{INT96_FIELD_ID, INTERVAL_FIELD_ID};
use crate::store::RangeReader;

pub const PARQUET: &str = "parquet";

/// The library recurses for each level of a schema. A list or a map takes two.
const MOST_LEVELS: usize = 256;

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

/// Reads only the wanted columns. It also gives the names of those that the footer says hold only nulls.
pub fn open(
    file: RangeReader,
    batch_rows: usize,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<(ParquetRecordBatchReader, Vec<String>), Box<dyn std::error::Error>> {
    let (footer, footer_start) = footer(&file)?;
    crate::formats::joined_files::check_parquet(&*file.ranges, &footer, footer_start)?;
    let stated = footer.file_metadata();
    let leaves = stated.schema_descr().columns();
    // Arrow's own schema in the file would undo the mending.
    let is_mended = leaves
        .iter()
        .any(|leaf| marker(leaf.self_type()).is_some() || leaf.converted_type() == ConvertedType::ENUM);
    let void = void_columns(&footer);
    let groups = footer.row_groups().iter().cloned().map(without_zero_offsets).collect::<Result<Vec<_>>>()?;
    // Some writers state a wrong total of rows, and the library reads no batch larger than that.
    let mended = FileMetaData::new(
        stated.version(),
        groups.iter().fold(0, |rows: i64, group| rows.saturating_add(group.num_rows())).max(1),
        stated.created_by().map(str::to_owned),
        stated.key_value_metadata().cloned(),
        Arc::new(SchemaDescriptor::new(retyped(&stated.schema_descr().root_schema_ptr())?)),
        None,
    );
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(is_mended);
    let metadata = ArrowReaderMetadata::try_new(Arc::new(ParquetMetaData::new(mended, groups)), options)?;
    let roots = metadata.parquet_schema().root_schema().get_fields().iter().enumerate();
    let wanted = ProjectionMask::roots(
        metadata.parquet_schema(),
        roots.filter(|(_, root)| is_wanted(root.name())).map(|(at, _)| at),
    );
    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata).with_projection(wanted);
    Ok((builder.with_batch_size(batch_rows).build()?, void))
}

/// The plain columns that hold only nulls, by the statistics of every row group.
fn void_columns(footer: &ParquetMetaData) -> Vec<String> {
    let mut names = Vec::new();
    for (index, leaf) in footer.file_metadata().schema_descr().columns().iter().enumerate() {
        let is_plain = leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0;
        let nulls = |group: &RowGroupMetaData| group.columns().get(index)?.statistics()?.null_count_opt();
        if is_plain && footer.row_groups().iter().all(|group| nulls(group) == Some(group.num_rows() as u64)) {
            names.push(leaf.name().to_owned());
        }
    }
    names
}

/// The footer, and the offset at which it starts.
fn footer(file: &impl ChunkReader) -> Result<(ParquetMetaData, u64)> {
    let before = |end: u64, length: usize| {
        let start = end.checked_sub(length as u64);
        file.get_bytes(start.ok_or_else(|| ParquetError::EOF("the file is too short".to_owned()))?, length)
    };
    let tail = FooterTail::try_from(&before(file.len(), FOOTER_SIZE)?[..])?;
    if tail.is_encrypted_footer() {
        return Err(ParquetError::General("the file is encrypted".to_owned()));
    }
    let mut footer = Vec::from(before(file.len() - FOOTER_SIZE as u64, tail.metadata_length())?);
    if super::thrift::mend(&mut footer).levels > MOST_LEVELS {
        return Err(ParquetError::General(format!("its schema nests more than {MOST_LEVELS} levels deep")));
    }
    let start = file.len() - (FOOTER_SIZE + footer.len()) as u64;
    Ok((ParquetMetaDataReader::decode_metadata(&footer)?, start))
}

/// Some writers give 0 for the offset of a dictionary that isn't there.
fn without_zero_offsets(mut group: RowGroupMetaData) -> Result<RowGroupMetaData> {
    for column in group.columns_mut().iter_mut().filter(|column| column.dictionary_page_offset() == Some(0)) {
        *column = column.clone().into_builder().set_dictionary_page_offset(None).build()?;
    }
    Ok(group)
}

/// The field id for a type that is read as its twelve plain bytes, since the library would lose some of it:
/// an INT96 wraps outside the years 1677 to 2262, and an INTERVAL loses its months.
fn marker(leaf: &Type) -> Option<i32> {
    match leaf.get_physical_type() {
        Physical::INT96 => Some(INT96_FIELD_ID),
        _ if leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL => Some(INTERVAL_FIELD_ID),
        _ => None,
    }
}

/// Marks those, and has an ENUM read as the text that it is.
fn retyped(node: &TypePtr) -> Result<TypePtr> {
    Ok(match &**node {
        Type::PrimitiveType { basic_info, .. } if let Some(id) = marker(node) => {
            let bytes = Type::primitive_type_builder(basic_info.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_length(12);
            Arc::new(bytes.with_repetition(basic_info.repetition()).with_id(Some(id)).build()?)
        }
        Type::PrimitiveType { basic_info, .. } if basic_info.converted_type() == ConvertedType::ENUM => {
            let text = Type::primitive_type_builder(basic_info.name(), Physical::BYTE_ARRAY)
                .with_converted_type(ConvertedType::UTF8);
            Arc::new(text.with_repetition(basic_info.repetition()).build()?)
        }
        Type::PrimitiveType { .. } => node.clone(),
        Type::GroupType { basic_info, fields } => Arc::new(Type::GroupType {
            basic_info: basic_info.clone(),
            fields: fields.iter().map(retyped).collect::<Result<_>>()?,
        }),
    })
}
