//! The output: what the host needs to load and merge tables.

use std::sync::Arc;

use jsonmill_sdk::connector::{
    Abilities, Database, Dialect, Retyping, TableColumn, TableFacts, TableRows, Transaction,
};
use jsonmill_sdk::{Error, Result};
use postgres::Client;

use crate::commit::{PendingCommit, receipt_number};
use crate::company::OpenTransaction;
use crate::errors::{failed_whole, may_pass};
use crate::lock::StateLock;
use crate::server::{READ_COMMITTED, Server};
use crate::{catalog, copy, cursor};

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
    ("timestamp", "timestamp with time zone"),
    ("json", "jsonb"),
];

/// PostgreSQL cuts a longer name in silence.
const NAME_BYTES: usize = 63;
/// The host's queries give narrow rows, so these are a few hundred kilobytes.
const FETCH_ROWS: usize = 10_000;

impl Database for Postgres {
    type Options = Options;
    type Transaction = PostgresTransaction;

    fn plan(options: Options) -> Result<Self> {
        Ok(Postgres { server: Server::parse(options.url.as_deref())?, schema: options.schema })
    }

    fn dialect(&self) -> Dialect {
        Dialect {
            name: self.server.name(),
            schema: self.schema.clone(),
            types: TYPES.iter().map(|(ours, theirs)| (ours.to_string(), theirs.to_string())).collect(),
            name_bytes: Some(NAME_BYTES),
            refuses_nul: true,
        }
    }

    fn abilities(&self) -> Abilities {
        catalog::abilities()
    }

    fn login(&self) -> String {
        self.server.login()
    }

    fn begin(&self) -> Result<PostgresTransaction> {
        let mut client = self.server.begin(READ_COMMITTED)?;
        Ok(PostgresTransaction {
            registration: Some(OpenTransaction::join(&mut client, &self.server)?),
            server: self.server.clone(),
            schema: self.schema.clone(),
            client: Some(client),
            in_doubt: None,
            lock: None,
        })
    }
}

pub struct PostgresTransaction {
    server: Server,
    schema: Option<String>,
    /// Until the commit, or until the lock takes it over.
    client: Option<Client>,
    /// Has it be watched, lest it wait for another transaction of this commit.
    registration: Option<Arc<OpenTransaction>>,
    /// The transaction, if its COMMIT has got no answer.
    in_doubt: Option<PendingCommit>,
    lock: Option<StateLock>,
}

fn ended() -> Error {
    Error::fail("the transaction has ended")
}

impl PostgresTransaction {
    fn client(&mut self) -> Result<&mut Client> {
        self.client.as_mut().ok_or_else(ended)
    }
}

impl Transaction for PostgresTransaction {
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64> {
        cursor::execute(self.client()?, sql, parameters)
    }

    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()> {
        cursor::open(self.client()?, sql, parameters)
    }

    fn next_rows(&mut self) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::new();
        for row in cursor::fetch(self.client()?, FETCH_ROWS)? {
            rows.push((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect());
        }
        Ok(rows)
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let columns = catalog::columns(self.client()?, table)?;
        Ok(if columns.is_empty() { None } else { Some(columns) })
    }

    fn create_schema(&mut self, name: &str) -> Result<()> {
        catalog::create_schema(self.client()?, name)
    }

    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
        copy::insert(self.client()?, table, columns, rows)
    }

    /// The lock takes the connection over, and keeps it for the whole run.
    fn try_lock(&mut self, name: &str) -> Result<bool> {
        let client = self.client.take().ok_or_else(ended)?;
        self.registration = None;
        self.lock = StateLock::take(client, self.server.clone(), name.to_owned())?;
        Ok(self.lock.is_some())
    }

    fn take_turn(&mut self, name: &str) -> Result<()> {
        catalog::take_turn(self.client()?, name)
    }

    fn try_turn(&mut self, name: &str) -> Result<bool> {
        catalog::try_turn(self.client()?, name)
    }

    fn may_fill(&mut self, table: &str) -> Result<bool> {
        catalog::may_fill(self.client()?, table)
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        catalog::inspect(self.client()?, table)
    }

    fn retype(&mut self, table: &str, retyping: &Retyping) -> Result<()> {
        catalog::retype(self.client()?, table, retyping)
    }

    fn check_deferred(&mut self) -> Result<()> {
        catalog::check_deferred(self.client()?)
    }

    fn commit(&mut self) -> Result<bool> {
        if let Some(pending) = &self.in_doubt {
            return pending.outcome(&self.server);
        }
        let mut client = self.client.take().ok_or_else(ended)?;
        match PendingCommit::prepare(&mut client, self.schema.as_deref(), receipt_number()?) {
            Ok(Some(pending)) => self.in_doubt.insert(pending).commit(&mut client).map(|()| true),
            // It has written nothing, so doing it again is harmless whatever has become of it.
            Ok(None) => Ok(client.batch_execute("COMMIT").is_ok()),
            // No COMMIT has been sent, so it is surely rolled back.
            Err(error) if may_pass(&error) => Ok(false),
            Err(error) => Err(failed_whole(error)),
        }
    }
}
