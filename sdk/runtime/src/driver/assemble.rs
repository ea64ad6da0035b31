//! Checks what a plugin hands back before anything relies on it, and makes whole rows of it.

use jsonmill_abi::{self as abi, Delivery, Emission};

use super::{Assembled, Rejected};
use crate::batch::{Array, Batch, Builder, Projection, Raw, Schema};
use crate::protocol::{Layout, Notes, PortLayout, Source};
use crate::{Error, Field, JsonText, Result, Type, Value};

pub struct Assembler {
    pub layout: Layout,
    /// By port: the columns that come from the input row.
    pub passed: Vec<Projection>,
    /// Checks every byte that the plugin emits.
    thorough: bool,
}

fn fits(layout: &Layout, inputs: &[Schema]) -> bool {
    let type_of = |input: &Schema, source: &Source| match source {
        Source::Column(index) => input.fields.get(*index).map(Field::column_type),
        _ => input.open.then_some(Type::Json),
    };
    let readable =
        |(reads, input): (&Vec<Source>, _)| reads.iter().all(|source| type_of(input, source).is_some());
    let passable = |port: &PortLayout| {
        let sources = port.columns.iter().map(|column| &column.source).chain([&port.members]);
        let typed = sources.zip(port.schema().types().collect::<Vec<_>>());
        (port.open || port.members.is_none())
            && typed.into_iter().all(|(source, wanted)| {
                source.iter().all(|source| type_of(&inputs[0], source) == Some(wanted))
            })
    };
    layout.reads.len() == inputs.len()
        && layout.reads.iter().zip(inputs).all(readable)
        && layout.ports.iter().all(passable)
}

impl Assembler {
    pub fn new(mut layout: Layout, inputs: &[Schema], thorough: bool) -> Result<Assembler> {
        if !fits(&layout, inputs) {
            return Err(Error::fail("the plugin's plan names columns that its input doesn't have"));
        }
        // An older plugin passes a column on without what it doesn't know: a decimal's shape, or that text is untyped.
        for column in layout.ports.iter_mut().flat_map(|port| &mut port.columns) {
            if let Some(Source::Column(index)) = column.source
                && (inputs[0].fields[index].digits().is_some() || inputs[0].fields[index].is_untyped_text())
            {
                column.field = inputs[0].fields[index].renamed(column.field.name());
            }
        }
        let passed = layout.ports.iter().map(|port| Projection::new(port.sources().cloned())).collect();
        Ok(Assembler { layout, passed, thorough })
    }

    /// `from` is the input and the batch that the call was about.
    pub fn assemble(&self, delivery: Delivery, from: Option<(usize, &Batch)>) -> Result<Assembled> {
        let mut assembled = Assembled { notes: Notes::decode(&delivery.notes)?, ..Assembled::default() };
        for emission in delivery.emissions {
            let port = emission.port as usize;
            let result = match self.layout.ports.get(port) {
                _ if emission.port == Emission::REJECTED && assembled.rejected.is_none() => {
                    self.rejected(emission, from).map(|rejected| assembled.rejected = Some(rejected))
                }
                Some(layout) if assembled.ports.iter().all(|known| known.0 != port) => {
                    self.rows(layout, emission, from).map(|rows| assembled.ports.push((port, rows)))
                }
                _ => Err("a port is unknown or comes twice".to_owned()),
            };
            result.map_err(|problem| {
                Error::fail(format!("the plugin gave a batch of the wrong shape: {problem}"))
            })?;
        }
        assembled.ports.retain(|(_, batch)| batch.rows() > 0);
        Ok(assembled)
    }

    fn next_column(
        &self,
        made: &mut impl Iterator<Item = abi::Column>,
        field: &Field,
        rows: usize,
    ) -> Result<Array, String> {
        let column = made.next().map(Array).ok_or_else(|| "is missing".to_owned()).and_then(|column| {
            column.check_shape(field.column_type(), rows)?;
            if self.thorough { column.check_contents().map(|()| column) } else { Ok(column) }
        });
        column.map_err(|problem| format!("column `{}` {problem}", field.name()))
    }

    fn rows(
        &self,
        port: &PortLayout,
        emission: Emission,
        from: Option<(usize, &Batch)>,
    ) -> Result<Batch, String> {
        let passed = match port.sources().next() {
            Some(_) => {
                let input = parents_in(from.filter(|from| from.0 == 0), &emission.parents)?;
                self.passed[emission.port as usize].apply(input).take(&emission.parents)
            }
            None => Batch { origins: emission.origins.into_vec().into(), columns: Vec::new() },
        };
        let rows = passed.rows();
        let mut made = emission.columns.into_iter();
        let mut taken = passed.columns.into_iter();
        let hidden = Field::new("(open columns)", None);
        let wanted = port.columns.iter().map(|column| (&column.field, &column.source));
        let columns = wanted.chain(port.open.then_some((&hidden, &port.members))).map(|(field, source)| {
            source
                .as_ref()
                .and_then(|_| taken.next())
                .map_or_else(|| self.next_column(&mut made, field, rows), Ok)
        });
        let columns = columns.collect::<Result<_, _>>()?;
        match made.next() {
            Some(_) => Err(format!("port `{}` has more columns than were planned", port.name)),
            None => Ok(Batch { origins: passed.origins, columns }),
        }
    }

    fn rejected(&self, emission: Emission, from: Option<(usize, &Batch)>) -> Result<Rejected, String> {
        let mut rows = parents_in(from, &emission.parents)?.take(&emission.parents);
        let mut made = emission.columns.into_iter();
        let mut next =
            |name, to| self.next_column(&mut made, &Field::new(name, Some(to)), emission.parents.len());
        let codes = next("error_code", Type::String)?;
        let messages = next("error_message", Type::String)?;
        let parts = next("(rejected part)", Type::Json)?;
        let mut was_unchecked = false;
        if let (Some(Source::Column(index)), Some((0, _))) = (&self.layout.document, from)
            && let Some(column) = rows.columns.get_mut(*index)
            && matches!(column.column_type(), Type::Json | Type::String)
        {
            was_unchecked = !column.is_checked();
            let mut builder = Builder::new(column.column_type()).unchecked();
            for row in 0..emission.parents.len() {
                match parts.raw(row) {
                    Raw::Text(part) => builder.push(Value::Json(JsonText::trusted(part))),
                    Raw::Document(part) if column.column_type() == Type::Json => {
                        builder.push_document(part.clone())
                    }
                    _ => builder.push_row(column, row),
                };
            }
            *column = builder.finish();
        }
        Ok(Rejected { input: from.map_or(0, |(input, _)| input), rows, was_unchecked, codes, messages })
    }
}

fn parents_in<'b>(from: Option<(usize, &'b Batch)>, parents: &[u32]) -> Result<&'b Batch, String> {
    let batch =
        from.map(|from| from.1).filter(|batch| parents.iter().all(|&row| (row as usize) < batch.rows()));
    batch.ok_or_else(|| "a row names a parent that the input doesn't have".to_owned())
}
