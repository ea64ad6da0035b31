//! The rows of a query, which wait for the host to take them.
//!
//! A running statement borrows its connection, so it can't be kept from one call to the next. The query is run to its
//! end at once instead, and what doesn't fit in memory waits in a temporary file.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io::{Read, Seek, Write};

use jsonmill_sdk::{Result, Value};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};
use tempfile::SpooledTempFile;

use crate::faults::failed;

/// The rows of one call. They are few enough to stay in the processor's cache until the host has read them.
const PAGE_BYTES: usize = 32 << 10;
/// Most answers are a few rows, and never reach the disk.
const MEMORY_BYTES: usize = 4 << 20;

pub type TextRows = Vec<Vec<Option<String>>>;

pub struct Answer {
    width: usize,
    /// The packed values, row by row.
    pages: SpooledTempFile,
    /// In bytes, of the pages that haven't been taken.
    lengths: VecDeque<usize>,
}

impl Answer {
    pub fn of(connection: &Connection, sql: &str, parameters: &[String]) -> Result<Answer> {
        let mut statement = connection.prepare(sql).map_err(failed)?;
        let mut answer = Answer {
            width: statement.column_count(),
            pages: tempfile::spooled_tempfile(MEMORY_BYTES),
            lengths: VecDeque::new(),
        };
        let mut rows = statement.query(params_from_iter(parameters)).map_err(failed)?;
        let mut page = Vec::new();
        while let Some(row) = rows.next().map_err(failed)? {
            for column in 0..answer.width {
                pack(row.get_ref_unwrap(column), &mut page);
            }
            if page.len() >= PAGE_BYTES {
                answer.add(&page)?;
                page.clear();
            }
        }
        answer.add(&page)?;
        answer.pages.rewind()?;
        Ok(answer)
    }

    fn add(&mut self, page: &[u8]) -> Result<()> {
        self.lengths.push_back(page.len());
        Ok(self.pages.write_all(page)?)
    }

    /// It gives none at the end.
    pub fn next_rows(&mut self) -> Result<TextRows> {
        let mut page = vec![0; self.lengths.pop_front().unwrap_or(0)];
        self.pages.read_exact(&mut page)?;
        let values = Vec::from_iter(Value::unpack_all(&page));
        let mut rows = Vec::new();
        for row in values.chunks(self.width.max(1)) {
            rows.push(row.iter().map(|value| value.text().map(Cow::into_owned)).collect());
        }
        Ok(rows)
    }
}

fn pack(cell: ValueRef, page: &mut Vec<u8>) {
    match cell {
        // This spares a text that would be copied once more.
        ValueRef::Integer(integer) => Value::Integer(integer).pack(page),
        _ => text_of(cell).as_deref().map_or(Value::Null, Value::String).pack(page),
    }
}

/// Text that reads back as the same value.
pub fn text_of(cell: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match cell {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Value::Integer(integer).text(),
        ValueRef::Real(real) => Some(real.to_string().into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}

#[test]
fn an_answer_of_many_pages_comes_whole_and_in_order() {
    let connection = Connection::open_in_memory().unwrap();
    let query = "WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
        SELECT i, $1 || printf('%1000d', i), NULL, 0.5 FROM n";
    let mut answer = Answer::of(&connection, query, &["é".to_owned()]).unwrap();
    assert!(answer.pages.is_rolled());
    let mut count = 0;
    while let rows @ [_, ..] = &answer.next_rows().unwrap()[..] {
        for row in rows {
            count += 1;
            let wanted = [Some(count.to_string()), Some(format!("é{count:1000}")), None, Some("0.5".into())];
            assert_eq!(*row, wanted);
        }
    }
    assert_eq!(count, 5000);
}
