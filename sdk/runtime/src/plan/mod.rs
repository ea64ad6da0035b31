//! What a step declares before any row flows.

mod calling_out;
mod columns;
mod input;
mod settings;

pub(crate) use columns::PortShape;
pub use columns::{Columns, Port};
pub use input::{Column, DocumentColumn, SideInput};
pub(crate) use input::{Purpose, Reads};
use jsonmill_json::Path;
use serde::de::DeserializeOwned;
pub use settings::Settings;

use crate::protocol::{Flow, HostOptions, Input, Layout};
use crate::{Error, Field, Result};

/// Reads a JSONPath from a step's options. The error points at it in the job file.
pub fn parse_path(text: &str) -> Result<Path> {
    Path::parse(text).map_err(|error| Error::fail(format!("invalid path `{text}`: {error}")).about(text))
}

pub(crate) type TryRestoring = fn(&str) -> serde_json::Result<()>;

/// A step's view of the job while it is planned: the input's columns, and the ports being declared.
pub struct Plan {
    /// The main input first.
    pub(crate) inputs: Vec<Reads>,
    pub(crate) layout: Layout,
    pub(crate) shapes: Vec<PortShape>,
    pub(crate) settings: Settings,
    /// What the job has set in `host`.
    pub(crate) host_options: HostOptions,
    pub(crate) is_merged: bool,
    pub(crate) unchanged: Option<String>,
    pub(crate) placeholder: Option<String>,
    /// The JSON that the step saved with the last commit.
    pub(crate) saved: Option<String>,
    /// Tries whether the step could restore some JSON, if it has named the type of its state.
    pub(crate) try_restoring: Option<TryRestoring>,
    /// It has called both `in_parallel` and `look_ahead`.
    pub(crate) is_contradictory: bool,
}

impl Plan {
    pub(crate) fn new(inputs: Vec<Input>, settings: Settings) -> Plan {
        let mut inputs: Vec<_> = inputs.into_iter().map(Reads::new).collect();
        if inputs.is_empty() {
            inputs.push(Reads::new(Input::default()));
        }
        Plan {
            inputs,
            layout: Layout::default(),
            shapes: Vec::new(),
            settings,
            host_options: HostOptions::default(),
            is_merged: false,
            unchanged: None,
            placeholder: None,
            saved: None,
            try_restoring: None,
            is_contradictory: false,
        }
    }

    /// A plan without columns, for expressions that see only the names that a plugin defines for them. A connector
    /// can compile its options with it.
    pub fn without_input(settings: &Settings) -> Plan {
        Plan::new(Vec::new(), settings.clone())
    }

    /// The job's folder, variables and limits.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The input's fixed columns.
    pub fn fields(&self) -> &[Field] {
        &self.inputs[0].schema.fields
    }

    /// The column that `name` stands for, without reading it: the one of exactly that name, or else
    /// the one that differs only by case or outer spaces. On an open port any name is a `json` column.
    pub fn field(&self, name: &str) -> Result<Field> {
        Ok(self.inputs[0].schema.find(name)?.1)
    }

    /// Asks for a column's values, for [`Row::get`](crate::Row::get).
    pub fn column(&mut self, name: &str) -> Result<Column> {
        self.inputs[0].column(name)
    }

    /// Asks for the JSON in a `json` or `string` column, for [`Row::document`](crate::Row::document).
    pub fn document(&mut self, name: &str) -> Result<DocumentColumn> {
        self.read_document(name, false)
    }

    /// As [`document`](Self::document), but JSON5 text such as `{name: 'Ada'}` is accepted too.
    pub fn lenient_document(&mut self, name: &str) -> Result<DocumentColumn> {
        self.read_document(name, true)
    }

    fn read_document(&mut self, name: &str, lenient: bool) -> Result<DocumentColumn> {
        let column = self.inputs[0].document(name, lenient)?;
        self.layout.document.get_or_insert_with(|| self.inputs[0].list[column.read].source.clone());
        Ok(column)
    }

    /// If the input is open: asks for the columns that the data decides, as one JSON object a row.
    pub fn open_columns(&mut self, except: &[&str]) -> Option<Column> {
        self.inputs[0].open_columns(except.iter().map(|name| name.to_string()).collect())
    }

