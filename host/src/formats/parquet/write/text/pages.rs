//! Fills and compresses pages.

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::errors::Result;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};

use super::chunk::{PageFacts, Stretches, TextChunk};
use super::extremes::Extremes;
use super::packing;
use crate::formats::parquet::write::codec::{Codec, PageCompressor};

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
        DataPage {
            encoding,
            bytes: vec![0; HEADROOM],
            extremes: Extremes::default(),
            rows: 0,
            null_rows: Vec::new(),
        }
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
            for row in self.null_rows.iter().copied().chain(filling) {
                bits[row / 8] &= !(1 << (row % 8));
            }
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
        self.rows = 0;
        self.extremes = Extremes::default();
    }
}

pub struct Pages {
    written: TrackedWrite<Vec<u8>>,
    facts: Vec<PageFacts>,
    compressor: PageCompressor,
}

impl Pages {
    pub fn new(expected_bytes: usize, codec: Codec) -> Result<Pages> {
        let written = TrackedWrite::new(Vec::with_capacity(expected_bytes));
        Ok(Pages { written, facts: Vec::new(), compressor: PageCompressor::new(codec)? })
    }

    /// It must be the first page.
    pub fn add_dictionary(&mut self, plain: &[u8], texts: usize) -> Result<()> {
        let num_values = texts as u32;
        let encoding = Encoding::PLAIN;
        let facts =
            self.write(plain, |buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false })?;
        self.facts.push(facts);
        Ok(())
    }

    /// Leaves `page` empty.
    pub fn add_data(&mut self, page: &mut DataPage) -> Result<()> {
        let rows = page.rows;
        let nulls = page.null_rows.len();
        let encoding = page.encoding;
        let facts = self.write(page.contents(), |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.facts.push(PageFacts { rows, nulls, bounds: page.extremes.bounds(), ..facts });
        page.clear();
        Ok(())
    }

    /// Gives the facts of a page without rows.
    fn write(&mut self, plain: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageFacts> {
        let page = page(Bytes::copy_from_slice(self.compressor.compress(plain)?));
        let page_type = page.page_type();
        let encoding = page.encoding();
        let place = SerializedPageWriter::new(&mut self.written)
            .write_page(CompressedPage::new(page, plain.len()))?;
        let stored_bytes = place.compressed_size;
        let plain_bytes = place.uncompressed_size;
        Ok(PageFacts { page_type, encoding, stored_bytes, plain_bytes, rows: 0, nulls: 0, bounds: None })
    }

    pub fn finish(self) -> Result<TextChunk> {
        let bytes = Bytes::from(self.written.into_inner()?.into_boxed_slice());
        Ok(TextChunk { bytes: Stretches { parts: [bytes].into() }, pages: self.facts })
    }
}
