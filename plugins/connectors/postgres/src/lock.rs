//! The lock that keeps a second run off a state.
//!
//! It belongs to a transaction that stays open for the whole run, since a pooler keeps a client and its server
//! together only that long. The transaction has no id and keeps no snapshot, so it doesn't hold up vacuuming.
//!
//! A restart of the server loses the lock, and a thread then takes it again. Should another run get it in between,
//! no row is doubled: the host moves the state only from the value that it has read, so one of the two fails.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use jsonmill_sdk::Result;
use postgres::Client;
use postgres::error::SqlState;
use postgres::types::Type;

use crate::errors::failed_whole;
use crate::server::{READ_COMMITTED, Server};

/// How often the thread shows a pooler that the transaction is alive, and learns whether it is.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// How long the end of a run waits for the server to give up the lock.
const RELEASE_PATIENCE: Duration = Duration::from_secs(2);

/// It waits a moment, since the server may not have noticed yet that the last run was killed.
/// Only PostgreSQL 17 and later have `transaction_timeout`.
const LIMITS: &str = "SET LOCAL lock_timeout = '1s'; SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout', 'statement_timeout')";

/// Dropping it gives up the lock.
pub struct StateLock {
    /// Takes the channel on which the thread says that it has let go.
    stop: Sender<Sender<()>>,
}

/// `false` if another has the lock.
fn acquire(client: &mut Client, name: &str) -> Result<bool> {
    client.batch_execute(LIMITS).map_err(failed_whole)?;
    // Release 1.1 locks the same number, so that runs of the two keep each other out.
    let sql = "SELECT pg_advisory_xact_lock(hashtextextended('jsonmill ' || $1, 0))";
    match client.execute_typed(sql, &[(&name, Type::TEXT)]) {
        Ok(_) => Ok(true),
        Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => Ok(false),
        Err(error) => Err(failed_whole(error)),
    }
}

fn acquire_again(server: &Server, name: &str) -> Option<Client> {
    let mut client = server.begin(READ_COMMITTED).ok()?;
    if acquire(&mut client, name).ok()? { Some(client) } else { None }
}

impl StateLock {
    /// Takes it in the client's transaction. `None` if another has it.
    pub fn take(mut client: Client, server: Server, name: String) -> Result<Option<StateLock>> {
        if !acquire(&mut client, &name)? {
            return Ok(None);
        }
        let (stop, stopped) = mpsc::channel::<Sender<()>>();
        std::thread::Builder::new().spawn(move || {
            let mut holder = Some(client);
            let released = loop {
                // A simple query also ends the statement that took the lock, and with it its snapshot.
                let is_held = holder.as_mut().is_some_and(|client| client.batch_execute("SELECT").is_ok());
                if !is_held {
                    holder = acquire_again(&server, &name);
                }
                match stopped.recv_timeout(HEARTBEAT) {
                    Ok(released) => break released,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            };
            if let Some(mut client) = holder {
                // Closing would do, but the next run could come before the server has noticed.
                let _ = client.batch_execute("ROLLBACK");
            }
            let _ = released.send(());
        })?;
        Ok(Some(StateLock { stop }))
    }
}

impl Drop for StateLock {
    fn drop(&mut self) {
        let (released, wait) = mpsc::channel();
        if self.stop.send(released).is_ok() {
            let _ = wait.recv_timeout(RELEASE_PATIENCE);
        }
    }
}