    /// The input that one of [`Step::SIDE_INPUTS`](crate::Step::SIDE_INPUTS) names.
    pub fn side_input(&mut self, option: &str) -> Result<SideInput<'_>> {
        let input = self.inputs.iter_mut().skip(1).find(|input| input.name == option);
        input.map(SideInput).ok_or_else(|| Error::option(option, format!("`{option}` is missing")))
    }

    /// Declares a port. The first is the one that later steps read by default.
    pub fn port(&mut self, name: &str, columns: Columns) -> Result<Port> {
        let refusal = match name {
            "rejected" => Some("every step has that port already"),
            _ if self.layout.ports.iter().any(|port| port.name == name) => Some("the name is used twice"),
            _ if name.trim().is_empty() || name == "*" => Some("it needs a name"),
            _ if name.contains(['.', '/', '\\', '\0']) => Some("the name holds a dot or a slash"),
            _ => None,
        };
        if let Some(reason) = refusal {
            return Err(Error::fail(format!("a port can't be named `{name}`: {reason}")).about(name));
        }
        let (port, shape) = columns.resolve(name, &mut self.inputs[0], &self.settings)?;
        self.layout.ports.push(port);
        self.shapes.push(shape);
        Ok(Port(self.shapes.len() - 1))
    }

    /// The step keeps state from row to row: one instance gets all rows, in order.
    pub fn in_order(&mut self) {
        self.layout.flow = self.layout.flow.with_state(false);
    }

    /// As [`in_order`](Self::in_order), and rows may leave later than they came, as in a sort.
    /// Such rows go to a port that passes no input column, by [`Output::held_row`](crate::Output::held_row).
    pub fn hold_rows(&mut self) {
        self.layout.flow = self.layout.flow.with_state(true);
    }

    /// As [`hold_rows`](Self::hold_rows), for a step that needs only the rows with equal values in
    /// these columns together. A cluster can then run it on many machines.
    pub fn hold_groups(&mut self, columns: &[Field]) {
        self.hold_rows();
        self.group_by(columns);
    }

    /// The step's state is about rows with equal values in these columns, so a cluster needs to bring
    /// only those together.
    pub fn group_by(&mut self, columns: &[Field]) {
        self.layout.group_by = columns.iter().map(|field| field.name().to_owned()).collect();
    }

    /// The step remembers across runs: it implements [`Step::save`](crate::Step::save), and this gives what that
    /// saved with the last commit. It is `None` in the first run, after `jsonmill state reset`, and in a job
    /// without `[state]`.
    ///
    /// It implies [`in_order`](Self::in_order), and [`in_parallel`](Self::in_parallel) then has no effect, since
    /// each clone would start with all that was restored. A later version of the plugin must still read what this
    /// one has saved, so give new fields of `T` a default.
    pub fn restored<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        self.try_restoring = Some(|json| serde_json::from_str::<T>(json).map(drop));
        let Some(json) = self.restored_json() else { return Ok(None) };
        serde_json::from_str(&json).map(Some).map_err(|error| {
            Error::fail(format!(
                "it can't restore the state that it has saved: {error}; go back to the plugin that saved it, \
                 or start afresh with `jsonmill state reset`"
            ))
        })
    }

    /// As [`restored`](Self::restored), as JSON text.
    pub fn restored_json(&mut self) -> Option<String> {
        self.in_order();
        self.layout.saves_state = true;
        self.saved.clone()
    }

    /// The step changes the outside world, as by sending a message. `jsonmill peek` and `jsonmill test` then run
    /// it only with `--effects`.
    pub fn has_effects(&mut self) {
        self.layout.has_effects = true;
    }

    /// Lets clones share the rows and side rows of a step with state. Each gets its rows in order, but
    /// not all of them: use [`Row::position`](crate::Row::position) where order counts, and implement
    /// [`Step::merge`](crate::Step::merge).
    pub fn in_parallel(&mut self) {
        self.set_flow(self.layout.flow.with_merging());
    }

    /// As [`in_order`](Self::in_order), but clones share the rows, so the state must be behind an `Arc`.
    /// They run [`Step::look_ahead`](crate::Step::look_ahead) all at once, and `row` in turn.
    /// A step can't call this and [`in_parallel`](Self::in_parallel) too.
    pub fn look_ahead(&mut self) {
        self.set_flow(self.layout.flow.with_looking_ahead());
    }

    fn set_flow(&mut self, flow: Option<Flow>) {
        match flow {
            Some(flow) => self.layout.flow = flow,
            None => self.is_contradictory = true,
        }
    }

    /// The step sees all rows in [`Step::preview`](crate::Step::preview) first. The host keeps them meanwhile.
    pub fn preview_rows(&mut self) {
        self.layout.previews = true;
    }

    /// The step writes [`Origin::record`](crate::Origin::record), so it can't run on a part of its input.
    pub fn number_records(&mut self) {
        self.layout.numbers_records = true;
    }

    /// Whether an output merges this step's ports into linked tables. If some have a parent, the step must
    /// then [`keep_records_whole`](Self::keep_records_whole).
    pub fn is_merged(&self) -> bool {
        self.is_merged
    }

    /// The text by which a record says that a stored value stays, if the merge of this step's ports has one.
    ///
    /// The merge finds that text in a column by itself. A step that takes values apart or converts them adds the
    /// JSON column [`UNCHANGED_COLUMN`](Self::UNCHANGED_COLUMN) to each port without a parent, to name what comes
    /// from such a value: `{"columns": ["town"], "tables": ["lines"]}`, or null.
    pub fn unchanged(&self) -> Option<&str> {
        self.unchanged.as_deref()
    }

    /// That text, also if other steps stand between this one and the merge.
    ///
    /// It is no value, so nothing must be computed from it. Give the text itself for what comes from it alone, and
    /// otherwise reject the row. Expressions do so by themselves.
    pub fn placeholder(&self) -> Option<&str> {
        self.placeholder.as_deref()
    }

    /// See [`unchanged`](Self::unchanged). No output writes it.
    pub const UNCHANGED_COLUMN: &'static str = "_jsonmill_unchanged";

    /// Promises that each row of a port without a parent is followed by all rows that descend from it, before
    /// that port gets its next one, and that the step rejects either all or none of such a record's rows.
    pub fn keep_records_whole(&mut self) {
        self.layout.keeps_records_whole = true;
    }

    /// Reads a text file that an option names, relative to the job's folder. A cluster ships the file
    /// along with the job.
    pub fn read_file(&mut self, path: &str) -> Result<String> {
        let unreadable = |problem: &dyn std::fmt::Display| {
            Error::fail(format!("can't read {path}: {problem}")).about(path)
        };
        let bytes = std::fs::read(self.settings.locate(path)).map_err(|error| unreadable(&error))?;
        let text = String::from_utf8(bytes).map_err(|_| unreadable(&"its encoding is not UTF-8"))?;
        self.layout.files.push(path.to_owned());
        Ok(text.trim_start_matches('\u{FEFF}').to_owned())
    }
}
