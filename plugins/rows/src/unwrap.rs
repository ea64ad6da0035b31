use jsonmill_sdk::json::{Decimal, text};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Both databases nest far less, and the walk recurses.
const DEEPEST: usize = 1000;

/// Turns the type wrappers of a MongoDB or DynamoDB export into plain JSON, with their digits.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Whose wrappers they are.
    format: Wrappers,
    /// The column that holds the JSON. Default: `json`.
    column: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Wrappers {
    /// Extended JSON, canonical or relaxed.
    MongoDb,
    /// Attribute values, such as `{"N": "7"}`.
    DynamoDb,
}

#[derive(Clone)]
struct Unwrap {
    wrappers: Wrappers,
    column: DocumentColumn,
    plain: String,
    port: Port,
}

impl Step for Unwrap {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let field = plan.field(options.column.as_deref().unwrap_or("json"))?;
        let port = plan.port(
            "output",
            Columns::input()
                .with(field.name(), Conversion::new(field.declared_type().map(|_| Type::Json), None)?),
        )?;
        Ok(Unwrap {
            wrappers: options.format,
            column: plan.document(field.name())?,
            plain: String::new(),
            port,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.plain.clear();
        self.wrappers.unwrap(row.document(self.column)?.node()?, &mut self.plain)?;
        out.emit(self.port, [JsonText::trusted(&self.plain)])
    }
}

fn only_member(node: Node<'_>) -> Option<(std::borrow::Cow<'_, str>, Node<'_>)> {
    let member = node.children().next().filter(|_| node.children().len() == 1)?;
    Some((member.name()?, member))
}

fn refusal(node: Node, wanted: &str) -> Error {
    Error::reject(
        Code::BAD_VALUE,
        format!("{} at {} is not {wanted}", Error::excerpt(node.source()), node.location()),
    )
}

fn write_number(digits: Node, out: &mut String) -> Result<()> {
    let text = digits.as_str().unwrap_or(digits.source().into());
    Decimal::parse(&text)
        .map(|number| number.write_json(out))
        .ok_or_else(|| refusal(digits, "a number that JSON can hold"))
}

fn write_date(date: Node, out: &mut String) -> Result<()> {
    let millis = date.get("$numberLong").or(Some(date).filter(|date| date.kind() == Kind::Number));
    let conversion = Conversion::new(Some(Type::Timestamp), millis.map(|_| "unix_ms"))?;
    match conversion.apply(millis.unwrap_or(date), &mut String::new()) {
        Ok(instant @ Value::Timestamp(_)) => instant.write_json(out),
        _ => return Err(refusal(date, "a time in the years 0 to 9999")),
    }
    Ok(())
}

fn write_children(
    node: Node,
    out: &mut String,
    mut write: impl FnMut(Node, &mut String) -> Result<()>,
) -> Result<()> {
    let [open, close] = if node.kind() == Kind::Object { ['{', '}'] } else { ['[', ']'] };
    out.push(open);
    for (index, child) in node.children().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        if let Some(name) = child.name() {
            text::write_string(out, &name);
            out.push(':');
        }
        write(child, out)?;
    }
    out.push(close);
    Ok(())
}

fn is_attribute(node: Node) -> bool {
    only_member(node)
        .is_some_and(|(tag, _)| ["S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS"].contains(&&*tag))
}

impl Wrappers {
    /// Appends the value as compact JSON without its wrappers.
    pub fn unwrap(self, node: Node, out: &mut String) -> Result<()> {
        self.write(node, 0, out)
    }

    fn write(self, node: Node, depth: usize, out: &mut String) -> Result<()> {
        if !node.kind().is_container() {
            out.push_str(node.source());
            return Ok(());
        } else if depth > DEEPEST {
            return Err(Error::reject(
                Code::LIMIT,
                format!("`unwrap` takes at most {DEEPEST} levels of nesting"),
            ));
        }
        let deeper = |child: Node, out: &mut String| self.write(child, depth + 1, out);
        let is_old_binary =
            matches!(self, Wrappers::MongoDb) && node.children().len() == 2 && node.get("$type").is_some();
        let wrapper = if is_old_binary {
            node.get("$binary").map(|bytes| ("$binary".into(), bytes))
        } else {
            only_member(node)
        };
        let Some((tag, inner)) = wrapper else { return write_children(node, out, deeper) };
        let plain = match (self, &*tag, inner.kind()) {
            (Wrappers::MongoDb, "$oid" | "$uuid" | "$binary", Kind::String) => inner,
            (Wrappers::MongoDb, "$binary", Kind::Object) if let Some(bytes) = inner.get("base64") => bytes,
            (Wrappers::MongoDb, "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal", _) => {
                return write_number(inner, out);
            }
            (Wrappers::MongoDb, "$date", _) => return write_date(inner, out),
            (Wrappers::DynamoDb, "S" | "B", Kind::String)
            | (Wrappers::DynamoDb, "BOOL", Kind::Boolean)
            | (Wrappers::DynamoDb, "SS" | "BS", Kind::Array) => inner,
            (Wrappers::DynamoDb, "N", Kind::String | Kind::Number) => return write_number(inner, out),
            (Wrappers::DynamoDb, "NS", Kind::Array) => return write_children(inner, out, write_number),
            (Wrappers::DynamoDb, "NULL", Kind::Boolean) => {
                out.push_str("null");
                return Ok(());
            }
            // An item's only attribute may itself be named M.
            (Wrappers::DynamoDb, "M", Kind::Object) | (Wrappers::DynamoDb, "L", Kind::Array)
                if inner.children().all(is_attribute) =>
            {
                return write_children(inner, out, deeper);
            }
            _ => return write_children(node, out, deeper),
        };
        plain.write_compact(out);
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let mongodb = Example::new("a MongoDB export", "format = 'mongodb'")
        .input(r#"{"json": {"n": {"$numberLong": "9007199254740993"}, "at": {"$date": {"$numberLong": "500"}}}}"#)
        .output("output", r#"{"json": {"n": 9007199254740993, "at": "1970-01-01T00:00:00.5Z"}}"#);
    let dynamodb = Example::new("a DynamoDB export", "format = 'dynamodb'")
        .input(r#"{"json": {"Item": {"price": {"N": "1.10"}, "size": {"M": {"S": {"NULL": true}}}, "tags": {"L": [{"S": "a"}]}}}}"#)
        .output("output", r#"{"json": {"Item": {"price": 1.10, "size": {"S": null}, "tags": ["a"]}}}"#);
    vec![mongodb, dynamodb]
}

register!("unwrap", Unwrap, examples);
