//! The step `select`. The host copies the columns that only pass through, and this computes the others.

use jsonmill_expr::{ColumnEvaluator, Compiler, Evaluator, Expression, Local};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Literal, ShortOr, TemplatePart, TypeName, parse_template};
use schemars::JsonSchema;
use serde::Deserialize;

/// Picks, orders, renames, converts and computes columns.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns to give, in order: a name, a table, or "*" for all that aren't named elsewhere.
    columns: Vec<ShortOr<SelectItem>>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct SelectItem {
    /// The column to take.
    column: Option<String>,
    /// An SQL expression, in place of `column`. It may name earlier items.
    expr: Option<String>,
    /// A constant, in place of `column`.
    value: Option<Literal>,
    /// Text with `{column}` in it, in place of `column`. Null adds nothing; `{{` and `}}` are braces.
    template: Option<String>,
    /// The name to give it. Default: the name in `column`.
    r#as: Option<String>,
    /// The type to convert it to.
    r#type: Option<TypeName>,
    /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    format: Option<String>,
    /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
    zone: Option<String>,
    /// Cut what is finer than a microsecond off a timestamp.
    truncate: Option<bool>,
    /// What to write in place of null.
    default: Option<Literal>,
}

#[derive(Clone)]
struct Select {
    /// In the order of the items.
    computed: Vec<ComputedColumn>,
    /// Their order on the port, where replacing in place has changed it.
    reordered: Option<Vec<usize>>,
    /// If each is an expression, whose value goes to the port as it is and in turn.
    by_columns: Option<ColumnEvaluator>,
    evaluator: Evaluator,
    /// The `unchanged` of a merge that the rows go to.
    placeholder: Option<String>,
    /// Buffers, for a template and for a conversion.
    text: String,
    scratch: String,
    port: Port,
}

#[derive(Clone)]
struct ComputedColumn {
    name: String,
    source: ValueSource,
    conversion: Conversion,
    /// The source gives the wanted type already.
    is_converted: bool,
    /// The constant or the default, converted and packed.
    fallback: Vec<u8>,
    /// How later expressions reach it.
    local: Local,
}

#[derive(Clone)]
enum ValueSource {
    Column(Column),
    Expression(Expression),
    /// Pieces of text, each with the column that follows it.
    Template(Vec<(String, Option<Column>)>),
    Constant,
}

/// One column of the port.
enum PortColumn<'a> {
    /// A fixed column under `"*"`, which stays unless it is named elsewhere.
    Starred,
    Passed(&'a str),
    Computed(usize),
}

impl SelectItem {
    fn name(&self) -> Result<&str> {
        let name = self.r#as.as_deref().or(self.column.as_deref());
        name.ok_or_else(|| Error::option("columns", "an `expr`, `value` or `template` needs a name in `as`"))
    }

    /// The input column, if it is passed on as it is.
    fn passed(&self) -> Option<&str> {
        let SelectItem {
            column,
            expr: None,
            value: None,
            template: None,
            r#type: None,
            format: None,
            zone: None,
            truncate: None,
            default: None,
            ..
        } = self
        else {
            return None;
        };
        column.as_deref()
    }
}

