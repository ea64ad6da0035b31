//! Parquet files in a folder: a table's data files, and the checkpoints of its log.

mod partition;
mod ranges;
mod read;
mod statistics;
mod write;

pub use partition::partition_array;
pub use read::{ParquetFile, ParquetRows};
pub use statistics::statistics_schema;
pub use write::{AddedFile, DATA_FILE_SUFFIX, DataWriter, FILE_BYTES, FILE_ROWS, UnpublishedFiles};
