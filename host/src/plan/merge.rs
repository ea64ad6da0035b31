//! The columns of several ports as one.

use jsonmill_sdk::Field;
use jsonmill_sdk::batch::{Projection, Schema};
use jsonmill_sdk::protocol::Source;

use super::{Node, Plan, Port};
use crate::id::PortId;

pub(crate) struct Merge {
    pub sources: Vec<Merged>,
    pub port: PortId,
}

pub(crate) struct Merged {
    pub port: PortId,
    pub projection: Projection,
    /// For each merged column, its place in what the projection gives.
    pub places: Vec<Option<usize>>,
}

impl Merged {
    /// `own` says where the port has each of the fields, as far as they are fixed there.
    fn new(id: PortId, port: &Port, mut own: Vec<Option<Source>>, fields: &[Field]) -> Merged {
        own.resize(fields.len(), None);
        if port.schema.open {
            let mut except = Vec::new();
            for (own, field) in own.iter_mut().zip(fields).filter(|(own, _)| own.is_none()) {
                except.push(field.name().to_owned());
                *own = Some(Source::Member(field.name().to_owned()));
            }
            own.push(Some(Source::Members { except, replaced: Vec::new() }));
        }
        let mut next = 0..;
        let places = own.iter().map(|own| own.as_ref().and_then(|_| next.next())).collect();
        Merged { port: id, projection: Projection::new(own.into_iter().flatten()), places }
    }
}

impl Plan {
    /// Adds a node that merges these ports, and gives its port.
    pub(super) fn add_merge(&mut self, sources: &[PortId]) -> Result<PortId, String> {
        let ports: Vec<_> = sources.iter().map(|&port| &self.ports[port]).collect();
        let mut fields = Vec::new();
        let mut first_in = Vec::new();
        let mut places = Vec::new();
        for port in &ports {
            let earlier = Schema { fields: fields.clone(), open: false };
            let mut own = vec![None; earlier.fields.len()];
            for (index, field) in port.schema.fields.iter().enumerate() {
                let is_free = |known: &Field| {
                    known.name() == field.name()
                        || port.schema.fields.iter().all(|other| other.name() != known.name())
                };
                match earlier.find(field.name()) {
                    Ok((Source::Column(at), known)) if is_free(&known) && own[at].is_none() => {
                        let name = field.name();
                        let left = known.column_type().name();
                        let right = field.column_type().name();
                        if left != right {
                            let first = first_in[at];
                            let second = &port.label;
                            return Err(format!(
                                "can't merge the column `{name}`: it is {left} in `{first}`, but {right} in `{second}`"
                            ));
                        }
                        if known.digits() != field.digits()
                            || known.is_untyped_text() != field.is_untyped_text()
                        {
                            fields[at] = Field::new(known.name(), known.declared_type());
                        }
                        own[at] = Some(Source::Column(index));
                    }
                    _ => {
                        own.push(Some(Source::Column(index)));
                        fields.push(field.clone());
                        first_in.push(&port.label);
                    }
                }
            }
            places.push(own);
        }
        let merged =
            sources.iter().zip(places).map(|(&id, own)| Merged::new(id, &self.ports[id], own, &fields));
        let sources = merged.collect();
        let label = Vec::from_iter(ports.iter().map(|port| &*port.label)).join(" + ");
        let schema = Schema { fields, open: ports.iter().any(|port| port.schema.open) };
        let record_columns = ports.iter().flat_map(|port| port.record_columns.clone()).collect();
        let port = self.ports.push(Port {
            is_read: true,
            record_columns,
            ..Port::new(label, &ports[0].name, schema)
        });
        self.nodes.push(Node::Merge(Merge { sources, port }));
        Ok(port)
    }
}
