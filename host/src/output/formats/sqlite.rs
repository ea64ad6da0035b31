//! Tables in a SQLite file.

use jsonmill_sdk::Field;

use super::Format;
use crate::Result;
use crate::job::file::extension;
use crate::load;
use crate::load::database::sqlite::check_columns;
use crate::output::plan::{Planned, Wanted};

pub const SQLITE: Format = Format {
    name: "sqlite",
    extensions: &["sqlite", "sqlite3", "db"],
    options: &[
        "table",
        "if_exists",
        "key",
        "version",
        "delete_where",
        "new_columns",
        "absent",
        "max_deleted",
        "partial",
        "unchanged",
        "fixed_timestamps",
    ],
    plan,
};

fn plan(wanted: &Wanted) -> Result<Planned> {
    let choice = wanted.choice()?;
    let path = &wanted.options.path;
    let table = wanted.table(wanted.port);
    let refuse = |problem: String| wanted.place.at("table").error(problem);
    if path == "-" || extension(path).1.is_some() {
        return Err(wanted.place.at("path").error("a SQLite database must be a plain file"));
    } else if table.contains('\0') || table.to_lowercase().starts_with("sqlite_") {
        return Err(refuse(format!("a SQLite table can't be named {table:?}")));
    }
    check_columns(choice.schema.fields.iter().map(Field::name)).map_err(refuse)?;
    load::plan(wanted, None)
}
