//! The columns of formats whose files name them.

use std::collections::{HashMap, HashSet};

use jsonmill_sdk::batch::{Schema, same_name};
use jsonmill_sdk::protocol::Source;
use jsonmill_sdk::{Conversion, Field, Settings, Type};

use crate::Result;
use crate::job::Location;
use crate::job::file;

/// Gives each column its type from `types`, and for each the conversion from text.
pub fn apply_types(
    schema: &mut Schema,
    options: &file::Input,
    place: &Location,
    settings: &Settings,
) -> Result<Vec<Option<Conversion>>> {
    let mut conversions = vec![None; schema.fields.len()];
    for (name, wanted) in options.types.iter().flatten() {
        let refuse = |error| place.at("types").at(name).refuse(error);
        let (Source::Column(column), field) = schema.find(name).map_err(refuse)? else { continue };
        let conversion = wanted.conversion().map_err(refuse)?.with_depth(settings.depth);
        conversion.check_source(field.declared_type()).map_err(refuse)?;
        schema.fields[column] = Field::converted(field.name(), &conversion);
        conversions[column] = Some(conversion).filter(|conversion| conversion.target() != Some(Type::String));
    }
    Ok(conversions)
}

/// The columns of several files, matched by name.
#[derive(Default)]
pub struct Names {
    pub all: Vec<String>,
    exact: HashMap<String, usize>,
}

impl Names {
    /// The column for each name of one file.
    pub fn place(&mut self, names: &[String]) -> Result<Vec<usize>, String> {
        let earlier = self.all.len();
        let mut taken = HashSet::new();
        let place = |name: &String| {
            let alike = || {
                (0..earlier)
                    .find(|&column| same_name(&self.all[column], name) && !names.contains(&self.all[column]))
            };
            let column = self.exact.get(name).copied().or_else(alike).unwrap_or(self.all.len());
            if column == self.all.len() {
                self.exact.insert(name.clone(), column);
                self.all.push(name.clone());
            }
            if taken.insert(column) { Ok(column) } else { Err(format!("two columns are named `{name}`")) }
        };
        names.iter().map(place).collect()
    }
}