impl Step for Select {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        // `None` is the `"*"`.
        let items = options.columns.into_iter().map(|item| match item {
            ShortOr::Short(name) if name == "*" => None,
            ShortOr::Short(name) => Some(SelectItem { column: Some(name), ..SelectItem::default() }),
            ShortOr::Full(item) => Some(item),
        });
        let items: Vec<_> = items.collect();
        if items.is_empty() {
            return Err(Error::option("columns", "`columns` is empty"));
        }
        let mut columns = Columns::new();
        // What an item takes or gives is left out of the `"*"`.
        let mut named = Vec::new();
        for item in items.iter().flatten() {
            if let Some(column) = &item.column {
                named.push(plan.field(column)?.name().to_owned());
                columns = columns.without(column);
            }
            named.extend(item.r#as.clone());
        }

        let mut compiler = Compiler::default();
        let mut computed = Vec::new();
        let mut entries: Vec<(String, PortColumn)> = Vec::new();
        for item in &items {
            let Some(item) = item else {
                columns = columns.pass_open();
                entries
                    .extend(plan.fields().iter().map(|field| (field.name().to_owned(), PortColumn::Starred)));
                continue;
            };
            let name = item.name()?;
            if let Some(column) = item.passed() {
                compiler.define_alias(name, column);
                entries.push((name.to_owned(), PortColumn::Passed(column)));
                continue;
            }
            let entry = (name.to_owned(), PortColumn::Computed(computed.len()));
            computed.push(ComputedColumn::plan(item, name, &mut compiler, plan)?);
            // After a `"*"`, an expression with the name of an input column takes that column's place.
            let replaced = if item.expr.is_some() { plan.field(name).ok() } else { None };
            let is_replaced = |(known, entry): &&mut (String, PortColumn)| {
                matches!(entry, PortColumn::Starred)
                    && replaced.as_ref().is_some_and(|field| field.name() == known)
            };
            match entries.iter_mut().find(is_replaced) {
                Some(place) => *place = entry,
                None => entries.push(entry),
            }
        }

        let mut written = Vec::new();
        for (name, entry) in &entries {
            columns = match *entry {
                PortColumn::Starred if named.contains(name) => columns,
                PortColumn::Starred => columns.pass(name, name),
                PortColumn::Passed(column) => columns.pass(column, name),
                PortColumn::Computed(index) => {
                    written.push(index);
                    columns.with(name, computed[index].conversion.clone())
                }
            };
        }
        let port = plan.port("output", columns)?;
        let reordered = if written.is_sorted() { None } else { Some(written) };
        let plain = |column: &ComputedColumn| match &column.source {
            ValueSource::Expression(expression) if column.is_converted && column.fallback.is_empty() => {
                Some((expression.clone(), column.local))
            }
            _ => None,
        };
        let plain: Option<Vec<_>> =
            if reordered.is_none() { computed.iter().map(plain).collect() } else { None };
        let evaluator = compiler.finish();
        Ok(Select {
            placeholder: plan.placeholder().map(str::to_owned),
            by_columns: plain.and_then(|columns| ColumnEvaluator::new(&evaluator, columns)),
            computed,
            reordered,
            evaluator,
            text: String::new(),
            scratch: String::new(),
            port,
        })
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        // It is taken out meanwhile, since `one_by_one` needs all of `self`.
        let mut by_columns = self.by_columns.take();
        let port = self.port;
        let mut one_by_one =
            |rows: &Rows, out: &mut Output| rows.for_each(out, |row, out| self.row(row, out));
        let outcome = match &mut by_columns {
            Some(by_columns) => by_columns.emit(rows, port, out, one_by_one),
            None => one_by_one(rows, out),
        };
        self.by_columns = by_columns;
        outcome
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let mut scope = self.evaluator.enter(row)?;
        let mut new = out.row(self.port);
        // Values are computed in the order of the items. If the port has another, they wait here.
        let waiting = if self.reordered.is_some() { scope.room(self.computed.len()) } else { &mut [] };
        for (index, column) in self.computed.iter().enumerate() {
            let naming = |error| column.name_in(error);
            let mut value = match &column.source {
                ValueSource::Column(column) => row.get(*column),
                ValueSource::Expression(expression) => scope.evaluate(expression).map_err(naming)?,
                ValueSource::Constant => Value::Null,
                ValueSource::Template(pieces)
                    if let Some(text) = &self.placeholder
                        && is_unchanged(pieces, row, text).map_err(naming)? =>
                {
                    Value::String(text)
                }
                ValueSource::Template(pieces) => {
                    self.text.clear();
                    for (text, column) in pieces {
                        self.text.push_str(text);
                        if let Some(column) = column {
                            row.get(*column).write_text(&mut self.text);
                        }
                    }
                    Value::String(&self.text)
                }
            };
            if !column.is_converted {
                value = column.conversion.apply(value, &mut self.scratch).map_err(naming)?;
            }
            if value.is_null() {
                value = Value::unpack(&mut &column.fallback[..]).unwrap_or(Value::Null);
            }
            scope.set(column.local, value);
            match (waiting.get_mut(index), value) {
                (Some(place), _) => *place = scope.keep(value),
                // Told apart here, the usual types stay in registers.
                (None, Value::Integer(integer)) => new.push(integer)?,
                (None, Value::String(text)) => new.push(text)?,
                (None, _) => new.push(value)?,
            }
        }
        new.push_all(self.reordered.iter().flatten().map(|&index| waiting[index]))?;
        new.end()
    }
}

impl ComputedColumn {
    #[cold]
    fn name_in(&self, error: Error) -> Error {
        error.context(format!("`{}`", self.name))
    }

