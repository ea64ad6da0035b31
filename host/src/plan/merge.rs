//! Finds the columns of several ports that are read as one.
//!
//! Columns are matched by name, as a step would find them. The merged port has each name once, in the order of first
//! appearance. A fixed column of one port may be among those that the data decides in another.

use jsonmill_runtime::batch::{Projection, Schema};
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::Field;

use super::{Node, Plan, Port};
use crate::id::PortId;

pub(crate) struct Merge {
    pub sources: Vec<MergeSource>,
    pub port: PortId,
}

pub(crate) struct MergeSource {
    pub port: PortId,
    pub projection: Projection,
    /// For each merged column, its place in what the projection gives, if this source has it.
    pub places: Vec<Option<usize>>,
}

/// For each merged column, where one port has it.
type ColumnSources = Vec<Option<ColumnSource>>;

impl MergeSource {
    /// `sources` has the port's fixed columns.
    fn new(id: PortId, port: &Port, mut sources: ColumnSources, merged: &[Field]) -> MergeSource {
        sources.resize(merged.len(), None);
        if port.schema.open {
            let mut now_fixed = Vec::new();
            for (source, field) in sources.iter_mut().zip(merged) {
                if source.is_none() {
                    *source = Some(ColumnSource::Member(field.name().to_owned()));
                    now_fixed.push(field.name().to_owned());
                }
            }
            sources.push(Some(ColumnSource::Members { except: now_fixed, replaced: Vec::new() }));
        }

        let mut projected = Vec::new();
        let mut places = Vec::new();
        for source in sources {
            match source {
                Some(source) => {
                    places.push(Some(projected.len()));
                    projected.push(source);
                }
                None => places.push(None),
            }
        }
        MergeSource { port: id, projection: Projection::new(projected), places }
    }
}

/// The fixed columns of the ports so far.
#[derive(Default)]
struct MergedColumns<'p> {
    fields: Vec<Field>,
    /// For each, the label of the first port that has it.
    first_ports: Vec<&'p str>,
}

impl<'p> MergedColumns<'p> {
    fn add_port(&mut self, port: &'p Port) -> Result<ColumnSources, String> {
        let earlier = Schema { fields: self.fields.clone(), open: false };
        let mut sources = vec![None; earlier.fields.len()];
        for (index, field) in port.schema.fields.iter().enumerate() {
            match namesake(field, port, &earlier) {
                Some(place) if sources[place].is_none() => {
                    self.join(place, field, port)?;
                    sources[place] = Some(ColumnSource::Column(index));
                }
                _ => {
                    self.fields.push(field.clone());
                    self.first_ports.push(&port.label);
                    sources.push(Some(ColumnSource::Column(index)));
                }
            }
        }
        Ok(sources)
    }

    /// Has the merged column at `place` take this field's values too.
    fn join(&mut self, place: usize, field: &Field, port: &Port) -> Result<(), String> {
        let known = &self.fields[place];
        let known_type = known.column_type().name();
        let new_type = field.column_type().name();
        if known_type != new_type {
            return Err(format!(
                "can't merge the column `{}`: it is {known_type} in `{}`, but {new_type} in `{}`",
                field.name(),
                self.first_ports[place],
                port.label
            ));
        }
        // What holds for only one of the two, such as a decimal's digits, doesn't hold for the merged column.
        if known.digits() != field.digits() || known.is_untyped_text() != field.is_untyped_text() {
            self.fields[place] = Field::new(known.name(), known.declared_type());
        }
        Ok(())
    }
}

/// The place of the earlier column that a port's field belongs in.
fn namesake(field: &Field, port: &Port, earlier: &Schema) -> Option<usize> {
    let Ok((ColumnSource::Column(place), known)) = earlier.find(field.name()) else { return None };
    // A name that differs in case gives way to a field of the same port that has the exact name.
    let has_exact_rival =
        known.name() != field.name() && port.schema.fields.iter().any(|other| other.name() == known.name());
    if has_exact_rival { None } else { Some(place) }
}

impl Plan {
    /// Adds a node that merges these ports, and gives its port.
    pub(super) fn add_merge(&mut self, ids: &[PortId]) -> Result<PortId, String> {
        let ports = Vec::from_iter(ids.iter().map(|&id| &self.ports[id]));
        let mut columns = MergedColumns::default();
        let mut column_sources = Vec::new();
        for port in &ports {
            column_sources.push(columns.add_port(port)?);
        }
        let fields = columns.fields;
        let mut sources = Vec::new();
        for (&id, own) in ids.iter().zip(column_sources) {
            sources.push(MergeSource::new(id, &self.ports[id], own, &fields));
        }

        let label = Vec::from_iter(ports.iter().map(|port| &*port.label)).join(" + ");
        let schema = Schema { fields, open: ports.iter().any(|port| port.schema.open) };
        let mut merged = Port::new(label, &ports[0].name, schema);
        merged.is_read = true;
        merged.record_columns = ports.iter().flat_map(|port| port.record_columns.clone()).collect();
        let port = self.ports.push(merged);
        self.nodes.push(Node::Merge(Merge { sources, port }));
        Ok(port)
    }
}
