//! Commits a transaction, and finds out what has become of it if the answer is lost.
//!
//! The transaction's id can't tell: after a crash or a failover, the server may give the same id to another
//! client's transaction. So each transaction adds a receipt to `_jsonmill_commits`, a row with a random number,
//! which is there afterwards exactly if it has committed. The receipt is deleted once the outcome is known.

use jsonmill_sdk::{Error, Result};
use postgres::Client;
use postgres::error::{Severity, SqlState};
use postgres::types::Type;

use crate::errors::{describe, failed_whole, may_pass};
use crate::server::{READ_COMMITTED, Server};

/// For the schema in `$1`, or else the current one: the table as SQL, whether it exists, and whether this user may
/// keep a receipt in it or create it.
const FIND_TABLE: &str = "SELECT format('%I._jsonmill_commits', nspname), own.oid IS NOT NULL,
        has_schema_privilege(home.oid, 'USAGE') AND CASE WHEN own.oid IS NULL THEN has_schema_privilege(home.oid, 'CREATE')
        ELSE has_table_privilege(own.oid, 'SELECT') AND has_table_privilege(own.oid, 'INSERT')
            AND has_table_privilege(own.oid, 'DELETE') AND NOT row_security_active(own.oid) END
    FROM pg_namespace AS home LEFT JOIN pg_class AS own ON relnamespace = home.oid AND relname = '_jsonmill_commits'
    WHERE nspname = coalesce($1::name, current_schema())";

const UNKNOWN: &str =
    "the connection was lost during the commit, and it is not known whether the rows were stored";

/// A transaction that has written something, and lacks only its `COMMIT`.
pub struct PendingCommit {
    id: i64,
    /// A user may have the right to load a table, and none to keep receipts.
    receipt: Option<Receipt>,
}

struct Receipt {
    /// As SQL.
    table: String,
    /// In hex.
    number: String,
}

/// The table for receipts, which it creates if need be. `None` if this user can't have one.
fn receipts_table(client: &mut Client, schema: Option<&str>) -> Result<Option<String>, postgres::Error> {
    // A second look finds the table that another run has just created.
    for _ in 0..2 {
        let Some(found) = client.query_typed_opt(FIND_TABLE, &[(&schema, Type::TEXT)])? else {
            return Ok(None);
        };
        let table: String = found.try_get(0)?;
        let exists: bool = found.try_get(1)?;
        let is_allowed: bool = found.try_get(2)?;
        if !is_allowed {
            return Ok(None);
        } else if exists {
            return Ok(Some(table));
        }
        let columns = "receipt text PRIMARY KEY, written timestamptz NOT NULL";
        match client.batch_execute(&format!("SAVEPOINT receipts; CREATE TABLE {table} ({columns})")) {
            Ok(()) => return Ok(Some(table)),
            Err(error) if may_pass(&error) => return Err(error),
            Err(_) => client.batch_execute("ROLLBACK TO SAVEPOINT receipts")?,
        }
    }
    Ok(None)
}

/// A number that no other transaction has.
pub fn receipt_number() -> Result<String> {
    let mut bytes = [0; 16];
    openssl::rand::rand_bytes(&mut bytes).map_err(Error::fail)?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

impl PendingCommit {
    /// Adds the receipt. `None` if the transaction has written nothing, so that its outcome doesn't matter.
    pub fn prepare(
        client: &mut Client,
        schema: Option<&str>,
        number: String,
    ) -> Result<Option<PendingCommit>, postgres::Error> {
        let Some(id) = client.query_typed_one("SELECT txid_current_if_assigned()", &[])?.try_get(0)? else {
            return Ok(None);
        };
        let Some(table) = receipts_table(client, schema)? else {
            return Ok(Some(PendingCommit { id, receipt: None }));
        };
        client.batch_execute(&format!("INSERT INTO {table} VALUES ('{number}', clock_timestamp())"))?;
        Ok(Some(PendingCommit { id, receipt: Some(Receipt { table, number }) }))
    }

    /// After a transient error, only [`outcome`](Self::outcome) can tell whether it has committed.
    pub fn commit(&self, client: &mut Client) -> Result<()> {
        let Err(error) = client.batch_execute("COMMIT") else {
            self.discard_receipt(client);
            return Ok(());
        };
        // Only a plain error, such as that of a deferred constraint, shows that the server has rolled back.
        let severity = error.as_db_error().and_then(|said| said.parsed_severity());
        if severity == Some(Severity::Error) {
            return Err(failed_whole(error));
        }
        Err(Error::transient(format!("{UNKNOWN}: {}", describe(&error))))
    }

    /// Asks on a new connection whether it has committed.
    pub fn outcome(&self, server: &Server) -> Result<bool> {
        self.ask(server).map_err(|error| error.context(UNKNOWN))
    }

    fn ask(&self, server: &Server) -> Result<bool> {
        let mut client = server.begin(READ_COMMITTED)?;
        let standby = client.query_typed_one("SELECT pg_is_in_recovery()", &[]).map_err(failed_whole)?;
        if standby.get(0) {
            return Err(Error::transient("only a standby answers, which may lag behind"));
        }
        let status = match client.query_typed_one("SELECT txid_status($1)", &[(&self.id, Type::INT8)]) {
            Ok(row) => row.get::<_, Option<String>>(0),
            // The server has gone back to before it gave out the id.
            Err(error) if error.code() == Some(&SqlState::INVALID_PARAMETER_VALUE) => return Ok(false),
            Err(error) => return Err(failed_whole(error)),
        };
        match status.as_deref() {
            // Either it is ours, or ours was lost and its id given out again.
            Some("aborted") => return Ok(false),
            Some("in progress") => return Err(Error::transient("the server is still at work on it")),
            _ => {}
        }

        let Some(Receipt { table, number }) = &self.receipt else {
            return Err(Error::fail(
                "look at the tables before you run it again; to have that found out for you, let this user create \
                 `_jsonmill_commits`, or select, insert and delete in it",
            ));
        };
        match client.query_typed_opt(&format!("SELECT FROM {table} WHERE receipt = '{number}'"), &[]) {
            Ok(Some(_)) => {
                if client.batch_execute("ROLLBACK").is_ok() {
                    self.discard_receipt(&mut client);
                }
                Ok(true)
            }
            Ok(None) => Ok(false),
            // The lost transaction would have created it.
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => Ok(false),
            Err(error) => Err(failed_whole(error)),
        }
    }

    /// It also takes those that killed runs have left. The rows are stored by now, so nothing here may fail the job.
    fn discard_receipt(&self, client: &mut Client) {
        if let Some(Receipt { table, number }) = &self.receipt {
            let _ = client.batch_execute(&format!(
                "BEGIN; SET LOCAL synchronous_commit = off; SET LOCAL lock_timeout = '1s';
                 DELETE FROM {table} WHERE receipt = '{number}' OR written < now() - interval '7 days'; END"
            ));
        }
    }
}
