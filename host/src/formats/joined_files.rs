//! Notices files that were joined with `cat`.
//!
//! The footer at the end is the last file's. Its offsets count from that file's start, so they would lead into
//! the first file, and the rows would be wrong or missing.
//!
//! Such a footer lies later than the parts that it lists end, by the length of the earlier files. Many writers
//! leave some bytes unlisted there too, so a gap alone proves nothing: a file must start within that length.

use std::error::Error;
use std::io;

use arrow_ipc::reader::read_footer_length;
use parquet::file::metadata::ParquetMetaData;

use crate::store::Ranges;

const PARQUET_MAGIC: &[u8; 4] = b"PAR1";
/// The end of one file and the start of the next. The magic alone is too likely in text.
const PARQUET_SEAM: &[u8] = b"PAR1PAR1";
const ARROW_START: &[u8] = b"ARROW1\0\0";
/// The footer's length and the magic.
const ARROW_TAIL_BYTES: usize = 10;
const SEARCHED_BYTES: u64 = 1 << 20;

pub fn check_parquet(file: &dyn Ranges, footer: &ParquetMetaData, footer_start: u64) -> io::Result<()> {
    let mut listed_end = PARQUET_MAGIC.len() as i64;
    for column in footer.row_groups().iter().flat_map(|group| group.columns()) {
        let dictionary = column.dictionary_page_offset().filter(|&offset| offset != 0);
        let pages = dictionary.unwrap_or(column.data_page_offset());
        if pages < 0 || column.compressed_size() < 0 {
            return Err(io::Error::other("its footer is damaged: a column's offset or size is negative"));
        }
        listed_end = listed_end.max(pages.saturating_add(column.compressed_size()));
        let indexes = [
            (column.bloom_filter_offset(), column.bloom_filter_length()),
            (column.column_index_offset(), column.column_index_length()),
            (column.offset_index_offset(), column.offset_index_length()),
        ];
        for (offset, length) in indexes {
            listed_end = listed_end.max(offset.unwrap_or(0).saturating_add(length.unwrap_or(0).into()));
        }
    }
    let gap = footer_start.saturating_sub(listed_end as u64);
    if gap == 0 {
        return Ok(());
    }
    // An earlier file that was cut leaves no seam.
    let mut after_gap = [0; PARQUET_MAGIC.len()];
    file.read_exact_at(gap, &mut after_gap)?;
    if after_gap == *PARQUET_MAGIC || starts_within(file, PARQUET_SEAM, gap)? {
        return Err(joined());
    }
    Ok(())
}

pub fn check_arrow(file: &dyn Ranges) -> Result<(), Box<dyn Error>> {
    let too_short = "the file is too short for its footer";
    let tail_start = file.length()?.checked_sub(ARROW_TAIL_BYTES as u64).ok_or(too_short)?;
    let mut tail = [0; ARROW_TAIL_BYTES];
    file.read_exact_at(tail_start, &mut tail)?;
    let footer_length = read_footer_length(tail)?;
    let footer_start = tail_start.checked_sub(footer_length as u64).ok_or(too_short)?;
    let mut footer = vec![0; footer_length];
    file.read_exact_at(footer_start, &mut footer)?;
    let footer =
        arrow_ipc::root_as_footer(&footer).map_err(|error| format!("its footer is damaged: {error}"))?;

    let mut listed_end = 0;
    for block in footer.recordBatches().into_iter().chain(footer.dictionaries()).flatten() {
        let length = block.bodyLength().saturating_add(block.metaDataLength().into());
        listed_end = listed_end.max(block.offset().saturating_add(length));
    }
    let gap = footer_start.checked_sub(listed_end as u64);
    let gap = gap.ok_or("its footer is damaged: it lists data past the file's end")?;
    if starts_within(file, ARROW_START, gap)? {
        return Err(joined().into());
    }
    Ok(())
}

fn joined() -> io::Error {
    io::Error::other(
        "it is several files joined into one, and its footer lists only the last; keep them apart, and name them with a glob",
    )
}

/// Whether `marker` starts at an offset from 1 to `last`. It is likeliest near `last`, so the search goes backwards.
fn starts_within(file: &dyn Ranges, marker: &[u8], mut last: u64) -> io::Result<bool> {
    while last > 0 {
        let first = last.saturating_sub(SEARCHED_BYTES) + 1;
        let mut bytes = vec![0; (last - first) as usize + marker.len()];
        file.read_exact_at(first, &mut bytes)?;
        if memchr::memmem::find(&bytes, marker).is_some() {
            return Ok(true);
        }
        last = first - 1;
    }
    Ok(false)
}
