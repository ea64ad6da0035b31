//! What a state knows of its job beside the inputs' positions. Each fact is a row of JSON under no input's name.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub trait Fact: Serialize + DeserializeOwned + PartialEq {
    /// The `part` of its row.
    const PART: &str;
}

/// The parts of the facts that `state reset` keeps, as they are not about what has been read.
pub(super) const OUTLAST_A_RESET: [&str; 1] = [LastBatch::PART];

/// The tables that have got the rows which the state knows as read, in lower case.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Tables(pub BTreeSet<String>);

impl Fact for Tables {
    const PART: &str = "tables";
}

/// The paths of the last run's other outputs, such as `out/{commit}.csv`. It is empty for one that has none.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Paths(pub BTreeSet<String>);

impl Fact for Paths {
    const PART: &str = "paths";
}

/// The inputs that are plugins, by their names in the last run.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Sources(pub BTreeMap<String, SourceIdentity>);

impl Fact for Sources {
    const PART: &str = "sources";
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct SourceIdentity {
    pub plugin: String,
    /// A hash of its options, without their secrets.
    pub options: String,
}

/// The commit that has been begun and not finished.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Begun {
    /// The files that it may have published, as the job spells them.
    pub files: BTreeSet<String>,
    /// Whether the inputs will give its rows again. If not, those files are their only copy.
    pub comes_again: bool,
}

impl Fact for Begun {
    const PART: &str = "begun";
}

/// The name of the last batch of lines in the replay file whose commit has happened.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct LastBatch(pub String);

impl Fact for LastBatch {
    const PART: &str = "replay";
}

/// The state is kept elsewhere now: in the file or database of this name.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct MovedTo(pub String);

impl Fact for MovedTo {
    const PART: &str = "moved_to";
}