    fn plan(
        item: &SelectItem,
        name: &str,
        compiler: &mut Compiler,
        plan: &mut Plan,
    ) -> Result<ComputedColumn> {
        // `own` is the type that the source gives by itself.
        let (source, own) = match (&item.column, &item.expr, &item.template, &item.value) {
            (Some(column), None, None, None) => {
                (ValueSource::Column(plan.column(column)?), plan.field(column)?.conversion())
            }
            (None, Some(text), None, None) => {
                let expression = compiler.compile(text, plan)?;
                let own = expression.conversion();
                (ValueSource::Expression(expression), own)
            }
            (None, None, Some(text), None) => {
                (ValueSource::Template(template(text, plan).map_err(|e| e.about(text))?), Type::String.into())
            }
            (None, None, None, Some(literal)) => {
                (ValueSource::Constant, Conversion::new(literal.value().column_type(), None)?)
            }
            _ => {
                let message = format!("`{name}` needs one of `column`, `expr`, `value` and `template`");
                return Err(Error::fail(message).about(name));
            }
        };
        let own_type = own.target().map(|column_type| TypeName { column_type, digits: own.digits() });
        let wanted = item.r#type.or(own_type);
        let mut conversion = Conversion::declared(wanted, item.format.as_deref(), item.truncate)?
            .in_zone(item.zone.as_deref())?
            .with_depth(plan.settings().depth);
        conversion.check_source(own.target())?;
        // A CSV column without a type stays one, so that later steps still order its numbers by value.
        if item.r#type.is_none() && own.is_untyped_text() {
            conversion = Conversion::untyped_text();
        }
        let mut fallback = Vec::new();
        if let Some(literal) = item.value.as_ref().or(item.default.as_ref()) {
            let mut pack = |conversion: &Conversion| {
                conversion.apply(literal.value(), &mut String::new()).map(|v| v.pack(&mut fallback))
            };
            // A date may be given in the column's format, or as ISO 8601.
            let packed = pack(&conversion).or_else(|_| {
                pack(&Conversion::declared(wanted, None, item.truncate)?.in_zone(item.zone.as_deref())?)
            });
            packed.map_err(|error| {
                Error::fail(format!("the `value` or `default` of `{name}`: {error}")).about(name)
            })?;
        }
        let is_converted = conversion.target() == own.target() && conversion.digits() == own.digits();
        let local = compiler.define(name, &conversion);
        Ok(ComputedColumn { name: name.to_owned(), source, conversion, is_converted, fallback, local })
    }
}

/// As with an expression: a template stays unchanged if all its columns do, and rejects the row if only some do.
fn is_unchanged(pieces: &[(String, Option<Column>)], row: &Row, placeholder: &str) -> Result<bool> {
    let columns = || pieces.iter().filter_map(|(_, column)| *column);
    let unchanged =
        columns().filter(|&column| row.get(column).text().is_some_and(|text| text == placeholder)).count();
    if unchanged == 0 || unchanged == columns().count() {
        return Ok(unchanged > 0);
    }
    let problem =
        "the template can't be filled, since the record leaves a value unchanged and doesn't give it";
    Err(Error::reject(Code::BAD_VALUE, problem))
}

fn template(text: &str, plan: &mut Plan) -> Result<Vec<(String, Option<Column>)>> {
    let piece = |part| match part {
        TemplatePart::Text(text) => Ok((text.to_owned(), None)),
        TemplatePart::Name(name) => Ok((String::new(), Some(plan.column(name)?))),
    };
    parse_template(text)?.into_iter().map(piece).collect()
}

fn examples() -> Vec<Example> {
    let options = r#"columns = [
        { as = "label", template = "{aisle}-{bin}" },
        { column = "qty", type = "integer", default = 0 },
        "*",
    ]"#;
    let shaped = Example::new("a template, a conversion and the rest", options)
        .input(r#"{"aisle": "A", "bin": "7", "qty": null}"#)
        .output("output", r#"{"label": "A-7", "qty": 0, "aisle": "A", "bin": "7"}"#);
    let options =
        r#"columns = [{ as = "net", expr = "price * qty" }, { as = "tax", expr = "round(net * 0.19, 2)" }]"#;
    let computed = Example::new("exact money", options)
        .input(r#"{"price": "19.90", "qty": 3}"#)
        .output("output", r#"{"net": 59.70, "tax": 11.34}"#);
    vec![shaped, computed]
}

register!("select", Select, examples);
