//! The format `sqlite`: a path in place of `use = "sqlite"`, with all that a path can have, such as `{column}`.

use jsonmill_sdk::Field;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::Result;
use crate::job::extension::Compression;
use crate::job::formats::Format;
use crate::job::load_options::LoadOptions;
use crate::load::database::DatabaseClient;
use crate::load::{self, TableDatabase};
use crate::output::{OutputFormat, OutputFormats, Planned, Wanted};
use crate::store::Address;

#[derive(Deserialize, JsonSchema)]
struct SqliteOptions {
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

pub fn add_sqlite_to(outputs: &mut OutputFormats) {
    outputs.add(Format::new::<SqliteOptions>("sqlite", &["sqlite", "sqlite3", "db"], Box::new(SqliteOutput)));
}

struct SqliteOutput;

impl OutputFormat for SqliteOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: SqliteOptions = wanted.place.read(options)?;
        let choice = wanted.choice()?;
        let path = &wanted.options.path;
        let table = wanted.table(wanted.port);
        if path == "-" || Compression::of_path(path).is_some() {
            return Err(wanted.place.at("path").error("a SQLite database must be a plain file"));
        }
        let sqlite = wanted.sqlite.clone()?;
        // The path may stand for several files, which all take the same names.
        let any_file = DatabaseClient::of_file(&sqlite, &Address::of_copy(path.clone(), path.into()))?;
        let columns = Vec::from_iter(choice.schema.fields.iter().map(Field::name));
        any_file.check_names(&table, &columns).map_err(|error| wanted.place.at("table").error(error))?;

        let database = TableDatabase::AtPath(Box::new(sqlite));
        let mut planned = load::plan(wanted, database, options.fixed_timestamps)?;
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
