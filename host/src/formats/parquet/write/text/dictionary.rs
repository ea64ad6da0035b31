//! A column's first rows as codes, for as long as their distinct texts are few.

use std::hash::{Hash, Hasher};

use arrow_array::StringArray;
use jsonmill_json::text::is_same;
use parquet::basic::Encoding;
use parquet::errors::Result;

use super::packing;
use super::pages::{DataPage, PAGE_ROWS, Pages};

/// A place among the distinct texts.
type Code = u32;

const NULL: Code = Code::MAX;

/// The format's usual limit. Looking a text up takes a fraction of the time that compressing it does.
const MOST_BYTES: usize = 1 << 20;
/// So that a code fits 16 bits.
const MOST_TEXTS: usize = 1 << 16;
/// If so many bytes of distinct texts haven't paid by the end of the rows at hand, further rows seldom will.
const TRIAL_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Dictionary<'a> {
    texts: Vec<&'a str>,
    /// One for each row.
    codes: Vec<Code>,
    /// It has taken no row, and would hardly pay with further ones.
    pub is_hopeless: bool,
}

/// Most are too short to be worth the call that `==` makes.
#[derive(Eq)]
struct Key<'a>(&'a [u8]);

impl PartialEq for Key<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        is_same(self.0, other.0)
    }
}

impl Hash for Key<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.0);
    }
}

impl<'a> Dictionary<'a> {
    /// It takes no row unless it at least halves those that it can take.
    pub fn of(parts: &[&'a StringArray]) -> Dictionary<'a> {
        let mut dictionary = Dictionary::default();
        let mut known = foldhash::HashMap::default();
        let mut distinct_bytes = 0;
        let mut plain_bytes = 0;
        let mut is_full = false;
        'rows: for &part in parts {
            for text in part {
                let Some(text) = text else {
                    dictionary.codes.push(NULL);
                    continue;
                };
                let key = Key(text.as_bytes());
                let bytes = size_of::<u32>() + text.len();
                if let Some(&code) = known.get(&key) {
                    dictionary.codes.push(code);
                } else if distinct_bytes + bytes <= MOST_BYTES && dictionary.texts.len() < MOST_TEXTS {
                    let code = dictionary.texts.len() as Code;
                    known.insert(key, code);
                    dictionary.texts.push(text);
                    dictionary.codes.push(code);
                    distinct_bytes += bytes;
                } else {
                    is_full = true;
                    break 'rows;
                }
                plain_bytes += bytes;
            }
        }
        if plain_bytes > 2 * distinct_bytes {
            dictionary
        } else {
            Dictionary { is_hopeless: is_full || distinct_bytes > TRIAL_BYTES, ..Dictionary::default() }
        }
    }

    pub fn rows(&self) -> usize {
        self.codes.len()
    }

    pub fn write(&self, pages: &mut Pages) -> Result<()> {
        let Some(last_code) = (self.texts.len() as Code).checked_sub(1) else { return Ok(()) };
        let mut plain = Vec::new();
        for text in &self.texts {
            packing::write_plain(&mut plain, text);
        }
        pages.add_dictionary(&plain, self.texts.len())?;

        let width = last_code.max(1).ilog2() + 1;
        let mut page = DataPage::new(Encoding::RLE_DICTIONARY);
        let mut present = Vec::new();
        for codes in self.codes.chunks(PAGE_ROWS) {
            let mut is_used = vec![false; self.texts.len()];
            present.clear();
            for &code in codes {
                page.count_row(code != NULL);
                if code != NULL {
                    is_used[code as usize] = true;
                    present.push(code);
                }
            }
            let used = self.texts.iter().zip(is_used).filter(|(_, is_used)| *is_used);
            for (text, _) in used {
                page.extremes.note(text);
            }
            page.bytes.push(width as u8);
            packing::write_codes(&mut page.bytes, &present, width);
            pages.add_data(&mut page)?;
        }
        Ok(())
    }
}

#[test]
fn long_texts_get_a_dictionary_only_if_they_repeat() {
    let column = |rows| StringArray::from_iter_values((0..rows).map(|row| format!("{:0150}", row % 3000)));
    assert_eq!(Dictionary::of(&[&column(10_000)]).rows(), 10_000);
    assert!(Dictionary::of(&[&column(3000)]).is_hopeless);
    assert!(!Dictionary::of(&[&column(100)]).is_hopeless);
}
