//! What one run of `tabulate` tells the load of its tables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::Conversion;

use crate::Error;

/// The definitions for the database to keep, and how the tables must change to fit them.
///
/// Tables have the names of the definitions here, which the output's option `table` may turn into others.
#[derive(Clone, Default)]
pub struct Revision {
    /// The name under which the database keeps them.
    pub name: String,
    /// The text that it had when the run was planned, if the new one builds on that.
    pub old: Option<String>,
    pub new: String,
    /// The tables that a person has named. The others have their names from the data.
    pub given_names: Vec<String>,
    /// The tables that inference has named after the data, and found to be free then.
    pub fresh: Vec<String>,
    /// Those that it has found to exist, unlisted, and has taken for the data set's own.
    pub adopted: Vec<String>,
    /// A person has written the definitions, so that a column takes the type that they say.
    pub retypes: bool,
    /// By table.
    pub corrections: BTreeMap<String, Correction>,
    is_outdated: Arc<AtomicBool>,
}

/// How a person's definition of one table differs from the stored one.
#[derive(Clone, Default)]
pub struct Correction {
    /// The table's name until now, if it gets a new one.
    pub old_name: Option<String>,
    /// Old and new names of columns.
    pub renamed: Vec<(String, String)>,
    /// By column: how stored text is read, if it should become a date or a timestamp.
    pub conversions: BTreeMap<String, Conversion>,
}

impl Revision {
    pub fn new(name: String, old: Option<String>) -> Revision {
        Revision { name, old, ..Revision::default() }
    }

    /// Notes that another run has changed what this one was planned on, and gives the error that ends it.
    pub fn outdate(&self) -> Error {
        self.is_outdated.store(true, Ordering::Relaxed);
        Error::run("other runs keep changing the same tables; run this one again")
    }

    /// Whether the run should be planned and made again. All clones share the answer.
    pub fn is_outdated(&self) -> bool {
        self.is_outdated.load(Ordering::Relaxed)
    }
}
