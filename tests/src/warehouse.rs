//! A database or lake for a test to load, with a folder to run in.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{PoisonError, RwLock};

use crate::delta_reader::copy_table;
use crate::servers::server_setting;
use crate::{Outcome, Sandbox, project};

/// Whoever restarts the server has it alone.
static SERVER: RwLock<()> = RwLock::new(());

pub struct Warehouse {
    pub sandbox: Sandbox,
    /// Of a PostgreSQL database.
    url: Option<String>,
    /// The folder or URL of Delta tables.
    lake: Option<String>,
    _turn: Box<dyn std::any::Any>,
}

/// One that no other test on the same servers has.
fn new_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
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
        Warehouse { sandbox: Sandbox::with(&[]), url: None, lake: None, _turn: Box::new(()) }
    }

    /// Delta tables in the folder `lake`.
    pub fn delta() -> Warehouse {
        let warehouse = Warehouse { lake: Some("lake".to_owned()), ..Warehouse::sqlite() };
        warehouse.sandbox.install("delta");
        warehouse
    }

    /// The same in a new folder of the servers' bucket.
    pub fn delta_in_store() -> Warehouse {
        server_setting("AWS_ENDPOINT_URL");
        let warehouse =
            Warehouse { lake: Some(format!("s3://examples/{}", new_name())), ..Warehouse::delta() };
        warehouse.sandbox.install("s3");
        warehouse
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
        let name = new_name();
        psql(&server_setting("POSTGRES_URL"), &format!("CREATE DATABASE {name}")).succeeds();
        let url = Some(server_setting(url_setting).replace("/postgres?", &format!("/{name}?")));
        Warehouse { sandbox: Sandbox::with_connectors(&["postgres"]), url, lake: None, _turn: turn }
    }

    pub fn restart(&self) {
        let script = project().join("tests/servers");
        Outcome::of(Command::new(script).args(["restart-postgres", &server_setting("JSONMILL_SERVERS")]))
            .succeeds();
    }

    /// What `tabulate -o` takes.
    pub fn destination(&self) -> String {
        self.url.clone().or(self.lake.clone()).unwrap_or("shop.sqlite".to_owned())
    }

    /// All flags of `tabulate` that name it.
    pub fn destination_flags(&self) -> Vec<String> {
        let mut flags = vec!["-o".to_owned(), self.destination()];
        if self.lake.is_some() {
            flags.push("--format=delta".to_owned());
        }
        flags
    }

    /// The keys of an `[[output]]` that name it.
    pub fn output(&self) -> String {
        if let Some(lake) = &self.lake {
            return format!("use = 'delta'\npath = '{lake}/{{port}}'");
        }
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
        if let Some(lake) = &self.lake {
            return self.rows_in_lake(lake, query);
        }
        // Whoever opens the file for writing rolls back what a killed run has left.
        self.sandbox.execute("shop.sqlite", "SELECT 1 FROM sqlite_schema");
        self.sandbox.query("shop.sqlite", query)
    }

    /// Asks a copy of the tables that the query names.
    #[track_caller]
    fn rows_in_lake(&self, lake: &str, query: &str) -> Vec<String> {
        const COPY: &str = "copy.sqlite";
        let lake = if lake.starts_with("s3://") {
            lake.to_owned()
        } else {
            self.sandbox.path(lake).display().to_string()
        };
        self.sandbox.write(COPY, "");
        let copy = rusqlite::Connection::open(self.sandbox.path(COPY)).unwrap();
        copy.execute_batch("PRAGMA synchronous = OFF; BEGIN").unwrap();
        for words in Vec::from_iter(query.split_whitespace()).windows(2) {
            if let ["FROM" | "JOIN", table] = words {
                copy_table(&lake, table, &copy);
            }
        }
        copy.execute_batch("COMMIT").unwrap();
        self.sandbox.query(COPY, query)
    }
}
