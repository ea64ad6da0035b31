//! A row group's column of text, where most of a table's bytes tend to lie.
//!
//! The library's writer copies each value three more times, compares each with the extremes even if it has
//! seen it before, and keeps a dictionary that gains nothing. It still writes the page headers and the footer.

mod chunk;
mod dictionary;
mod extremes;
mod packing;
mod pages;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
pub use chunk::TextChunk;
use dictionary::Dictionary;
use pages::{DataPage, PAGE_ROWS, Pages};
use parquet::basic::Encoding;
use parquet::errors::Result;

use super::PAGE_BYTES;
use super::codec::Codec;

/// What it writes goes by the values, and not by how they are divided.
pub struct TextColumn<'a> {
    parts: Vec<&'a StringArray>,
}

impl<'a> TextColumn<'a> {
    /// `None` for a column of another type.
    pub fn new(parts: impl Iterator<Item = &'a ArrayRef>) -> Option<TextColumn<'a>> {
        Some(TextColumn { parts: parts.map(|part| part.as_string_opt()).collect::<Option<_>>()? })
    }

    /// Whether its first rows show that a dictionary would gain nothing.
    pub fn seldom_repeats(&self) -> bool {
        Dictionary::of(&self.parts).is_hopeless
    }

    pub fn encode(&self, codec: Codec) -> Result<TextChunk> {
        self.encode_with(&Dictionary::of(&self.parts), codec)
    }

    /// Without a dictionary, so that it can follow other rows.
    pub fn encode_plain(&self, codec: Codec) -> Result<TextChunk> {
        self.encode_with(&Dictionary::default(), codec)
    }

    fn encode_with(&self, dictionary: &Dictionary<'a>, codec: Codec) -> Result<TextChunk> {
        let mut pages = Pages::new(self.plain_bytes() / 2, codec)?;
        dictionary.write(&mut pages)?;
        self.write_plain(dictionary.rows(), &mut pages)?;
        pages.finish()
    }

    pub fn plain_bytes(&self) -> usize {
        let offsets = self.parts.iter().map(|part| part.value_offsets());
        offsets.map(|offsets| size_of_val(offsets) + (offsets[offsets.len() - 1] - offsets[0]) as usize).sum()
    }

    /// The rows from `first` on.
    fn write_plain(&self, mut first: usize, pages: &mut Pages) -> Result<()> {
        let mut page = DataPage::new(Encoding::PLAIN);
        for part in &self.parts {
            for row in first..part.len() {
                page.count_row(part.is_valid(row));
                if part.is_valid(row) {
                    page.extremes.note(part.value(row));
                    packing::write_plain(&mut page.bytes, part.value(row));
                }
                if page.bytes.len() >= PAGE_BYTES || page.rows() == PAGE_ROWS {
                    pages.add_data(&mut page)?;
                }
            }
            first = first.saturating_sub(part.len());
        }
        if page.rows() > 0 { pages.add_data(&mut page) } else { Ok(()) }
    }
}

#[test]
fn the_index_gives_each_pages_place_extremes_and_nulls() {
    use parquet::file::page_index::column_index::ColumnIndexMetaData;
    use parquet::file::reader::Length;
    use parquet::schema::{parser::parse_message_type, types::SchemaDescriptor};

    let schema = parse_message_type("message m { optional binary text (STRING); }").unwrap();
    let text = |row: usize| match row / PAGE_ROWS {
        1 => None,
        0 | 2 if row.is_multiple_of(5) => None,
        0 | 2 => Some(format!("{}", row / 7000)),
        _ => Some(format!("{:020}", row * 7919 % 100_003)),
    };
    let array = StringArray::from_iter((0..4 * PAGE_ROWS).map(text));
    let [first, second, third] =
        [0..33_333, 33_333..70_000, 70_000..array.len()].map(|rows| array.slice(rows.start, rows.len()));
    let mut chunk = TextColumn { parts: vec![&first, &second] }.encode(Codec::Snappy).unwrap();
    chunk.append(TextColumn { parts: vec![&third] }.encode_plain(Codec::Snappy).unwrap());
    let closed = chunk
        .describe(SchemaDescriptor::new(schema.into()).column(0), Codec::Snappy.for_library().unwrap())
        .unwrap();
    let Some(ColumnIndexMetaData::BYTE_ARRAY(index)) = closed.column_index else { panic!("no index") };
    let offsets = closed.offset_index.unwrap();
    let mut end = chunk.bytes.len() as i64;
    let mut end_row = array.len();
    assert!(offsets.page_locations().len() > 5);
    for (page, place) in offsets.page_locations().iter().enumerate().rev() {
        let texts = Vec::from_iter((place.first_row_index as usize..end_row).map(text));
        assert_eq!(index.min_value(page), texts.iter().flatten().min().map(String::as_bytes));
        assert_eq!(index.max_value(page), texts.iter().flatten().max().map(String::as_bytes));
        assert_eq!(index.null_count(page), Some(texts.iter().filter(|text| text.is_none()).count() as i64));
        assert_eq!(place.offset + i64::from(place.compressed_page_size), end);
        end = place.offset;
        end_row = place.first_row_index as usize;
    }
    assert_eq!((end, end_row), (closed.metadata.data_page_offset(), 0));
}
