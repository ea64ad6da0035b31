//! Puts other texts in place of stored ones, with one statement however many there are.

use jsonmill_sdk::spill::Sorter;
use jsonmill_sdk::{Type, Value};

use super::drain;
use crate::Result;
use crate::load::database::{Insertion, SqlSession, StoredColumn, plain_column};

const RESPELLED: &str = "_jsonmill_respelled";

/// Gives the text that should stand in place of a stored one, or `None` to leave it.
pub type Respelling<'r> = &'r dyn Fn(&str) -> Result<Option<String>>;

/// Puts each pair's new text in place of its old one, and gives how many rows that has changed. With a parameter, only
/// the rows whose `name` is that text count.
pub fn replace_texts(
    mut pairs: Sorter,
    table: &str,
    column: &str,
    name: &[&str],
    session: &mut SqlSession,
) -> Result<u64> {
    let names = ["_jsonmill_old", "_jsonmill_new"];
    session.execute(
        &format!("CREATE TEMPORARY TABLE {RESPELLED} (_jsonmill_old text, _jsonmill_new text)"),
        &[],
    )?;
    let columns = names.map(|name| plain_column(name, Type::String));
    let targets = names.map(|name| StoredColumn { name: name.to_owned(), declared: "text".to_owned() });
    session.insert(
        &Insertion {
            table: RESPELLED,
            columns: &columns,
            targets: &targets,
            key: &[],
            has_spelled_timestamps: false,
        },
        &mut |take| {
            drain(&mut pairs, |old, new| {
                take(&[
                    Value::String(&String::from_utf8_lossy(old)),
                    Value::String(&String::from_utf8_lossy(new)),
                ])
            })
        },
    )?;
    let condition = if name.is_empty() { "" } else { " AND name = $1" };
    let update = format!(
        "UPDATE {table} SET {column} = _jsonmill_new FROM {RESPELLED} WHERE {column} = _jsonmill_old{condition}"
    );
    let rows = session.execute(&update, name)?;
    session.execute(&format!("DROP TABLE {RESPELLED}"), &[])?;
    Ok(rows)
}
