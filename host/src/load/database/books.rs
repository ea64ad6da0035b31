//! All that the host keeps in a lake beside the tables, as one JSON text that the plugin stores with each commit.
//!
//! This is a stored format: add with defaults, and never rename or remove.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Error, Result};

const VERSION: u64 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    version: u64,
    /// The ledger's entries, by the names under which the plugin has the tables.
    pub tables: BTreeMap<String, BookedTable>,
    /// The .hen texts, by name.
    pub definitions: BTreeMap<String, String>,
    /// By name.
    pub states: BTreeMap<String, BookedState>,
}

/// What a row of the ledger has in a SQL database.
#[derive(Serialize, Deserialize)]
pub struct BookedTable {
    pub data_set: String,
    pub filling: String,
    pub details: Json,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BookedState {
    pub head: Option<String>,
    /// By input, and then by part.
    pub positions: BTreeMap<String, BTreeMap<String, String>>,
}

impl Books {
    pub fn parse(text: &str) -> Result<Books> {
        /// Newer books may have another form, so this is read first.
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |_| Error::run("its ledger and states are damaged");
        let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
        if version > VERSION {
            return Err(Error::run(format!(
                "its ledger has version {version}, which needs a newer jsonmill"
            )));
        }
        serde_json::from_str(text).map_err(damaged)
    }

    pub fn into_text(mut self) -> Result<String> {
        self.version = VERSION;
        serde_json::to_string(&self).map_err(Error::run)
    }
}

#[test]
fn version_1_is_read_and_a_later_one_is_refused() {
    let stored = r#"{"version":1,"tables":{"a":{"data_set":"a","filling":"merged","details":{}}},"definitions":{},"states":{"job":{"head":"{}","positions":{"in":{"f":"1"}}}}}"#;
    assert_eq!(Books::parse(stored).unwrap().into_text().unwrap(), stored);
    let problem = Books::parse(r#"{"version":2,"tables":[]}"#).err().unwrap();
    assert!(problem.message.contains("needs a newer jsonmill"));
}
