use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Literal, ShortOr, TemplatePart, parse_template};
use schemars::JsonSchema;
use serde::Deserialize;

/// Picks, orders, renames and converts columns, and adds constants and templates.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns to give, in order: a name, a table, or "*" for all that aren't named elsewhere.
    columns: Vec<ShortOr<Item>>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Item {
    /// The column to take.
    column: Option<String>,
    /// A constant, in place of `column`.
    value: Option<Literal>,
    /// Text with `{column}` in it, in place of `column`. Null adds nothing; `{{` and `}}` are braces.
    template: Option<String>,
    /// The name to give it. Default: the name in `column`.
    r#as: Option<String>,
    /// The type to convert it to.
    r#type: Option<Type>,
    /// How a date or timestamp is spelled: strftime, `unix` or `unix_ms`.
    format: Option<String>,
    /// What to write in place of null.
    default: Option<Literal>,
}

#[derive(Clone)]
struct Select {
    computed: Vec<Computed>,
    text: String,
    scratch: String,
    port: Port,
}

#[derive(Clone)]
struct Computed {
    name: String,
    source: Source,
    conversion: Conversion,
    /// The constant or the default, converted and packed.
    fallback: Vec<u8>,
}

#[derive(Clone)]
enum Source {
    Column(Column),
    /// Pieces of text, each with the column that follows it.
    Template(Vec<(String, Option<Column>)>),
    Constant,
}

impl Step for Select {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let items = options.columns.into_iter().map(|item| match item {
            ShortOr::Short(name) if name == "*" => None,
            ShortOr::Short(name) => Some(Item { column: Some(name), ..Item::default() }),
            ShortOr::Full(item) => Some(item),
        });
        let items: Vec<_> = items.collect();
        if items.is_empty() {
            return Err(Error::option("columns", "`columns` is empty"));
        }
        let taken = items.iter().flatten().filter_map(|item| item.column.as_ref());
        let mut named =
            taken.clone().map(|name| Ok(plan.field(name)?.name().to_owned())).collect::<Result<Vec<_>>>()?;
        named.extend(items.iter().flatten().filter_map(|item| item.r#as.clone()));
        let (mut columns, mut computed) =
            (taken.fold(Columns::new(), |columns, name| columns.without(name)), Vec::new());
        for item in &items {
            let Some(item) = item else {
                let rest = plan
                    .fields()
                    .iter()
                    .map(|field| field.name())
                    .filter(|name| !named.iter().any(|named| named == name));
                columns = rest.fold(columns.pass_open(), |columns, name| columns.pass(name, name));
                continue;
            };
            let name = item.r#as.as_ref().or(item.column.as_ref());
            let name =
                name.ok_or_else(|| Error::option("columns", "a `value` or `template` needs a name in `as`"))?;
            columns = match item {
                Item {
                    column: Some(column),
                    value: None,
                    template: None,
                    r#type: None,
                    format: None,
                    default: None,
                    ..
                } => columns.pass(column, name),
                _ => {
                    let column = Computed::plan(item, name, plan)?;
                    let columns = columns.with(name, column.conversion.clone());
                    computed.push(column);
                    columns
                }
            };
        }
        Ok(Select {
            computed,
            text: String::new(),
            scratch: String::new(),
            port: plan.port("output", columns)?,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let mut new = out.row(self.port);
        for Computed { name, source, conversion, fallback } in &self.computed {
            let value = match source {
                Source::Column(column) => row.get(*column),
                Source::Constant => Value::Null,
                Source::Template(pieces) => {
                    self.text.clear();
                    for (text, column) in pieces {
                        self.text.push_str(text);
                        column.iter().for_each(|&column| row.get(column).write_text(&mut self.text));
                    }
                    Value::String(&self.text)
                }
            };
            match conversion
                .apply(value, &mut self.scratch)
                .map_err(|error| error.context(format!("`{name}`")))?
            {
                Value::Null => new.push(Value::unpack(&mut &fallback[..]))?,
                value => new.push(value)?,
            }
        }
        new.end()
    }
}

fn examples() -> Vec<Example> {
    let options = r#"columns = [
        { as = "label", template = "{aisle}-{bin}" },
        { column = "qty", type = "integer", default = 0 },
        "*",
        ]"#;
    let example = Example::new("a template, a conversion and the rest", options)
        .input(r#"{"aisle": "A", "bin": "7", "qty": null}"#)
        .output("output", r#"{"label": "A-7", "qty": 0, "aisle": "A", "bin": "7"}"#);
    vec![example]
}

register!("select", Select, examples);

impl Computed {
    fn plan(item: &Item, name: &str, plan: &mut Plan) -> Result<Computed> {
        let (source, own_type) = match (&item.column, &item.template, &item.value) {
            (Some(column), None, None) => {
                (Source::Column(plan.column(column)?), plan.field(column)?.declared_type())
            }
            (None, Some(text), None) => {
                (Source::Template(template(text, plan).map_err(|e| e.about(text))?), Some(Type::String))
            }
            (None, None, Some(literal)) => (Source::Constant, literal.value().column_type()),
            _ => {
                return Err(Error::fail(format!("`{name}` needs one of `column`, `value` and `template`"))
                    .about(name));
            }
        };
        let conversion = Conversion::new(item.r#type.or(own_type), item.format.as_deref())?;
        let mut fallback = Vec::new();
        if let Some(literal) = item.value.as_ref().or(item.default.as_ref()) {
            let mut pack = |conversion: &Conversion| {
                conversion.apply(literal.value(), &mut String::new()).map(|v| v.pack(&mut fallback))
            };
            // A date may be given in the column's format, or as ISO 8601.
            let packed = pack(&conversion).or_else(|_| pack(&Conversion::new(conversion.target(), None)?));
            packed.map_err(|error| {
                Error::fail(format!("the `value` or `default` of `{name}`: {error}")).about(name)
            })?;
        }
        Ok(Computed { name: name.to_owned(), source, conversion, fallback })
    }
}

fn template(text: &str, plan: &mut Plan) -> Result<Vec<(String, Option<Column>)>> {
    let piece = |part| match part {
        TemplatePart::Text(text) => Ok((text.to_owned(), None)),
        TemplatePart::Name(name) => Ok((String::new(), Some(plan.column(name)?))),
    };
    parse_template(text)?.into_iter().map(piece).collect()
}
