//! The formats whose files hold several tables.

mod sqlite;

use super::OutputFormats;
use crate::job::formats::Format;

pub fn add_to(outputs: &mut OutputFormats) {
    outputs.add(Format::new::<sqlite::SqliteOptions>(
        "sqlite",
        &["sqlite", "sqlite3", "db"],
        Box::new(sqlite::SqliteOutput),
    ));
}
