//! The input: the rows of a query.

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::{Error, Result, Type, Value};
use postgres::types::{Kind, Type as Theirs};
use postgres::{Client, SimpleQueryRow};

use crate::cursor;
use crate::errors::failed_whole;
use crate::server::Server;

/// Streams the rows of a PostgreSQL query, with their types.
#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Options {
    /// A connection string of libpq. The `PG*` variables fill in what it leaves out.
    url: Option<String>,
    /// One SELECT.
    query: String,
}

pub struct Query {
    server: Server,
    /// Gives each column as text.
    sql: String,
    client: Option<Client>,
    waiting: std::vec::IntoIter<SimpleQueryRow>,
    /// How many rows to fetch next, by the size of the last ones.
    count: usize,
}

fn column_type(theirs: &Theirs) -> Type {
    match (theirs, theirs.kind()) {
        (&Theirs::INT2 | &Theirs::INT4 | &Theirs::INT8 | &Theirs::OID, _) => Type::Integer,
        (&Theirs::FLOAT4 | &Theirs::FLOAT8, _) => Type::Number,
        (&Theirs::NUMERIC, _) => Type::BigNumber,
        (&Theirs::BOOL, _) => Type::Boolean,
        (&Theirs::DATE, _) => Type::Date,
        (&Theirs::TIMESTAMP | &Theirs::TIMESTAMPTZ, _) => Type::Timestamp,
        (&Theirs::JSON | &Theirs::JSONB, _) | (_, Kind::Array(_) | Kind::Composite(_)) => Type::Json,
        (_, Kind::Domain(base)) => column_type(base),
        _ => Type::String,
    }
}

impl Source for Query {
    type Options = Options;

    fn plan(options: Options, plan: &mut SourcePlan) -> Result<Self> {
        let server = Server::parse(options.url.as_deref())?;
        let query = options.query.trim().trim_end_matches(';');
        // The crate prepares statements by name here, so the transaction is never ended: a pooler then drops them.
        let mut client = server
            .begin("READ ONLY")
            .map_err(|error| error.context(format!("can't connect to {}", server.name())))?;
        let statement = client.prepare(query).map_err(|error| failed_whole(error).about("query"))?;
        let mut names = Vec::new();
        let mut cells = Vec::new();
        for (number, column) in statement.columns().iter().enumerate() {
            let ours = column_type(column.type_());
            plan.column(column.name(), ours);
            names.push(format!("c{number}"));
            cells.push(match (ours, column.type_()) {
                (Type::Json, _) => format!("to_json(c{number})"),
                (_, &Theirs::BYTEA) => format!("translate(encode(c{number}, 'base64'), chr(10), '')"),
                (Type::Boolean, _) => format!("c{number}::text"),
                _ => format!("c{number}"),
            });
        }
        if names.is_empty() {
            return Err(Error::option("query", "the query gives no columns"));
        }
        let sql = format!("SELECT {} FROM ({query}\n) AS query ({})", cells.join(", "), names.join(", "));
        Ok(Query { server, sql, client: None, waiting: Vec::new().into_iter(), count: 10 })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        const FETCH_BYTES: usize = 1 << 20;
        let client = match &mut self.client {
            Some(client) => client,
            None => {
                let mut client = self.server.begin("READ ONLY")?;
                client.batch_execute("SET LOCAL cursor_tuple_fraction = 1").map_err(failed_whole)?;
                // An error in the query's data is none of a row that could be rejected.
                let whole = |error: Error| if error.code().is_some() { Error::fail(error) } else { error };
                cursor::open(&mut client, &self.sql, &[]).map_err(whole)?;
                self.client.insert(client)
            }
        };
        if self.waiting.len() == 0 {
            // No error here is transient: a new query could give other rows, or the same again.
            let rows = cursor::fetch(client, self.count).map_err(Error::fail)?;
            if rows.is_empty() {
                return Ok(false);
            }
            let bytes: usize = rows
                .iter()
                .flat_map(|row| (0..row.len()).map(|at| 16 + row.get(at).map_or(0, str::len)))
                .sum();
            (self.count, self.waiting) =
                ((FETCH_BYTES * rows.len() / bytes).clamp(1, self.count * 8), rows.into_iter());
        }
        while !out.is_full()
            && let Some(row) = self.waiting.next()
        {
            out.row(&Vec::from_iter(
                (0..row.len()).map(|at| row.get(at).map_or(Value::Null, Value::String)),
            ))?;
        }
        Ok(true)
    }
}
