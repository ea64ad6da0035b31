//! A SQLite file as a database, which is what `format = "sqlite"` writes and where a job keeps its state.

mod answer;
mod catalog;
mod cell;
mod faults;
mod insert;
mod retype;
mod schema_text;
mod transaction;

use std::collections::{BTreeMap, HashMap};

use jsonmill_sdk::connector::{Abilities, Database, DatabaseFile, Dialect, FileAccess};
use jsonmill_sdk::{Error, Result, Type, register};
use transaction::SqliteTransaction;

register!(database "sqlite", Sqlite);

/// SQLite's own limit, as it is built nearly everywhere.
const MOST_COLUMNS: usize = 2000;

const TYPES: [(Type, &str); 8] = [
    (Type::String, "TEXT"),
    (Type::Integer, "INTEGER"),
    (Type::Number, "REAL"),
    // Any type would have SQLite round some numbers, or turn the others into text.
    (Type::BigNumber, ""),
    (Type::Boolean, "BOOLEAN"),
    (Type::Date, "TEXT"),
    (Type::Timestamp, "TEXT"),
    (Type::Json, "TEXT"),
];

/// Loads and merges tables in a SQLite file, each record exactly once.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {
    /// The file, which is made if it is missing. An output with such a `path` needs no `use`.
    path: String,
}

struct Sqlite {
    path: String,
}

fn by_type_name(types: &[(Type, &str)]) -> BTreeMap<String, String> {
    types.iter().map(|&(ours, theirs)| (ours.name().to_owned(), theirs.to_owned())).collect()
}

impl Database for Sqlite {
    type Options = Options;
    type Transaction = SqliteTransaction;

    fn plan(options: Options) -> Result<Self> {
        Ok(Sqlite { path: options.path })
    }

    fn dialect(&self) -> Dialect {
        Dialect { name: self.path.clone(), types: by_type_name(&TYPES), ..Dialect::default() }
    }

    fn abilities(&self) -> Abilities {
        let mut abilities = Abilities::default();
        abilities.keeps_ledger = true;
        abilities.rejects_rows = true;
        abilities.most_columns = Some(MOST_COLUMNS);
        abilities.checks_names = true;
        abilities.ignores_case = true;
        // With a type, SQLite would turn the text `007` into 7 in a column whose values vary.
        abilities.has_untyped_columns = true;
        // A lone INTEGER key would be the rowid, for which SQLite makes up a number in place of null.
        abilities.key_types = by_type_name(&[(Type::Integer, "INT")]);
        abilities.declares_foreign_keys = true;
        // The key then needs no index beside the table.
        abilities.own_table_options = "WITHOUT ROWID".to_owned();
        abilities.lacks_truncate = true;
        abilities.skips_analyze = true;
        abilities
    }

    fn check_names(&self, table: &str, columns: &[String]) -> Result<()> {
        if table.contains('\0') || table.to_lowercase().starts_with("sqlite_") {
            return Err(Error::fail(format!("a SQLite table can't be named {table:?}")));
        }
        let mut seen = HashMap::new();
        for name in columns {
            if let Some(other) = seen.insert(name.to_ascii_lowercase(), name) {
                return Err(Error::fail(format!(
                    "SQLite can't tell the columns `{other}` and `{name}` apart"
                )));
            }
            if name.contains('\0') {
                return Err(Error::fail(format!("a SQLite column can't be named {name:?}")));
            }
            if seen.len() > MOST_COLUMNS {
                return Err(Error::fail(format!("a SQLite table holds at most {MOST_COLUMNS} columns")));
            }
        }
        Ok(())
    }

    fn begin(&self) -> Result<SqliteTransaction> {
        Err(Error::fail("a SQLite database must be a plain file"))
    }

    fn file(&self) -> Option<DatabaseFile> {
        let mut file = DatabaseFile::default();
        file.path.clone_from(&self.path);
        file.journal_suffixes = ["-wal", "-shm", "-journal"].map(str::to_owned).to_vec();
        Some(file)
    }

    fn begin_in_file(&self, file: &FileAccess) -> Result<SqliteTransaction> {
        SqliteTransaction::begin(file)
    }
}
