//! What `object-builder` and `array-builder` share: their common options, grouping, and the
//! document that they insert into. It exports no plugin itself.

mod groups;
mod values;

use groups::GroupRuns;
use jsonmill_sdk::json::{Place, Pointer, Scanned, Scanner, text};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
pub use values::{ValueOptions, ValueWriter};

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    /// `create` makes a new value; `insert` puts it into the document in `base`. Default: `create`.
    mode: Option<Mode>,
    /// The column to write. Default: `json` for an object, `array` for an array.
    output: Option<String>,
    /// Its type. Default: `json`.
    output_type: Option<OutputType>,
    /// Indent the text by two. Needs `output_type = "string"`.
    #[serde(default)]
    pretty: bool,
    /// Give one row for each run of rows with equal values in these columns.
    #[serde(default)]
    pub group_by: Vec<String>,
    /// Further columns to take from each group's first row.
    #[serde(default)]
    keep: Vec<String>,
    /// insert: the column that holds the document. Default: `json`.
    base: Option<String>,
    /// insert: a JSON Pointer to the place in it. A last token `-` appends to an array.
    pub pointer: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Create,
    Insert,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OutputType {
    Json,
    String,
}

impl Options {
    pub fn inserts(&self) -> bool {
        self.mode == Some(Mode::Insert)
    }
}

/// The object or array being built.
pub trait Content: Clone {
    /// Starts afresh. `existing` is what stands at the pointer, and may be refused.
    fn start(&mut self, existing: Option<Node>) -> Result<()>;

    /// Takes a row in. If that fails, nothing changes.
    fn add(&mut self, row: &Row) -> Result<()>;

    /// About how much has been taken in.
    fn bytes(&self) -> usize;

    /// The compact JSON of all that was taken in.
    fn finish(&mut self) -> &str;
}

/// Drives a [`Content`] row by row or group by group, and writes the result.
#[derive(Clone)]
pub struct Builder<C> {
    content: C,
    /// For `mode = "insert"`.
    target: Option<InsertionTarget>,
    /// The base's text before the value, and after it.
    before: String,
    after: String,
    /// `None` if each row gives a value of its own.
    groups: Option<GroupRuns>,
    /// The group being read.
    group: Option<OpenGroup>,
    pretty: bool,
    as_string: bool,
    port: Port,
}

#[derive(Clone)]
struct InsertionTarget {
    base: DocumentColumn,
    pointer: Pointer,
}

#[derive(Clone)]
struct OpenGroup {
    origin: Origin,
    /// Why all its rows are rejected.
    refusal: Option<Error>,
    /// A group whose rows were all rejected gives no value.
    has_rows: bool,
}

impl<C: Content> Builder<C> {
    /// With `always_groups`, all rows are one group unless `group_by` says otherwise.
    pub fn plan(
        content: C,
        options: Options,
        output: &str,
        always_groups: bool,
        plan: &mut Plan,
    ) -> Result<Self> {
        let output = options.output.as_deref().unwrap_or(output);
        let as_string = options.output_type == Some(OutputType::String);
        if options.pretty && !as_string {
            return Err(Error::option("pretty", "`pretty` needs `output_type = \"string\"`"));
        }
        let mut target = None;
        if options.inserts() {
            let pointer = Pointer::parse(options.pointer.as_deref().unwrap_or(""))
                .map_err(|problem| Error::option("pointer", problem))?;
            let base = plan.document(options.base.as_deref().unwrap_or("json"))?;
            target = Some(InsertionTarget { base, pointer });
        } else if options.base.is_some() || options.pointer.is_some() {
            let key = if options.base.is_some() { "base" } else { "pointer" };
            return Err(Error::option(key, format!("`{key}` needs `mode = \"insert\"`")));
        }
        let (groups, columns) = if always_groups || !options.group_by.is_empty() {
            let (groups, columns) = GroupRuns::plan(&options.group_by, &options.keep, output, plan)?;
            (Some(groups), columns)
        } else {
            // All columns are kept anyway, but a misspelt name is still refused.
            for column in &options.keep {
                plan.field(column)?;
            }
            (None, Columns::input())
        };
        let port =
            plan.port("output", columns.with(output, if as_string { Type::String } else { Type::Json }))?;
        Ok(Builder {
            content,
            target,
            before: String::new(),
            after: String::new(),
            groups,
            group: None,
            pretty: options.pretty,
            as_string,
            port,
        })
    }

