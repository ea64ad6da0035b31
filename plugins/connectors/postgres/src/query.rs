//! The input: the rows of a query.

use jsonmill_sdk::connector::{Records, Source, SourcePlan};
use jsonmill_sdk::{Error, Result, Type, Value};
use postgres::types::{Kind, Type as Theirs};
use postgres::{Client, SimpleQueryRow};

use crate::cursor;
use crate::errors::failed_whole;
use crate::server::Server;

/// Rows may be of any size, so the first fetch takes few, and each one at most this many times as many as the last.
const FIRST_FETCH_ROWS: usize = 10;
const MOST_GROWTH: usize = 8;
const FETCH_BYTES: usize = 1 << 20;
/// About what the crate holds for a cell beside its text.
const CELL_BYTES: usize = 16;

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
    match theirs.kind() {
        Kind::Array(_) | Kind::Composite(_) => return Type::Json,
        Kind::Domain(base) => return column_type(base),
        _ => {}
    }
    match *theirs {
        Theirs::INT2 | Theirs::INT4 | Theirs::INT8 | Theirs::OID => Type::Integer,
        Theirs::FLOAT4 | Theirs::FLOAT8 => Type::Number,
        Theirs::NUMERIC => Type::BigNumber,
        Theirs::BOOL => Type::Boolean,
        Theirs::DATE => Type::Date,
        Theirs::TIMESTAMP | Theirs::TIMESTAMPTZ => Type::Timestamp,
        Theirs::JSON | Theirs::JSONB => Type::Json,
        _ => Type::String,
    }
}

/// The expression that gives a column as the text from which its type is read.
fn as_text(column: &str, theirs: &Theirs) -> String {
    match column_type(theirs) {
        Type::Json => format!("to_json({column})"),
        // `encode` breaks its lines.
        _ if *theirs == Theirs::BYTEA => format!("translate(encode({column}, 'base64'), chr(10), '')"),
        // The cast gives `true`, where the column itself would give `t`.
        Type::Boolean => format!("{column}::text"),
        _ => column.to_owned(),
    }
}

fn bytes_of(row: &SimpleQueryRow) -> usize {
    (0..row.len()).map(|at| CELL_BYTES + row.get(at).map_or(0, str::len)).sum()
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
            plan.column(column.name(), column_type(column.type_()));
            names.push(format!("c{number}"));
            cells.push(as_text(&format!("c{number}"), column.type_()));
        }
        if names.is_empty() {
            return Err(Error::option("query", "the query gives no columns"));
        }
        let sql = format!("SELECT {} FROM ({query}\n) AS query ({})", cells.join(", "), names.join(", "));
        Ok(Query { server, sql, client: None, waiting: Vec::new().into_iter(), count: FIRST_FETCH_ROWS })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        if self.waiting.len() == 0 && !self.fetch()? {
            return Ok(false);
        }
        while !out.is_full()
            && let Some(row) = self.waiting.next()
        {
            let values =
                Vec::from_iter((0..row.len()).map(|at| row.get(at).map_or(Value::Null, Value::String)));
            out.row(&values)?;
        }
        Ok(true)
    }
}

impl Query {
    fn open(&self) -> Result<Client> {
        let mut client = self.server.begin("READ ONLY")?;
        // The planner would otherwise favour the first rows of a cursor, and all are wanted.
        client.batch_execute("SET LOCAL cursor_tuple_fraction = 1").map_err(failed_whole)?;
        match cursor::open(&mut client, &self.sql, &[]) {
            Ok(()) => Ok(client),
            // An error in the query's data is none of a row that could be rejected.
            Err(error) if error.code().is_some() => Err(Error::fail(error)),
            Err(error) => Err(error),
        }
    }

    /// Gets the next rows, and says whether there were any.
    fn fetch(&mut self) -> Result<bool> {
        let client = match &mut self.client {
            Some(client) => client,
            None => self.client.insert(self.open()?),
        };
        // No error here is transient: a new query could give other rows, or the same again.
        let rows = cursor::fetch(client, self.count).map_err(Error::fail)?;
        if rows.is_empty() {
            return Ok(false);
        }
        let bytes: usize = rows.iter().map(bytes_of).sum();
        self.count = (FETCH_BYTES * rows.len() / bytes).clamp(1, self.count * MOST_GROWTH);
        self.waiting = rows.into_iter();
        Ok(true)
    }
}
