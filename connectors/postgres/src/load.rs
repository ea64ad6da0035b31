//! The output: what the host needs to load and merge tables.

use std::io::Write;

use jsonmill_sdk::connector::{Database, Dialect, TableColumn, TableRows, Transaction};
use jsonmill_sdk::{Error, Result};
use postgres::Client;

use crate::cell::Holds;
use crate::cursor;
use crate::server::{Server, failed};

/// Loads and merges tables in PostgreSQL, each record exactly once.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// A connection string of libpq. The `PG*` variables fill in what it leaves out.
    url: Option<String>,
    /// The schema of the tables, which is made if it is missing. Default: by the search path.
    schema: Option<String>,
}

pub struct Postgres {
    server: Server,
    schema: Option<String>,
}

const TYPES: [(&str, &str); 8] = [
    ("string", "text"),
    ("integer", "bigint"),
    ("number", "double precision"),
    ("bignumber", "numeric"),
    ("boolean", "boolean"),
    ("date", "date"),
    ("timestamp", "timestamptz"),
    ("json", "jsonb"),
];

/// A domain counts as the type that it is made from.
const COLUMNS: &str = "SELECT attname::text, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod)
    ELSE format_type(atttypid, atttypmod) END FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum";

impl Database for Postgres {
    type Options = Options;
    type Transaction = Session;

    fn plan(options: Options) -> Result<Self> {
        Ok(Postgres { server: Server::parse(options.url.as_deref())?, schema: options.schema })
    }

    fn dialect(&self) -> Dialect {
        Dialect {
            name: self.server.name(),
            schema: self.schema.clone(),
            types: TYPES.iter().map(|(ours, theirs)| (ours.to_string(), theirs.to_string())).collect(),
            name_bytes: Some(63),
            refuses_nul: true,
        }
    }

    fn begin(&self) -> Result<Session> {
        let mut client = self.server.connect()?;
        client.batch_execute("BEGIN").map_err(failed)?;
        Ok(Session { server: self.server.clone(), client, in_doubt: None })
    }
}

pub struct Session {
    server: Server,
    client: Client,
    /// The transaction's id, once COMMIT has been sent.
    in_doubt: Option<String>,
}

impl Session {
    fn outcome(&self, id: &str) -> Result<bool> {
        let status = self.server.connect()?.query_one("SELECT txid_status($1::text::bigint)", &[&id]);
        // A crash can take the server back to before it gave out the id.
        if status
            .as_ref()
            .is_err_and(|error| error.code() == Some(&postgres::error::SqlState::INVALID_PARAMETER_VALUE))
        {
            return Ok(false);
        }
        match status.and_then(|row| row.try_get::<_, Option<String>>(0)).map_err(failed)?.as_deref() {
            Some("aborted") => Ok(false),
            Some("committed") => Ok(true),
            _ => Err(Error::transient("the connection was lost during the commit, whose outcome is unknown")),
        }
    }
}

impl Transaction for Session {
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64> {
        cursor::execute(&mut self.client, sql, parameters)
    }

    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()> {
        cursor::open(&mut self.client, sql, parameters)
    }

    fn next_rows(&mut self) -> Result<Vec<Vec<Option<String>>>> {
        let rows = cursor::fetch(&mut self.client, 10_000)?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()).collect())
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let rows = self.client.query(COLUMNS, &[&table]).map_err(failed)?;
        let columns = rows.iter().map(|row| TableColumn { name: row.get(0), declared: row.get(1) });
        Ok((!rows.is_empty()).then(|| columns.collect()))
    }

    /// `IF NOT EXISTS` would need the right to create one even if it exists.
    fn create_schema(&mut self, name: &str) -> Result<()> {
        if self
            .client
            .query("SELECT FROM pg_namespace WHERE nspname = $1", &[&name])
            .map_err(failed)?
            .is_empty()
        {
            self.client
                .batch_execute(&format!("CREATE SCHEMA \"{}\"", name.replace('"', "\"\"")))
                .map_err(failed)?;
        }
        Ok(())
    }

    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
        /// Small enough for the server to work on one piece while the next is made.
        const PIECE_BYTES: usize = 64 << 10;
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
        let holds = Vec::from_iter(columns.iter().map(|column| Holds::of(&column.declared)));
        let mut copy = self.client.copy_in(&format!("COPY {table} ({names}) FROM STDIN")).map_err(failed)?;
        let (mut piece, mut text) = (Vec::new(), String::new());
        for row in rows.iter() {
            for ((value, holds), column) in row.zip(&holds).zip(columns) {
                if !holds.write(value, &mut piece, &mut text) {
                    let (TableColumn { name, declared }, value) =
                        (column, Error::excerpt(&value.text().unwrap_or_default()));
                    return Err(Error::fail(format!(
                        "the column {name} is {declared}, which can't hold {value} exactly"
                    )));
                }
                piece.push(b'\t');
            }
            piece.pop();
            piece.push(b'\n');

            if piece.len() >= PIECE_BYTES {
                copy.write_all(&piece).map_err(Error::transient)?;
                piece.clear();
            }
        }
        copy.write_all(&piece).map_err(Error::transient)?;
        copy.finish().map(drop).map_err(failed)
    }

    /// It waits a moment, since the server may not have noticed yet that the last run was killed.
    fn try_lock(&mut self, name: &str) -> Result<bool> {
        self.client.batch_execute("COMMIT; SET lock_timeout = '1s'").map_err(failed)?;
        match self.client.execute("SELECT pg_advisory_lock(hashtextextended('jsonmill ' || $1, 0))", &[&name])
        {
            Err(error) if error.code() == Some(&postgres::error::SqlState::LOCK_NOT_AVAILABLE) => Ok(false),
            taken => taken.map(|_| true).map_err(failed),
        }
    }

    fn commit(&mut self) -> Result<bool> {
        if let Some(id) = &self.in_doubt {
            return self.outcome(id);
        }
        match self.client.query_one("SELECT txid_current()::text", &[]) {
            Ok(row) => self.in_doubt = Some(row.get(0)),
            Err(_) => return Ok(false),
        }
        self.client.batch_execute("COMMIT").map(|()| true).map_err(failed)
    }
}
