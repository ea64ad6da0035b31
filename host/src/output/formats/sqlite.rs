//! Tables in a SQLite file.

use jsonmill_sdk::Field;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::Result;
use crate::job::extension::Compression;
use crate::load::database::sqlite::check_columns;
use crate::load::{self, LoadOptions};
use crate::output::{OutputFormat, Planned, Wanted};

#[derive(Deserialize, JsonSchema)]
pub struct SqliteOptions {
    /// Write timestamps with six fraction digits, so that they sort as text.
    #[serde(default)]
    fixed_timestamps: bool,
    #[serde(flatten)]
    #[expect(
        dead_code,
        reason = "the job reads these keys as it does for every database; here they are only declared"
    )]
    load: LoadOptions,
}

pub struct SqliteOutput;

impl OutputFormat for SqliteOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: SqliteOptions = wanted.place.read(options)?;
        let choice = wanted.choice()?;
        let path = &wanted.options.path;
        let table = wanted.table(wanted.port);
        let refuse = |problem: String| wanted.place.at("table").error(problem);
        if path == "-" || Compression::of_path(path).is_some() {
            return Err(wanted.place.at("path").error("a SQLite database must be a plain file"));
        } else if table.contains('\0') || table.to_lowercase().starts_with("sqlite_") {
            return Err(refuse(format!("a SQLite table can't be named {table:?}")));
        }
        check_columns(choice.schema.fields.iter().map(Field::name)).map_err(refuse)?;
        let mut planned = load::plan(wanted, None, options.fixed_timestamps)?;
        planned.fixes_timestamps = options.fixed_timestamps;
        planned.table = Some(table);
        Ok(planned)
    }

    fn holds_tables(&self) -> bool {
        true
    }

    fn is_database(&self) -> bool {
        true
    }
}
