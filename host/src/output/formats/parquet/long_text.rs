//! A row group's column of long texts that seldom repeat, where most of a table's bytes tend to lie.
//!
//! Its pages are only lengths and bytes. The library's writer would copy them three more times, and try a
//! dictionary first; it still writes the page headers and the footer.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, StringArray};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::{DICTIONARY_BYTES, PAGE_BYTES};

const LEAST_MEAN_BYTES: usize = 24;
/// As the library has it. Longer extremes are left out of the footer.
const MOST_EXTREME_BYTES: usize = 64;

pub struct LongText<'a> {
    parts: Vec<&'a StringArray>,
}

impl<'a> LongText<'a> {
    /// Goes by the first values, and not by how they are divided.
    pub fn recognise(parts: impl Iterator<Item = &'a ArrayRef>) -> Option<LongText<'a>> {
        let parts: Vec<&StringArray> = parts.map(|part| part.as_string_opt()).collect::<Option<_>>()?;
        let (mut distinct, mut distinct_bytes, mut bytes) = (foldhash::HashSet::default(), 0, 0);
        for (text, count) in parts.iter().flat_map(|&part| part.iter().flatten()).zip(1..) {
            bytes += text.len();
            distinct_bytes += if distinct.insert(text) { text.len() } else { 0 };
            if count >= 64 && bytes < count * LEAST_MEAN_BYTES || bytes - distinct_bytes > DICTIONARY_BYTES {
                return None;
            } else if distinct_bytes > DICTIONARY_BYTES {
                break;
            }
        }
        (distinct_bytes > DICTIONARY_BYTES).then_some(LongText { parts })
    }

    pub fn encode(&self, descriptor: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let (mut pages, mut page) = (Pages::default(), PageRows::default());
        let (mut extremes, mut rows, mut nulls) = (Extremes::default(), 0, 0);
        for text in self.parts.iter().flat_map(|part| part.iter()) {
            page.push(text);
            extremes.note(text);
            (rows, nulls) = (rows + 1, nulls + u64::from(text.is_none()));
            if page.bytes >= PAGE_BYTES {
                pages.add(&mut page)?;
            }
        }
        if page.rows > 0 {
            pages.add(&mut page)?;
        }
        let bytes = Bytes::from(pages.written.into_inner()?);
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE])
            .set_num_values(rows)
            .set_data_page_offset(0)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(pages.plain_bytes as i64)
            .set_statistics(extremes.statistics(nulls))
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: Some(pages.offsets.build()),
        };
        Ok((bytes, closed))
    }
}

#[derive(Default)]
struct PageRows<'a> {
    rows: usize,
    /// A bit for each row that has a value.
    present: Vec<u8>,
    texts: Vec<&'a str>,
    /// With the lengths.
    bytes: usize,
}

impl<'a> PageRows<'a> {
    #[inline]
    fn push(&mut self, text: Option<&'a str>) {
        self.present.resize(self.rows / 8 + 1, 0);
        if let Some(text) = text {
            self.present[self.rows / 8] |= 1 << (self.rows % 8);
            self.texts.push(text);
            self.bytes += size_of::<u32>() + text.len();
        }
        self.rows += 1;
    }

    /// A data page of version 1: the definition levels as one bit-packed run, and the plain values.
    fn write(&self, out: &mut Vec<u8>) {
        let (mut run_header, mut rest) = (Vec::new(), self.present.len() << 1 | 1);
        while rest >= 0x80 {
            run_header.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        run_header.push(rest as u8);
        out.extend_from_slice(&((run_header.len() + self.present.len()) as u32).to_le_bytes());
        out.extend_from_slice(&run_header);
        out.extend_from_slice(&self.present);
        for text in &self.texts {
            out.extend_from_slice(&(text.len() as u32).to_le_bytes());
            out.extend_from_slice(text.as_bytes());
        }
    }
}

struct Pages {
    written: TrackedWrite<Vec<u8>>,
    offsets: OffsetIndexBuilder,
    /// Of all pages and their headers, had they not been compressed.
    plain_bytes: usize,
    encoder: snap::raw::Encoder,
    plain: Vec<u8>,
    /// Never shortened, so that it is filled only once.
    compressed: Vec<u8>,
}

impl Default for Pages {
    fn default() -> Pages {
        let (written, encoder) = (TrackedWrite::new(Vec::new()), snap::raw::Encoder::new());
        let (plain, compressed) = Default::default();
        Pages { written, offsets: OffsetIndexBuilder::new(), plain_bytes: 0, encoder, plain, compressed }
    }
}

impl Pages {
    /// Leaves `rows` empty.
    fn add(&mut self, rows: &mut PageRows) -> Result<()> {
        self.plain.clear();
        rows.write(&mut self.plain);
        self.compressed.resize(self.compressed.len().max(snap::raw::max_compress_len(self.plain.len())), 0);
        let length = self.encoder.compress(&self.plain, &mut self.compressed)?;
        let page = Page::DataPage {
            buf: Bytes::copy_from_slice(&self.compressed[..length]),
            num_values: rows.rows as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let mut writer = SerializedPageWriter::new(&mut self.written);
        let place = writer.write_page(CompressedPage::new(page, self.plain.len()))?;
        self.offsets.append_row_count(rows.rows as i64);
        self.offsets.append_offset_and_size(place.offset as i64, place.compressed_size as i32);
        self.plain_bytes += place.uncompressed_size;
        rows.present.clear();
        rows.texts.clear();
        (rows.rows, rows.bytes) = (0, 0);
        Ok(())
    }
}

#[derive(Default)]
struct Extremes<'a> {
    least: Option<&'a str>,
    greatest: Option<&'a str>,
    /// Once a text is too long for the footer, the others aren't compared any more.
    is_unknown: bool,
}

impl<'a> Extremes<'a> {
    #[inline]
    fn note(&mut self, text: Option<&'a str>) {
        let Some(text) = text.filter(|_| !self.is_unknown) else { return };
        self.is_unknown = text.len() > MOST_EXTREME_BYTES;
        self.least = Some(self.least.map_or(text, |least| least.min(text)));
        self.greatest = self.greatest.max(Some(text));
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        let known = |text: Option<&str>| text.filter(|_| !self.is_unknown).map(Into::into);
        Statistics::byte_array(known(self.least), known(self.greatest), None, Some(nulls), false)
    }
}
