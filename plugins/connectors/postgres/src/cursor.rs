//! A query's rows as text, some at a time. It needs a transaction.

use jsonmill_sdk::Result;
use postgres::types::{ToSql, Type};
use postgres::{Client, SimpleQueryMessage, SimpleQueryRow};

use crate::errors::failed;

/// Gives how many rows the statement has changed.
pub fn execute(client: &mut Client, sql: &str, parameters: &[String]) -> Result<u64> {
    let parameters = Vec::from_iter(parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)));
    client.execute_typed(sql, &parameters).map_err(failed)
}

pub fn open(client: &mut Client, query: &str, parameters: &[String]) -> Result<()> {
    execute(client, &format!("DECLARE jsonmill NO SCROLL CURSOR FOR {query}"), parameters).map(drop)
}

/// It closes the cursor once that gives no more.
pub fn fetch(client: &mut Client, count: usize) -> Result<Vec<SimpleQueryRow>> {
    let messages = client.simple_query(&format!("FETCH {count} FROM jsonmill")).map_err(failed)?;
    let mut rows = Vec::new();
    for message in messages {
        if let SimpleQueryMessage::Row(row) = message {
            rows.push(row);
        }
    }
    if rows.is_empty() {
        client.batch_execute("CLOSE jsonmill").map_err(failed)?;
    }
    Ok(rows)
}
