//! The highest value that a run has seen, for the next to start from.

use std::cmp::Ordering;

use jsonmill_sdk::connector::{Records, SourcePlan};
use jsonmill_sdk::json::{Decimal, Node, Path};
use jsonmill_sdk::{Conversion, Error, Literal, Result, Type, Value, parse_path};
use url::Url;

use crate::paging::scalar;
use crate::set_parameter;

const PART: &str = "cursor";

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// Where the values are in a page, such as `$.data[*].updated_at`.
    path: String,
    /// The parameter that takes the highest of them.
    param: String,
    /// What the first run sends. Default: nothing.
    start: Option<Literal>,
}

pub struct Cursor {
    path: Path,
    /// As the API spells it.
    highest: Option<String>,
}

/// What is finer than a microsecond is cut, which at worst brings a record again.
fn instant(text: &str) -> Option<i64> {
    let conversion = Conversion::declared(Some(Type::Timestamp.into()), None, Some(true)).ok()?;
    match conversion.apply(Value::String(text), &mut String::new()) {
        Ok(Value::Timestamp(micros)) => Some(micros),
        _ => None,
    }
}

fn compare(left: &str, right: &str) -> Ordering {
    match (Decimal::parse(left).zip(Decimal::parse(right)), instant(left).zip(instant(right))) {
        (Some((left, right)), _) => left.cmp(&right),
        (_, Some((left, right))) => left.cmp(&right),
        _ => left.cmp(right),
    }
}

impl Cursor {
    pub fn plan(options: Options, first: &mut Url, plan: &mut SourcePlan) -> Result<Cursor> {
        let mut stored =
            plan.resume().ok_or_else(|| Error::option("cursor", "`cursor` needs a [state] section"))?;
        let highest = stored.remove(PART);
        let start = options.start.as_ref().and_then(|start| start.value().text());
        if let Some(since) = highest.as_deref().or(start.as_deref()) {
            set_parameter(first, &options.param, since);
        }
        Ok(Cursor { path: parse_path(&options.path)?, highest })
    }

    pub fn observe(&mut self, root: Node) -> Result<()> {
        for node in self.path.matches(root) {
            if let Some(value) = scalar(node)?
                && self.highest.as_ref().is_none_or(|highest| compare(&value, highest).is_gt())
            {
                self.highest = Some(value);
            }
        }
        Ok(())
    }

    /// Pages need not come in the cursor's order, so this is for after the last.
    pub fn store(&self, out: &mut Records) {
        self.highest.iter().for_each(|highest| out.reached(PART, highest));
    }
}
