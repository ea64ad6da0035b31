//! A database for a test to load, with a folder to run in.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock};

use crate::{Outcome, Sandbox, project};

/// Whoever restarts the server has it alone.
static SERVER: RwLock<()> = RwLock::new(());

pub struct Warehouse {
    pub sandbox: Sandbox,
    /// Of a PostgreSQL database.
    url: Option<String>,
    _turn: Box<dyn std::any::Any>,
}

/// A variable from the `env` file of tests/servers.
pub fn server_setting(name: &str) -> String {
    let hint = "start tests/servers, and `source` its env file";
    std::env::var("JSONMILL_SERVERS").and_then(|_| std::env::var(name)).expect(hint)
}

fn psql(url: &str, sql: &str) -> Outcome {
    Outcome::of(Command::new("psql").args([
        "-XqAt",
        "-v",
        "ON_ERROR_STOP=1",
        "-P",
        "null=NULL",
        "-c",
        sql,
        url,
    ]))
}

impl Warehouse {
    pub fn sqlite() -> Warehouse {
        Warehouse { sandbox: Sandbox::with(&[]), url: None, _turn: Box::new(()) }
    }

    /// A new database, reached over TLS and with SCRAM.
    pub fn postgres() -> Warehouse {
        Warehouse::on_server("POSTGRES_URL", Box::new(SERVER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    /// The same, behind PgBouncer in transaction mode.
    pub fn pgbouncer() -> Warehouse {
        Warehouse::on_server("PGBOUNCER_URL", Box::new(SERVER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    pub fn postgres_to_restart() -> Warehouse {
        Warehouse::on_server("POSTGRES_URL", Box::new(SERVER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn on_server(url_setting: &str, turn: Box<dyn std::any::Any>) -> Warehouse {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        psql(&server_setting("POSTGRES_URL"), &format!("CREATE DATABASE {name}")).succeeds();
        let url = Some(server_setting(url_setting).replace("/postgres?", &format!("/{name}?")));
        Warehouse { sandbox: Sandbox::with_connectors(&["postgres"]), url, _turn: turn }
    }

    pub fn restart(&self) {
        let script = project().join("tests/servers");
        Outcome::of(Command::new(script).args(["restart-postgres", &server_setting("JSONMILL_SERVERS")]))
            .succeeds();
    }

    /// What `tabulate -o` takes.
    pub fn destination(&self) -> String {
        self.url.clone().unwrap_or("shop.sqlite".to_owned())
    }

    /// The keys of an `[[output]]` that name it.
    pub fn output(&self) -> String {
        self.url
            .as_ref()
            .map_or("path = 'shop.sqlite'".to_owned(), |url| format!("use = 'postgres'\nurl = '{url}'"))
    }

    /// Runs a script, and creates the SQLite file if need be.
    #[track_caller]
    pub fn execute(&self, script: &str) {
        match &self.url {
            Some(url) => _ = psql(url, script).succeeds(),
            None => self.sandbox.execute("shop.sqlite", script),
        }
    }

    /// Each row with `|` between its cells.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        if let Some(url) = &self.url {
            return psql(url, query).succeeds().stdout.lines().map(str::to_owned).collect();
        }
        // Whoever opens the file for writing rolls back what a killed run has left.
        self.sandbox.execute("shop.sqlite", "SELECT 1 FROM sqlite_schema");
        self.sandbox.query("shop.sqlite", query)
    }
}
