//! Which of a port's columns an output writes.

use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Error, Plan, Result};

/// The columns to write, and where in the port each comes from.
#[derive(Default)]
pub struct Choice {
    pub(super) sources: Vec<ColumnSource>,
    pub schema: Schema,
}

impl Choice {
    pub fn followed_by(mut self, rest: Choice) -> Choice {
        self.sources.extend(rest.sources);
        self.schema.fields.extend(rest.schema.fields);
        self.schema.open = rest.schema.open;
        self
    }

    /// Just these columns, in this order and spelled as they are here.
    pub(super) fn listed(names: &[String], port: &Schema) -> Result<Choice> {
        let mut choice = Choice::default();
        for name in names {
            let (source, field) = port.find(name)?;
            if choice.schema.fields.iter().any(|known| known.name() == name) {
                return Err(Error::fail(format!("`{name}` is listed twice")).about(name));
            }
            choice.sources.push(source);
            choice.schema.fields.push(field.renamed(name));
        }
        Ok(choice)
    }

    /// A name that the port lacks is ignored.
    pub(super) fn all_but(names: &[String], port: &Schema) -> Choice {
        let found = names.iter().filter_map(|name| port.find(name).ok());
        let left_out: Vec<ColumnSource> = found.map(|(source, _)| source).collect();
        let mut choice = Choice::default();
        for (index, field) in port.fields.iter().enumerate() {
            let source = ColumnSource::Column(index);
            // That column only tells a merge which values to leave.
            if !left_out.contains(&source) && field.name() != Plan::UNCHANGED_COLUMN {
                choice.sources.push(source);
                choice.schema.fields.push(field.clone());
            }
        }
        if port.open {
            let except = left_out.into_iter().filter_map(ColumnSource::into_member).collect();
            choice.sources.push(ColumnSource::Members { except, replaced: Vec::new() });
            choice.schema.open = true;
        }
        choice
    }
}
