//! The output: what the host needs to load and merge tables.

use std::sync::Arc;

use jsonmill_sdk::connector::{
    Abilities, Database, Dialect, Retyping, TableColumn, TableFacts, TableRows, Transaction,
};
use jsonmill_sdk::{Error, Result};
use postgres::Client;
use postgres::types::Type;

use crate::commit::{Pending, receipt_number};
use crate::company::Member;
use crate::errors::{failed, failed_whole, may_pass};
use crate::lock::Lock;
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

/// A domain counts as the type that it is made from, also within another domain or an array.
const COLUMNS: &str = "WITH RECURSIVE layer (place, name, type, modifier, brackets, depth) AS (
        SELECT attnum, attname::text, atttypid, atttypmod, '', 0 FROM pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    UNION ALL
        SELECT place, name, domain.typbasetype, domain.typtypmod,
            brackets || CASE WHEN domain.oid = type THEN '' ELSE '[]' END, depth + 1
        FROM layer JOIN pg_type AS own ON own.oid = type
        JOIN pg_type AS domain ON domain.oid = CASE own.typtype WHEN 'd' THEN own.oid ELSE own.typelem END
        WHERE domain.typtype = 'd')
    SELECT DISTINCT ON (place) name, format_type(type, modifier) || brackets FROM layer ORDER BY place, depth DESC";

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

    fn abilities(&self) -> Abilities {
        catalog::abilities()
    }

    fn login(&self) -> String {
        self.server.login()
    }

    fn begin(&self) -> Result<Session> {
        let mut client = self.server.begin(READ_COMMITTED)?;
        Ok(Session {
            member: Some(Member::join(&mut client, &self.server)?),
            server: self.server.clone(),
            schema: self.schema.clone(),
            client: Some(client),
            in_doubt: None,
            lock: None,
        })
    }
}

pub struct Session {
    server: Server,
    schema: Option<String>,
    /// Until the commit, or until the lock takes it over.
    client: Option<Client>,
    member: Option<Arc<Member>>,
    /// The transaction, if its COMMIT has got no answer.
    in_doubt: Option<Pending>,
    lock: Option<Lock>,
}

fn ended() -> Error {
    Error::fail("the transaction has ended")
}

impl Session {
    fn client(&mut self) -> Result<&mut Client> {
        self.client.as_mut().ok_or_else(ended)
    }
}

impl Transaction for Session {
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64> {
        cursor::execute(self.client()?, sql, parameters)
    }

    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()> {
        cursor::open(self.client()?, sql, parameters)
    }

    fn next_rows(&mut self) -> Result<Vec<Vec<Option<String>>>> {
        let rows = cursor::fetch(self.client()?, 10_000)?;
        Ok(rows.iter().map(|row| (0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()).collect())
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let rows = self.client()?.query_typed(COLUMNS, &[(&table, Type::TEXT)]).map_err(failed)?;
        let columns = rows.iter().map(|row| TableColumn { name: row.get(0), declared: row.get(1) });
        Ok((!rows.is_empty()).then(|| columns.collect()))
    }

    /// `IF NOT EXISTS` would need the right to create one even if it exists.
    fn create_schema(&mut self, name: &str) -> Result<()> {
        let client = self.client()?;
        let found =
            client.query_typed_opt("SELECT FROM pg_namespace WHERE nspname = $1", &[(&name, Type::TEXT)]);
        if found.map_err(failed)?.is_none() {
            client
                .batch_execute(&format!("CREATE SCHEMA \"{}\"", name.replace('"', "\"\"")))
                .map_err(failed)?;
        }
        Ok(())
    }

    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
        copy::insert(self.client()?, table, columns, rows)
    }

    fn try_lock(&mut self, name: &str) -> Result<bool> {
        let client = self.client.take().ok_or_else(ended)?;
        self.member = None;
        self.lock = Lock::take(client, self.server.clone(), name.to_owned())?;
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
        match Pending::prepare(&mut client, self.schema.as_deref(), receipt_number()?) {
            Ok(Some(pending)) => self.in_doubt.insert(pending).commit(&mut client).map(|()| true),
            Ok(None) => Ok(client.batch_execute("COMMIT").is_ok()),
            Err(error) if may_pass(&error) => Ok(false),
            Err(error) => Err(failed_whole(error)),
        }
    }
}
