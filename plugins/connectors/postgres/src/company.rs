//! Keeps the transactions of one commit from waiting for each other.
//!
//! Outputs with different logins have a transaction each, and one thread works on them in turn. If one needs a lock
//! that another holds, the server sees no deadlock, since the holder is merely idle. So while a thread has several
//! transactions on one database, a watcher asks who blocks whom, and cancels a statement that could never go on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread::ThreadId;
use std::time::Duration;

use jsonmill_sdk::Result;
use jsonmill_sdk::lock;
use postgres::Client;
use postgres::types::Type;

use crate::cancelled;
use crate::errors::failed_whole;
use crate::server::{READ_COMMITTED, Server};

/// As long as the server itself waits before it looks for a deadlock.
const PAUSE: Duration = Duration::from_secs(1);

/// The open transactions of this process.
static OPEN_TRANSACTIONS: Mutex<Vec<Weak<OpenTransaction>>> = Mutex::new(Vec::new());

/// An open transaction, for as long as it is kept.
pub struct OpenTransaction {
    thread: ThreadId,
    server: Server,
    /// The server's process. Behind a pooler too, it stays the same within a transaction.
    process: i32,
    is_cancelled: Arc<AtomicBool>,
}

fn open_transactions() -> MutexGuard<'static, Vec<Weak<OpenTransaction>>> {
    lock(&OPEN_TRANSACTIONS)
}

impl OpenTransaction {
    /// Registers the client's transaction.
    pub fn join(client: &mut Client, server: &Server) -> Result<Arc<OpenTransaction>> {
        let process = client.query_typed_one("SELECT pg_backend_pid()", &[]).map_err(failed_whole)?.get(0);
        let transaction = Arc::new(OpenTransaction {
            thread: std::thread::current().id(),
            server: server.clone(),
            process,
            is_cancelled: cancelled::new_flag(),
        });
        open_transactions().retain(|earlier| earlier.strong_count() > 0);
        open_transactions().push(Arc::downgrade(&transaction));
        if transaction.company().len() > 1 {
            let newcomer = Arc::downgrade(&transaction);
            std::thread::Builder::new().spawn(move || watch(&newcomer))?;
        }
        Ok(transaction)
    }

    /// This one, and its thread's other transactions on the same database.
    fn company(&self) -> Vec<Arc<OpenTransaction>> {
        let mut company = Vec::from_iter(open_transactions().iter().filter_map(Weak::upgrade));
        company.retain(|other| other.thread == self.thread && other.server.name() == self.server.name());
        company
    }

    /// It logs in as this transaction does, since users may cancel only their own statements.
    fn cancel_if_blocked_by(&self, processes: &[i32]) -> Result<()> {
        let mut client = self.server.begin(READ_COMMITTED)?;
        let query = "SELECT pg_blocking_pids($1) && $2";
        let blocked =
            client.query_typed_one(query, &[(&self.process, Type::INT4), (&processes, Type::INT4_ARRAY)]);
        if blocked.map_err(failed_whole)?.get(0) {
            self.is_cancelled.store(true, Ordering::SeqCst);
            client
                .execute_typed("SELECT pg_cancel_backend($1)", &[(&self.process, Type::INT4)])
                .map_err(failed_whole)?;
        }
        client.batch_execute("ROLLBACK").map_err(failed_whole)
    }
}

/// Ends with the newcomer's transaction.
fn watch(newcomer: &Weak<OpenTransaction>) {
    loop {
        std::thread::sleep(PAUSE);
        let Some(company) = newcomer.upgrade().map(|newcomer| newcomer.company()) else { return };
        let processes = Vec::from_iter(company.iter().map(|transaction| transaction.process));
        for transaction in &company {
            // If the watcher can't connect, `lock_timeout` still ends the wait.
            let _ = transaction.cancel_if_blocked_by(&processes);
        }
    }
}
