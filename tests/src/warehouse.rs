//! A database for a test to load, with a folder to run in.

use crate::Sandbox;

pub struct Warehouse {
    pub sandbox: Sandbox,
}

impl Warehouse {
    pub fn sqlite() -> Warehouse {
        Warehouse { sandbox: Sandbox::with(&[]) }
    }

    /// What `tabulate -o` takes.
    pub fn destination(&self) -> String {
        "shop.sqlite".to_owned()
    }

    /// The keys of an `[[output]]` that name it.
    pub fn output(&self) -> String {
        "path = 'shop.sqlite'".to_owned()
    }

    /// Each row with `|` between its cells.
    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<String> {
        // Whoever opens the file for writing rolls back what a killed run has left.
        self.sandbox.execute("shop.sqlite", "SELECT 1 FROM sqlite_schema");
        self.sandbox.query("shop.sqlite", query)
    }
}
