//! Reads some columns of a Parquet file, whichever program has written it.

use std::sync::Arc;

use delta_kernel::KernelResult;
use delta_kernel::arrow::array::RecordBatch;
use delta_kernel::arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use delta_kernel::engine::arrow_conversion::TryFromArrow;
use delta_kernel::engine::arrow_utils::{fixup_parquet_read, parquet_read_plan};
use delta_kernel::engine::reader_options;
use delta_kernel::parquet::arrow::ProjectionMask;
use delta_kernel::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use delta_kernel::parquet::basic::Type as PhysicalType;
use delta_kernel::schema::{SchemaRef, StructType};
use jsonmill_sdk::connector::Folder;

use super::ranges::RangeReader;

/// A batch ends at whichever of these comes first, going by the file's average row.
const BATCH_ROWS: u64 = 8192;
const BATCH_BYTES: u64 = 2 << 20;

pub type ParquetRows = Box<dyn Iterator<Item = KernelResult<RecordBatch>> + Send>;

pub struct ParquetFile {
    name: String,
    reader: RangeReader,
    footer: ArrowReaderMetadata,
}

impl ParquetFile {
    pub fn open(folder: &Folder, name: &str, size: u64) -> KernelResult<ParquetFile> {
        let reader = RangeReader::new(folder, name, size);
        let mut footer = ArrowReaderMetadata::load(&reader, reader_options())?;
        // Spark writes timestamps so. As nanoseconds, which is the default, those after the year 2262 would wrap around.
        if footer.parquet_schema().columns().iter().any(|leaf| leaf.physical_type() == PhysicalType::INT96) {
            let fields = Fields::from_iter(footer.schema().fields().iter().map(in_microseconds));
            let options = reader_options().with_schema(Arc::new(Schema::new(fields)));
            footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
        }
        Ok(ParquetFile { name: name.to_owned(), reader, footer })
    }

    pub fn schema(&self) -> KernelResult<SchemaRef> {
        Ok(Arc::new(StructType::try_from_arrow(self.footer.schema().as_ref())?))
    }

    /// All its rows, with these columns. One that it lacks is null.
    pub fn read(self, schema: SchemaRef) -> KernelResult<ParquetRows> {
        let (order, mask) = parquet_read_plan(&schema, &self.footer)?;
        let mask = mask.unwrap_or_else(ProjectionMask::all);
        let mut widest_row_bytes = 1;
        for group in self.footer.metadata().row_groups() {
            let mut chunks = Vec::new();
            let mut decoded_bytes = 0;
            for (leaf, chunk) in group.columns().iter().enumerate() {
                if mask.leaf_included(leaf) {
                    let (start, length) = chunk.byte_range();
                    chunks.push(start..start + length);
                    let text_bytes = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
                    // Even a null takes its place in an array.
                    decoded_bytes += chunk.uncompressed_size().max(text_bytes).max(chunk.num_values() * 8);
                }
            }
            self.reader.expect_group(&chunks);
            widest_row_bytes = widest_row_bytes.max(decoded_bytes / group.num_rows().max(1));
        }
        let batch_rows = (BATCH_BYTES / widest_row_bytes as u64).clamp(1, BATCH_ROWS);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self.reader, self.footer)
            .with_projection(mask)
            .with_batch_size(batch_rows as usize)
            .build()?;
        let name = self.name;
        Ok(Box::new(batches.map(move |batch| {
            Ok(fixup_parquet_read(batch?, &order, None, Some(&name), Some(&schema))?.into())
        })))
    }
}

fn in_microseconds(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, None) => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Struct(members) => DataType::Struct(members.iter().map(in_microseconds).collect()),
        DataType::List(element) => DataType::List(in_microseconds(element)),
        DataType::Map(entries, is_sorted) => DataType::Map(in_microseconds(entries), *is_sorted),
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
