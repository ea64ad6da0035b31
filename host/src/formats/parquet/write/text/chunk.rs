//! Finished pages of one column of one row group, and what the footer says of them.

use std::collections::VecDeque;
use std::io::{self, Read};

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Encoding, PageType, Type};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::schema::types::ColumnDescPtr;

use super::extremes::Bounds;

#[derive(Default)]
pub struct TextChunk {
    pub bytes: Stretches,
    pub pages: Vec<PageFacts>,
}

pub struct PageFacts {
    pub page_type: PageType,
    pub encoding: Encoding,
    /// With its header.
    pub stored_bytes: usize,
    /// Had it not been compressed.
    pub plain_bytes: usize,
    pub rows: usize,
    pub nulls: usize,
    pub bounds: Option<Bounds>,
}

impl TextChunk {
    /// Only the first part may have a dictionary.
    pub fn append(&mut self, later: TextChunk) {
        self.bytes.parts.extend(later.bytes.parts);
        self.pages.extend(later.pages);
    }

    pub fn describe(&self, descriptor: ColumnDescPtr, compression: Compression) -> Result<ColumnCloseResult> {
        let mut offsets = OffsetIndexBuilder::new();
        let mut index = ColumnIndexBuilder::new(Type::BYTE_ARRAY);
        let mut kinds = Vec::<PageEncodingStats>::new();
        let mut offset = 0;
        let mut dictionary_bytes = None;
        for &PageFacts { page_type, encoding, stored_bytes, rows, nulls, ref bounds, .. } in &self.pages {
            match kinds.last_mut() {
                Some(kind) if kind.page_type == page_type && kind.encoding == encoding => kind.count += 1,
                _ => kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
            }
            if page_type == PageType::DICTIONARY_PAGE {
                dictionary_bytes = Some(stored_bytes as i64);
            } else {
                offsets.append_row_count(rows as i64);
                offsets.append_offset_and_size(offset, stored_bytes as i32);
                let [lower, upper] = bounds.as_ref().map(Bounds::to_bytes).unwrap_or_default();
                index.append(nulls == rows, lower, upper, nulls as i64, None);
            }
            offset += stored_bytes as i64;
        }
        let sum = |of: fn(&PageFacts) -> usize| self.pages.iter().map(of).sum::<usize>() as u64;
        let bounds = self.pages.iter().filter_map(|page| page.bounds.clone()).reduce(Bounds::around_both);
        let metadata = ColumnChunkMetaData::builder(descriptor)
            .set_compression(compression)
            .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_num_values(sum(|page| page.rows) as i64)
            .set_dictionary_page_offset(dictionary_bytes.map(|_| 0))
            .set_data_page_offset(dictionary_bytes.unwrap_or(0))
            .set_total_compressed_size(offset)
            .set_total_uncompressed_size(sum(|page| page.plain_bytes) as i64)
            .set_statistics(Bounds::statistics(bounds, sum(|page| page.nulls)))
            .build()?;
        Ok(ColumnCloseResult {
            bytes_written: offset as u64,
            rows_written: sum(|page| page.rows),
            metadata,
            bloom_filter: None,
            column_index: Some(index.build()?),
            offset_index: Some(offsets.build()),
        })
    }
}

/// Bytes in several parts, which the library reads as one.
#[derive(Clone, Default)]
pub struct Stretches {
    pub parts: VecDeque<Bytes>,
}

impl Read for Stretches {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.parts.pop_front_if(|part| part.is_empty()).is_some() {}
        self.parts.front_mut().map_or(Ok(0), |part| part.reader().read(buffer))
    }
}

impl Length for Stretches {
    fn len(&self) -> u64 {
        self.parts.iter().map(|part| part.len() as u64).sum()
    }
}

impl ChunkReader for Stretches {
    type T = Stretches;

    fn get_read(&self, start: u64) -> Result<Stretches> {
        let mut rest = self.clone();
        io::copy(&mut (&mut rest).take(start), &mut io::sink())?;
        Ok(rest)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut bytes = vec![0; length];
        self.get_read(start)?.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
