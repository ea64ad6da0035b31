//! The type wrappers in the exports of MongoDB and DynamoDB.

use jsonmill_sdk::json::{Children, Decimal, text};
use jsonmill_sdk::prelude::*;

#[derive(Clone, Copy)]
pub enum Wrappers {
    MongoDb,
    DynamoDb,
}

fn only_member(node: Node<'_>) -> Option<(std::borrow::Cow<'_, str>, Node<'_>)> {
    if node.children().len() != 1 {
        return None;
    }
    let member = node.children().next()?;
    Some((member.name()?, member))
}

fn refusal(node: Node, wanted: &str) -> Error {
    Error::reject(
        Code::BAD_VALUE,
        format!("{} at {} is not {wanted}", Error::excerpt(node.source()), node.location()),
    )
}

fn write_date(date: Node, out: &mut String) -> Result<()> {
    let millis = if date.kind() == Kind::Number { Some(date) } else { date.get("$numberLong") };
    let conversion = Conversion::new(Some(Type::Timestamp), millis.map(|_| "unix_ms"))?;
    match conversion.apply(millis.unwrap_or(date), &mut String::new()) {
        Ok(instant @ Value::Timestamp(_)) => instant.write_json(out),
        _ => return Err(refusal(date, "a time in the years 0 to 9999")),
    }
    Ok(())
}

fn is_attribute(node: Node) -> bool {
    only_member(node)
        .is_some_and(|(tag, _)| ["S", "N", "B", "BOOL", "NULL", "M", "L", "SS", "NS", "BS"].contains(&&*tag))
}

impl Wrappers {
    /// Appends the value as compact JSON without its wrappers. With `repairs`, a wrapped NaN or infinity
    /// becomes null, and it gives how many did.
    pub fn unwrap(self, node: Node, repairs: bool, out: &mut String) -> Result<u64> {
        let mut writer = Writer { wrappers: self, repairs, repaired: 0, enclosing: Vec::new(), out };
        writer.value(node)?;
        while let Some(container) = writer.enclosing.last_mut() {
            let Some(child) = container.children.next() else {
                writer.out.push(container.closing);
                writer.enclosing.pop();
                continue;
            };
            if std::mem::replace(&mut container.has_begun, true) {
                writer.out.push(',');
            }
            if let Some(name) = child.name() {
                text::write_string(writer.out, &name);
                writer.out.push(':');
            }
            if container.holds_numbers { writer.number(child)? } else { writer.value(child)? }
        }
        Ok(writer.repaired)
    }
}

/// Keeps its own stack, since the job chooses how deep a document may be.
struct Writer<'n, 'o> {
    wrappers: Wrappers,
    repairs: bool,
    repaired: u64,
    enclosing: Vec<Container<'n>>,
    out: &'o mut String,
}

/// An array or object whose children are being written.
struct Container<'n> {
    children: Children<'n>,
    closing: char,
    has_begun: bool,
    /// Its children are the bare digits of DynamoDB's `NS`.
    holds_numbers: bool,
}

impl<'n> Writer<'n, '_> {
    /// Writes a value, but of a plain container only the opening bracket.
    fn value(&mut self, node: Node<'n>) -> Result<()> {
        if !node.kind().is_container() {
            self.out.push_str(node.source());
            return Ok(());
        }
        // The first version of Extended JSON has the subtype beside the bytes.
        let is_old_binary = matches!(self.wrappers, Wrappers::MongoDb)
            && node.children().len() == 2
            && node.get("$type").is_some();
        let wrapper = if is_old_binary {
            node.get("$binary").map(|bytes| ("$binary".into(), bytes))
        } else {
            only_member(node)
        };
        let Some((tag, inner)) = wrapper else {
            self.open(node, false);
            return Ok(());
        };
        match (self.wrappers, &*tag, inner.kind()) {
            (Wrappers::MongoDb, "$oid" | "$uuid" | "$binary", Kind::String)
            | (Wrappers::DynamoDb, "S" | "B", Kind::String)
            | (Wrappers::DynamoDb, "BOOL", Kind::Boolean)
            | (Wrappers::DynamoDb, "SS" | "BS", Kind::Array) => inner.write_compact(self.out),
            (Wrappers::MongoDb, "$binary", Kind::Object) if let Some(bytes) = inner.get("base64") => {
                bytes.write_compact(self.out)
            }
            (Wrappers::MongoDb, "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal", _)
            | (Wrappers::DynamoDb, "N", Kind::String | Kind::Number) => self.number(inner)?,
            (Wrappers::MongoDb, "$date", _) => write_date(inner, self.out)?,
            (Wrappers::DynamoDb, "NS", Kind::Array) => self.open(inner, true),
            (Wrappers::DynamoDb, "NULL", Kind::Boolean) => self.out.push_str("null"),
            // An item's only attribute may itself be named M.
            (Wrappers::DynamoDb, "M", Kind::Object) | (Wrappers::DynamoDb, "L", Kind::Array)
                if inner.children().all(is_attribute) =>
            {
                self.open(inner, false)
            }
            _ => self.open(node, false),
        }
        Ok(())
    }

    fn open(&mut self, node: Node<'n>, holds_numbers: bool) {
        let [opening, closing] = if node.kind() == Kind::Object { ['{', '}'] } else { ['[', ']'] };
        self.out.push(opening);
        self.enclosing.push(Container {
            children: node.children(),
            closing,
            has_begun: false,
            holds_numbers,
        });
    }

    fn number(&mut self, digits: Node) -> Result<()> {
        let text = digits.as_str().unwrap_or(digits.source().into());
        if let Some(number) = Decimal::parse(&text) {
            number.write_json(self.out);
            return Ok(());
        }
        // The input's own repair has made a bare `NaN` null already.
        let is_non_finite = matches!(text.trim_start_matches(['-', '+']), "NaN" | "Infinity" | "null");
        if !is_non_finite {
            return Err(refusal(digits, "a number that JSON can hold"));
        } else if !self.repairs {
            return Err(refusal(
                digits,
                "a number that JSON can hold; `repair = true` on the input makes it null",
            ));
        }
        self.out.push_str("null");
        self.repaired += u64::from(digits.kind() != Kind::Null);
        Ok(())
    }
}
