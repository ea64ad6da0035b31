//! The keys of an `[[output]]` that say how a table is loaded. They are the same for every database.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use super::Location;
use super::formats::keys_of;
use super::one_or_more::OneOrMore;
use crate::Result;

#[derive(Clone, Default, Deserialize, JsonSchema)]
pub struct LoadOptions {
    /// The table. It may hold `{port}`. Default: the port's name.
    pub table: Option<String>,
    /// What happens to a table that exists. Default: it is replaced, if the job can rebuild all that it holds.
    pub if_exists: Option<IfExists>,
    /// merge: the columns that tell rows apart. Default: the `primary_key` of a `hen` table.
    pub key: Option<OneOrMore>,
    /// merge: the column whose highest value wins.
    pub version: Option<String>,
    /// merge: an SQL condition. A winning row for which it is true deletes its key.
    pub delete_where: Option<String>,
    /// What happens to a column that an existing table lacks. `add` also lets types grow. Default: `fail`.
    pub new_columns: Option<NewColumns>,
    /// merge: what happens to the stored records that the input lacks. Default: `keep`.
    pub absent: Option<Absent>,
    /// merge: the largest share of the stored records that `absent = "delete"` may delete. Default: 0.5.
    pub max_deleted: Option<f64>,
    /// merge: a null leaves the stored value.
    pub partial: Option<bool>,
    /// merge: a value of this text leaves the stored one.
    pub unchanged: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Absent {
    Keep,
    Delete,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IfExists {
    Replace,
    Append,
    Merge,
    Truncate,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NewColumns {
    Fail,
    Add,
}

impl LoadOptions {
    /// The schema of each key.
    pub fn keys() -> Map<String, Json> {
        keys_of(schemars::schema_for!(LoadOptions).to_value())
    }

    /// Takes its keys out of an output's, and leaves the others.
    pub fn take_from(options: &mut Map<String, Json>, place: &Location) -> Result<LoadOptions> {
        let keys = LoadOptions::keys();
        let (own, others): (Map<String, Json>, _) =
            std::mem::take(options).into_iter().partition(|(key, _)| keys.contains_key(key));
        *options = others;
        place.read(own.into())
    }
}
