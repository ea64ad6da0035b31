//! Gives the host the stored rows that it has asked for.

use jsonmill_sdk::connector::FoundRows;
use jsonmill_sdk::{Conversion, Error, Result, Type, Value};

use super::stored_rows::{FileReader, FileRows, StoredRows};

pub struct Search {
    places: Vec<usize>,
    files: std::vec::IntoIter<FileRows>,
    reader: Option<FileReader>,
}

impl Search {
    pub fn new(stored: &StoredRows, mut files: Vec<FileRows>, columns: &[String]) -> Result<Search> {
        let places = columns.iter().map(|name| stored.reshaping.new.place_of(name)).collect::<Result<_>>()?;
        files.retain(|file| file.count() != Some(0));
        Ok(Search { places, files: files.into_iter(), reader: None })
    }

    /// Adds a batch, unless the search has ended.
    pub fn go_on(&mut self, stored: &StoredRows, found: &mut FoundRows) -> Result<bool> {
        let batch = loop {
            if let Some(reader) = &mut self.reader
                && let Some(batch) = reader.next_values(&stored.reshaping)?
            {
                break batch;
            }
            let Some(file) = self.files.next() else { return Ok(false) };
            self.reader = Some(stored.read(file, &self.places)?);
        };
        let as_json = Conversion::from(Type::Json);
        let as_number = Conversion::from(Type::BigNumber);
        let mut scratch = String::new();
        for (at, values) in batch.columns.iter().enumerate() {
            let column = &stored.reshaping.new.columns[self.places[at]];
            for row in 0..batch.rows {
                // To other programs these columns are strings, which take any text.
                let checked = match values.get(row) {
                    Value::Json(json) => as_json.apply(json.as_str(), &mut scratch),
                    Value::BigNumber(text) => as_number.apply(text, &mut scratch),
                    value => Ok(value),
                };
                found.push(at, checked.map_err(|error| column.blame(Error::fail(error)))?)?;
            }
        }
        Ok(true)
    }
}