    #[inline]
    pub fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let Some(groups) = &mut self.groups else {
            self.start(row)?;
            self.content.add(row)?;
            return self.write(None, out);
        };
        if groups.is_new(row)? {
            self.end_group(out)?;
            self.group =
                Some(OpenGroup { origin: row.origin(), refusal: self.start(row).err(), has_rows: false });
        }
        let Some(group) = &mut self.group else { return Ok(()) };
        if let Some(refusal) = &group.refusal {
            return Err(refusal.clone());
        }
        self.content.add(row)?;
        group.has_rows = true;
        // Rejecting only the later rows would leave a value that looks whole, so this fails the job.
        out.settings().check_size(self.content.bytes() as u64).map_err(Error::fail)
    }

    pub fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.target.as_ref().is_some_and(|target| target.pointer.tokens().iter().any(|token| token == "*"))
        {
            out.note("in a JSON Pointer `*` is a plain member name, and no wildcard");
        }
        // The one value of all rows is written also if there are none, unless it needs a row's document to go into.
        if self.groups.as_ref().is_some_and(GroupRuns::is_single) && self.target.is_none() {
            if self.group.is_none() {
                self.content.start(None)?;
            }
            let origin = self.group.as_ref().map_or_else(Origin::default, |group| group.origin);
            self.group = Some(OpenGroup { origin, refusal: None, has_rows: true });
        }
        self.end_group(out)
    }

    /// Starts a value at the first row that goes into it.
    fn start(&mut self, row: &Row) -> Result<()> {
        if let Some(groups) = &mut self.groups {
            groups.begin(row);
        }
        let Some(InsertionTarget { base: column, pointer }) = &self.target else {
            return self.content.start(None);
        };
        let base = row.document(*column)?.node()?;
        let mut rewritten = if base.is_compact() { None } else { Some(scan(base.compact().into_owned())?) };
        // An earlier occurrence of a key would keep the value that is being replaced.
        while let Some(text) = pointer.without_repeat(rewritten.as_ref().map_or(base, Scanned::root)) {
            rewritten = Some(scan(text)?);
        }
        let base = rewritten.as_ref().map_or(base, Scanned::root);
        let Place { before, existing, after, .. } =
            pointer.place(base).map_err(|problem| Error::reject(Code::BAD_TARGET, problem))?;
        self.before = before;
        self.after = after;
        self.content.start(existing)
    }

    fn end_group(&mut self, out: &mut Output) -> Result<()> {
        match self.group.take() {
            // The row at hand belongs to the next group, so an error here must not reject it.
            Some(group) if group.has_rows => self.write(Some(group.origin), out).map_err(Error::fail),
            _ => Ok(()),
        }
    }

    /// `origin` is that of a group's first row. Without one, the value comes from the row at hand.
    fn write(&mut self, origin: Option<Origin>, out: &mut Output) -> Result<()> {
        let mut json = self.content.finish();
        let spliced;
        let mut indented = String::new();
        if self.target.is_some() {
            spliced = [&self.before, json, &self.after].concat();
            json = &spliced;
        }
        if self.pretty {
            text::write_pretty(&mut indented, json, 0);
            json = &indented;
        }
        let mut row = match origin {
            Some(origin) => out.held_row(self.port, origin),
            None => out.row(self.port),
        };
        if let Some(groups) = &self.groups {
            row.push_all(groups.kept())?;
        }
        if self.as_string { row.push(json) } else { row.push(JsonText::trusted(json)) }?;
        row.end()
    }
}

fn scan(json: String) -> Result<Scanned> {
    Scanner::new().with_depth(usize::MAX).scan_owned(json).map_err(Error::fail)
}
