//! The columns of a port.

use foldhash::{HashMap, HashSet};

use super::Reads;
use crate::batch::Schema;
use crate::protocol::{ColumnSource, PortColumn, PortLayout};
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
    /// The columns that it names itself.
    own: Vec<(String, ColumnFilling)>,
    open: bool,
    skippable: bool,
    key: Vec<String>,
    parent: Option<String>,
    parent_key: Vec<String>,
    record_columns: Vec<String>,
}

/// Where the values of a column come from.
#[derive(Clone, Debug)]
enum ColumnFilling {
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
    /// The host takes some of its columns from the input row.
    pub passes: bool,
    /// How many fixed columns it has.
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
        self.own.push((name.to_owned(), ColumnFilling::Passed(column.to_owned())));
        self
    }

    /// Passes on the input's open columns, if it has any.
    pub fn pass_open(self) -> Columns {
        Columns { passes_open: true, ..self }
    }

    /// Adds a column that the step writes, given a [`Type`](crate::Type) or a [`Conversion`].
    /// It takes the place of an input column of the same name.
    pub fn with(mut self, name: &str, conversion: impl Into<Conversion>) -> Columns {
        self.own.push((name.to_owned(), ColumnFilling::Written(conversion.into())));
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

    /// Finds the input's columns that it names, and gives what the host and the SDK each need of the port.
    pub(super) fn resolve(
        self,
        name: &str,
        input: &mut Reads,
        settings: &Settings,
    ) -> Result<(PortLayout, PortShape)> {
        let mut left_out = Vec::new();
        for column in &self.without {
            left_out.push(input.schema.find(column)?.0);
        }
        let mut draft = PortDraft::default();
        if self.all_input {
            draft.pass_all(&input.schema, &left_out);
        }
        let mut own_names = HashSet::default();
        for (column, filling) in self.own {
            if !own_names.insert(column.clone()) {
                return Err(Error::fail(format!("two columns would be named `{column}`")).about(&column));
            }
            draft.add(column, filling, &input.schema, settings)?;
        }
        if draft.columns.len() > settings.columns {
            return Err(settings.too_wide().context(format!("port `{name}`")));
        }
        for column in self.key.iter().chain(&self.parent_key) {
            if !draft.places.contains_key(column) {
                let problem = format!("the key of `{name}` names `{column}`, which is none of its columns");
                return Err(Error::fail(problem));
            }
        }

        let mut passed_members = None;
        if self.passes_open && input.schema.open {
            // A column of the port's own replaces an open one of its name.
            own_names.retain(|name| !input.schema.fields.iter().any(|field| field.name() == name));
            passed_members = Some(ColumnSource::Members {
                except: left_out.into_iter().filter_map(ColumnSource::into_member).collect(),
                replaced: own_names.into_iter().collect(),
            });
        }
        let mut open = None;
        if self.open {
            // The step adds to the input's open columns, so the plugin reads and writes them, and not the host.
            let inherited = passed_members.take().map(|source| input.members(source));
            open = Some(OpenShape { fixed_names: draft.places.into_keys().collect(), inherited });
        }

        let layout = PortLayout {
            name: name.to_owned(),
            open: self.open || passed_members.is_some(),
            members: passed_members,
            columns: draft.columns,
            skippable: self.skippable,
            key: self.key,
            parent: self.parent,
            parent_key: self.parent_key,
            record_columns: self.record_columns,
        };
        let shape = PortShape {
            name: name.to_owned(),
            written: draft.written,
            arrangement: draft.written_at.into_iter().flatten().collect(),
            passes: layout.sources().next().is_some(),
            width: layout.columns.len(),
            open,
            family: Vec::new(),
        };
        Ok((layout, shape))
    }
}

/// A port's fixed columns, while they are gathered.
#[derive(Default)]
struct PortDraft {
    columns: Vec<PortColumn>,
    /// By name: the place in `columns`.
    places: HashMap<String, usize>,
    /// The columns that the step writes, in the order in which it does.
    written: Vec<(String, Conversion)>,
    /// For each of `columns`: its place in `written`, if it has one.
    written_at: Vec<Option<usize>>,
}

impl PortDraft {
    fn pass_all(&mut self, input: &Schema, left_out: &[ColumnSource]) {
        for (index, field) in input.fields.iter().enumerate() {
            let source = ColumnSource::Column(index);
            if !left_out.contains(&source) {
                self.push(PortColumn { field: field.clone(), source: Some(source) }, None);
            }
        }
    }

    fn add(
        &mut self,
        name: String,
        filling: ColumnFilling,
        input: &Schema,
        settings: &Settings,
    ) -> Result<()> {
        match filling {
            ColumnFilling::Passed(original) => {
                let (source, field) = input.find(&original)?;
                self.put(PortColumn { field: field.renamed(name), source: Some(source) }, None);
            }
            ColumnFilling::Written(conversion) => {
                let conversion = conversion.with_depth(settings.depth);
                let field = Field::converted(&name, &conversion);
                self.put(PortColumn { field, source: None }, Some(self.written.len()));
                self.written.push((name, conversion));
            }
        }
        Ok(())
    }

    /// The column takes the place of one with its name, or else comes last.
    fn put(&mut self, column: PortColumn, written_at: Option<usize>) {
        match self.places.get(column.field.name()) {
            Some(&place) => {
                self.columns[place] = column;
                self.written_at[place] = written_at;
            }
            None => self.push(column, written_at),
        }
    }

    fn push(&mut self, column: PortColumn, written_at: Option<usize>) {
        self.places.insert(column.field.name().to_owned(), self.columns.len());
        self.columns.push(column);
        self.written_at.push(written_at);
    }
}
