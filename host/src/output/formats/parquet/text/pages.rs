//! The pages of one column of one row group, and what the footer says of them.

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, PageType, Type};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::extremes::Extremes;
use super::packing;

/// As the library has it.
pub const PAGE_ROWS: usize = 20_000;

/// Enough for the levels of a page: their length, the head of a run, and a bit for each row.
const HEADROOM: usize = 4 + 4 + PAGE_ROWS / 8;

/// A data page of version 1, being filled.
pub struct DataPage<'a> {
    encoding: Encoding,
    /// The values are appended. They follow room for the levels, so that they needn't move.
    pub bytes: Vec<u8>,
    pub extremes: Extremes<'a>,
    rows: usize,
    null_rows: Vec<usize>,
}

impl DataPage<'_> {
    pub fn new(encoding: Encoding) -> Self {
        let (extremes, null_rows) = Default::default();
        DataPage { encoding, bytes: vec![0; HEADROOM], extremes, rows: 0, null_rows }
    }

    #[inline(always)]
    pub fn count_row(&mut self, has_value: bool) {
        if !has_value {
            self.null_rows.push(self.rows);
        }
        self.rows += 1;
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The levels, which say what rows have a value, and then the values.
    fn contents(&mut self) -> &[u8] {
        let mut levels = Vec::new();
        if self.null_rows.is_empty() {
            packing::write_repeated(&mut levels, 1, self.rows, 1);
        } else {
            let mut bits = vec![0xFF; self.rows.div_ceil(8)];
            let filling = self.rows..bits.len() * 8;
            self.null_rows.iter().copied().chain(filling).for_each(|row| bits[row / 8] &= !(1 << (row % 8)));
            packing::start_packed(&mut levels, self.rows);
            levels.extend(bits);
        }
        let head = [&(levels.len() as u32).to_le_bytes(), &levels[..]].concat();
        let contents = &mut self.bytes[HEADROOM - head.len()..];
        contents[..head.len()].copy_from_slice(&head);
        contents
    }

    fn clear(&mut self) {
        self.bytes.truncate(HEADROOM);
        self.null_rows.clear();
        (self.rows, self.extremes) = Default::default();
    }
}

pub struct Pages<'a> {
    written: TrackedWrite<Vec<u8>>,
    encoder: snap::raw::Encoder,
    /// Never shortened, so that it is filled only once.
    compressed: Vec<u8>,
    /// Of all pages and their headers, had they not been compressed.
    plain_bytes: usize,
    dictionary_bytes: Option<u64>,
    kinds: Vec<PageEncodingStats>,
    offsets: OffsetIndexBuilder,
    bounds: ColumnIndexBuilder,
    extremes: Extremes<'a>,
    rows: u64,
    nulls: u64,
}

impl<'a> Pages<'a> {
    pub fn new(expected_bytes: usize) -> Pages<'a> {
        Pages {
            written: TrackedWrite::new(Vec::with_capacity(expected_bytes)),
            encoder: snap::raw::Encoder::new(),
            compressed: Vec::new(),
            plain_bytes: 0,
            dictionary_bytes: None,
            kinds: Vec::new(),
            offsets: OffsetIndexBuilder::new(),
            bounds: ColumnIndexBuilder::new(Type::BYTE_ARRAY),
            extremes: Extremes::default(),
            rows: 0,
            nulls: 0,
        }
    }

    /// It must be the first page.
    pub fn add_dictionary(&mut self, plain: &[u8], texts: usize) -> Result<()> {
        let (num_values, encoding) = (texts as u32, Encoding::PLAIN);
        let place =
            self.add(plain, |buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
        self.dictionary_bytes = Some(place.bytes_written);
        Ok(())
    }

    /// Leaves `page` empty.
    pub fn add_data(&mut self, page: &mut DataPage<'a>) -> Result<()> {
        let (rows, nulls, encoding) = (page.rows, page.null_rows.len(), page.encoding);
        let place = self.add(page.contents(), |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.offsets.append_row_count(rows as i64);
        self.offsets.append_offset_and_size(place.offset as i64, place.compressed_size as i32);
        let [lower, upper] = page.extremes.bounds().unwrap_or_default().map(String::into_bytes);
        self.bounds.append(nulls == rows, lower, upper, nulls as i64, None);
        self.extremes.merge(page.extremes);
        (self.rows, self.nulls) = (self.rows + rows as u64, self.nulls + nulls as u64);
        page.clear();
        Ok(())
    }

    fn add(&mut self, plain: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
        self.compressed.resize(self.compressed.len().max(snap::raw::max_compress_len(plain.len())), 0);
        let length = self.encoder.compress(plain, &mut self.compressed)?;
        let page = page(Bytes::copy_from_slice(&self.compressed[..length]));
        let (page_type, encoding) = (page.page_type(), page.encoding());
        match self.kinds.last_mut() {
            Some(kind) if kind.page_type == page_type && kind.encoding == encoding => kind.count += 1,
            _ => self.kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        let place = SerializedPageWriter::new(&mut self.written)
            .write_page(CompressedPage::new(page, plain.len()))?;
        self.plain_bytes += place.uncompressed_size;
        Ok(place)
    }

    pub fn close(self, descriptor: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
        let mut bytes = self.written.into_inner()?;
        bytes.shrink_to_fit();
        let of_data = self.kinds.iter().filter(|kind| kind.page_type == PageType::DATA_PAGE);
        let encodings = of_data.map(|kind| kind.encoding).chain([Encoding::PLAIN, Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(Compression::SNAPPY)
            .set_encodings(encodings.collect())
            .set_page_encoding_stats(self.kinds)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset(self.dictionary_bytes.map(|_| 0))
            .set_data_page_offset(self.dictionary_bytes.unwrap_or(0) as i64)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(self.plain_bytes as i64)
            .set_statistics(self.extremes.statistics(self.nulls))
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata,
            bloom_filter: None,
            column_index: Some(self.bounds.build()?),
            offset_index: Some(self.offsets.build()),
        };
        Ok((bytes.into(), closed))
    }
}
