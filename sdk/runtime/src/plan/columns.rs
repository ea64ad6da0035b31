//! The columns of a port.

use foldhash::{HashMap, HashSet};

use super::Reads;
use crate::protocol::{PortColumn, PortLayout, Source};
use crate::{Column, Conversion, Error, Field, Result, Settings};

/// A port that a step has declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port(pub(crate) usize);

/// Describes a port for [`Plan::port`](crate::Plan::port).
///
/// The host copies passed columns from the row at hand. The step writes only those declared by
/// [`with`](Self::with), in the order of those calls.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    all_input: bool,
    passes_open: bool,
    without: Vec<String>,
    entries: Vec<(String, Entry)>,
    open: bool,
    skippable: bool,
    key: Vec<String>,
    parent: Option<String>,
    parent_key: Vec<String>,
    record_columns: Vec<String>,
}

#[derive(Clone, Debug)]
enum Entry {
    Passed(String),
    Written(Conversion),
}

/// What the SDK needs to build a port's rows.
pub(crate) struct PortShape {
    pub name: String,
    /// In the order in which the step writes them.
    pub written: Vec<(String, Conversion)>,
    /// Indexes into `written`, in the order of the port's columns.
    pub arrangement: Vec<usize>,
    pub passes: bool,
    pub width: usize,
    pub open: Option<OpenShape>,
    /// If each of its rows starts a record for a merge: the ports of that record, this one too.
    pub family: Vec<usize>,
}

pub(crate) struct OpenShape {
    pub fixed_names: HashSet<String>,
    /// The open columns that the input row already has.
    pub inherited: Option<Column>,
}

impl Columns {
    /// No columns yet.
    pub fn new() -> Columns {
        Columns::default()
    }

    /// All columns of the input row, the open ones too.
    pub fn input() -> Columns {
        Columns { all_input: true, passes_open: true, ..Columns::default() }
    }

    /// Leaves an input column out of those that [`input`](Self::input) or
    /// [`pass_open`](Self::pass_open) brings.
    pub fn without(mut self, column: &str) -> Columns {
        self.without.push(column.to_owned());
        self
    }

    /// Passes one input column on, under the given name.
    pub fn pass(mut self, column: &str, name: &str) -> Columns {
        self.entries.push((name.to_owned(), Entry::Passed(column.to_owned())));
        self
    }

    /// Passes on the input's open columns, if it has any.
    pub fn pass_open(self) -> Columns {
        Columns { passes_open: true, ..self }
    }

    /// Adds a column that the step writes, given a [`Type`](crate::Type) or a [`Conversion`].
    /// It takes the place of an input column of the same name.
    pub fn with(mut self, name: &str, conversion: impl Into<Conversion>) -> Columns {
        self.entries.push((name.to_owned(), Entry::Written(conversion.into())));
        self
    }

    /// Lets the data decide further columns, which [`NewRow::member`](crate::NewRow::member) writes.
    pub fn open(self) -> Columns {
        Columns { open: true, ..self }
    }

    /// If the port ends with no rows, the steps and outputs that read only it don't run.
    pub fn skip_when_empty(self) -> Columns {
        Columns { skippable: true, ..self }
    }

    /// Names the columns that tell the rows apart, and any port whose key they start with.
    /// A database output declares these as primary and foreign keys.
    pub fn key(self, columns: &[String], parent: Option<&str>) -> Columns {
        Columns { key: columns.to_vec(), parent: parent.map(str::to_owned), ..self }
    }

    /// Names the columns that hold the parent's key, where they aren't named as the parent's are.
    pub fn parent_key(self, columns: &[String]) -> Columns {
        Columns { parent_key: columns.to_vec(), ..self }
    }

    /// Says that a column holds [`Origin::record`](crate::Origin::record), so that no merge takes it for a key.
    pub fn record_column(mut self, column: &str) -> Columns {
        self.record_columns.push(column.to_owned());
        self
    }

    pub(super) fn resolve(
        self,
        name: &str,
        input: &mut Reads,
        settings: &Settings,
    ) -> Result<(PortLayout, PortShape)> {
        let left_out =
            self.without.iter().map(|name| Ok(input.schema.find(name)?.0)).collect::<Result<Vec<_>>>()?;
        let inherited = input.schema.fields.iter().enumerate().filter(|_| self.all_input);
        let mut columns: Vec<_> = inherited
            .map(|(index, field)| {
                (PortColumn { field: field.clone(), source: Some(Source::Column(index)) }, None)
            })
            .filter(|(column, _)| !left_out.iter().any(|source| Some(source) == column.source.as_ref()))
            .collect();
        let mut places: HashMap<_, _> =
            columns.iter().zip(0..).map(|(c, at)| (c.0.field.name().to_owned(), at)).collect();
        let mut written = Vec::new();
        let mut named = HashSet::default();
        for (column_name, entry) in self.entries {
            if !named.insert(column_name.clone()) {
                return Err(
                    Error::fail(format!("two columns would be named `{column_name}`")).about(&column_name)
                );
            }
            let column = match entry {
                Entry::Passed(column) => {
                    let (source, field) = input.schema.find(&column)?;
                    (PortColumn { field: field.renamed(&column_name), source: Some(source) }, None)
                }
                Entry::Written(mut conversion) => {
                    conversion.depth = settings.depth;
                    let field = Field::converted(&column_name, &conversion);
                    written.push((column_name.clone(), conversion));
                    (PortColumn { field, source: None }, Some(written.len() - 1))
                }
            };
            match *places.entry(column_name).or_insert(columns.len()) {
                place if place < columns.len() => columns[place] = column,
                _ => columns.push(column),
            }
        }
        if columns.len() > settings.columns {
            return Err(settings.too_wide().context(format!("port `{name}`")));
        }
        if let Some(unknown) =
            self.key.iter().chain(&self.parent_key).find(|column| !places.contains_key(*column))
        {
            return Err(Error::fail(format!(
                "the key of `{name}` names `{unknown}`, which is none of its columns"
            )));
        }

        let members = (self.passes_open && input.schema.open).then(|| Source::Members {
            except: left_out.into_iter().filter_map(Source::into_member).collect(),
            replaced: named
                .into_iter()
                .filter(|name| !input.schema.fields.iter().any(|f| f.name() == name))
                .collect(),
        });
        let (passed_members, open) = if self.open {
            let inherited = members.map(|source| input.members(source));
            (None, Some(OpenShape { fixed_names: places.into_keys().collect(), inherited }))
        } else {
            (members, None)
        };
        let (columns, arrangement): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let layout = PortLayout {
            name: name.to_owned(),
            open: self.open || passed_members.is_some(),
            members: passed_members,
            columns,
            skippable: self.skippable,
            key: self.key,
            parent: self.parent,
            parent_key: self.parent_key,
            record_columns: self.record_columns,
        };
        let arrangement = arrangement.into_iter().flatten().collect();
        let passes = layout.sources().next().is_some();
        let width = layout.columns.len();
        Ok((
            layout,
            PortShape {
                name: name.to_owned(),
                written,
                arrangement,
                passes,
                width,
                open,
                family: Vec::new(),
            },
        ))
    }
}
