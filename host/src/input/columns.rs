//! The columns of formats whose files name them.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use jsonmill_runtime::batch::{Schema, same_name};
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Conversion, Field, Settings, Type, TypeName};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Result;
use crate::job::Location;

/// The key `types`, by column name.
pub type ColumnTypes = IndexMap<String, ColumnType>;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
pub enum ColumnType {
    Plain(TypeName),
    Formatted {
        /// The column's type.
        r#type: TypeName,
        /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
        format: Option<String>,
        /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
        zone: Option<String>,
        /// Cut what is finer than a microsecond off a timestamp.
        truncate: Option<bool>,
    },
}

impl ColumnType {
    fn conversion(&self) -> jsonmill_sdk::Result<Conversion> {
        match self {
            ColumnType::Plain(to) => Conversion::declared(Some(*to), None, None),
            ColumnType::Formatted { r#type, format, zone, truncate } => {
                Conversion::declared(Some(*r#type), format.as_deref(), *truncate)?.in_zone(zone.as_deref())
            }
        }
    }
}

/// Gives the columns their `types`. For each column it returns the conversion to that, unless it is left as it is
/// or becomes a string.
pub fn apply_types(
    schema: &mut Schema,
    types: &ColumnTypes,
    place: &Location,
    settings: &Settings,
) -> Result<Vec<Option<Conversion>>> {
    let mut conversions = vec![None; schema.fields.len()];
    for (name, wanted) in types {
        let refuse = |error| place.at("types").at(name).refuse(error);
        let (ColumnSource::Column(column), field) = schema.find(name).map_err(refuse)? else { continue };
        let conversion = wanted.conversion().map_err(refuse)?.with_depth(settings.depth);
        conversion.check_source(field.declared_type()).map_err(refuse)?;
        schema.fields[column] = Field::converted(field.name(), &conversion);
        conversions[column] = if conversion.target() == Some(Type::String) { None } else { Some(conversion) };
    }
    Ok(conversions)
}

/// The columns of several files, matched by name.
#[derive(Default)]
pub struct ColumnNames {
    pub all: Vec<String>,
    /// The place of each in `all`.
    places: HashMap<String, usize>,
}

impl ColumnNames {
    /// Takes in the names of one more file, and gives the column of each.
    pub fn place(&mut self, names: &[String]) -> Result<Vec<usize>, String> {
        let earlier = self.all.len();
        let mut columns = Vec::new();
        let mut taken = HashSet::new();
        for name in names {
            let known = self.places.get(name).copied().or_else(|| self.find_alike(name, earlier, names));
            let column = known.unwrap_or(self.all.len());
            if known.is_none() {
                self.places.insert(name.clone(), column);
                self.all.push(name.clone());
            }
            if !taken.insert(column) {
                return Err(format!("two columns are named `{name}`"));
            }
            columns.push(column);
        }
        Ok(columns)
    }

    /// One of the `earlier` columns that differs only in case, unless this file has that spelling too.
    fn find_alike(&self, name: &str, earlier: usize, own_names: &[String]) -> Option<usize> {
        self.all[..earlier].iter().position(|known| same_name(known, name) && !own_names.contains(known))
    }
}
