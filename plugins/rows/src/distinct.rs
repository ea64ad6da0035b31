use std::hash::{BuildHasher, RandomState};

use jsonmill_sdk::json::{Key, Scanner};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Keeps the first row for each value, and counts the others as dropped.
///
/// Values compare by meaning: `7` equals `7.0`, but not `"7"`.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns to compare. Default: all.
    by: Option<Vec<String>>,
}

#[derive(Clone)]
struct Distinct {
    by: Vec<Column>,
    open: Option<Column>,
    scanner: Scanner,
    key: Vec<u8>,
    /// Keys are kept as 128 bits of SipHash under random keys, so that memory doesn't grow with
    /// their length. No input can aim at a collision, and chance gives one in 2^128 pairs.
    hashers: [RandomState; 2],
    seen: foldhash::HashSet<[u64; 2]>,
    port: Port,
}

impl Step for Distinct {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        plan.in_order();
        if options.by.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::option("by", "`by` is empty; leave it out to compare all columns"));
        }
        let open = if options.by.is_none() { plan.open_columns(&[]) } else { None };
        let names =
            options.by.unwrap_or_else(|| plan.fields().iter().map(|field| field.name().to_owned()).collect());
        let by = names.iter().map(|name| plan.column(name)).collect::<Result<_>>()?;
        let (scanner, (key, hashers, seen)) = (Scanner::new().with_depth(usize::MAX), Default::default());
        Ok(Distinct { by, open, scanner, key, hashers, seen, port: plan.port("output", Columns::input())? })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.key.clear();
        self.by.iter().for_each(|&column| row.get(column).write_key(&mut self.key));
        if let Some(Value::Json(object)) = self.open.map(|column| row.get(column)) {
            // A column that a row lacks is null, so a null one must add nothing either.
            let members = self.scanner.scan(object.as_str()).map_err(Error::fail)?.sorted_members();
            for member in members.into_values().filter(|member| member.kind() != Kind::Null) {
                let Some(Key::Name(name)) = member.key() else { continue };
                [name, member.source()]
                    .iter()
                    .for_each(|json| Value::Json(JsonText::trusted(json)).write_key(&mut self.key));
            }
        }
        if self.seen.insert(self.hashers.each_ref().map(|hasher| hasher.hash_one(&self.key))) {
            return out.pass(self.port);
        }
        out.count_dropped();
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("the first row for each id", "by = ['id']")
        .input(r#"{"id": "b", "v": 1} {"id": "a", "v": 2} {"id": "b", "v": 3}"#)
        .output("output", r#"{"id": "b", "v": 1} {"id": "a", "v": 2}"#);
    vec![example]
}

register!("distinct", Distinct, examples);
