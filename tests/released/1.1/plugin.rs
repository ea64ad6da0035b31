//! A plugin of each kind that release 1.1 has. It is built on that release's SDK and on today's.
//!
//! The SDK's structs are written with all of their fields and no `..`, as an author may have done.

#[path = "../1.0/plugin.rs"]
mod steps;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use jsonmill_sdk::connector::{
    AsObject, Database, Dialect, Listing, Object, Positions, Records, Sink, SinkPlan, Source, SourcePlan,
    Store, TableColumn, TableRows, Transaction, Upload,
};
use jsonmill_sdk::{Code, Error, Example, Result, Row, Type, Value, register};
use serde_json::{Value as Json, json};

/// Counts on from where the last run stopped. It rejects 4.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CounterOptions {
    /// The last number.
    last: i64,
    /// A file that gets the last committed number.
    receipt: Option<String>,
    /// It meets a passing fault before the number 2.
    #[serde(default)]
    stumbles: bool,
}

struct Counter {
    numbers: RangeInclusive<i64>,
    receipt: Option<PathBuf>,
    stumbles: bool,
}

impl Source for Counter {
    type Options = CounterOptions;

    fn plan(options: CounterOptions, plan: &mut SourcePlan) -> Result<Self> {
        plan.column("number", Type::Integer);
        plan.unit("tick");
        let done = match plan.resume().unwrap_or_default().get("count") {
            Some(text) => text.parse().map_err(Error::fail)?,
            None => 0,
        };
        let receipt = options.receipt.map(|name| plan.settings().locate(&name));
        Ok(Counter { numbers: done + 1..=options.last, receipt, stumbles: options.stumbles })
    }

    fn read(&mut self, out: &mut Records) -> Result<bool> {
        while !out.is_full() {
            if *self.numbers.start() == 2 && self.stumbles {
                self.stumbles = false;
                return Err(Error::transient("the counter is busy"));
            }
            let Some(number) = self.numbers.next() else { return Ok(false) };
            out.at("count", number as u64);
            if number == 4 {
                out.reject(Error::reject(Code::BAD_VALUE, "4 is unlucky"), &[Value::Integer(number)])?;
            } else {
                out.row(&[Value::Integer(number)])?;
            }
            out.reached("count", number);
        }
        Ok(true)
    }

    fn committed(&mut self, positions: &Positions) -> Result<()> {
        if let (Some(receipt), Some(count)) = (&self.receipt, positions.get("count")) {
            fs::write(receipt, count)?;
        }
        Ok(())
    }
}

/// Appends each row to a log, as a line of JSON.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct LogOptions {
    /// The log.
    file: String,
}

struct Log {
    file: PathBuf,
    object: AsObject,
    waiting: String,
    prepared: String,
}

impl Sink for Log {
    type Options = LogOptions;

    fn plan(options: LogOptions, plan: &SinkPlan) -> Result<Self> {
        let file = plan.settings().locate(&options.file);
        Ok(Log { file, object: plan.as_object(), waiting: String::new(), prepared: String::new() })
    }

    fn row(&mut self, row: &Row) -> Result<()> {
        self.object.write(row, &mut self.waiting);
        self.waiting.push('\n');
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        self.prepared = std::mem::take(&mut self.waiting);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.file)?;
        Ok(file.write_all(std::mem::take(&mut self.prepared).as_bytes())?)
    }

    fn count(&mut self) -> Result<Option<u64>> {
        Ok(Some(fs::read_to_string(&self.file).unwrap_or_default().lines().count() as u64))
    }
}

/// Loads a SQLite file through Python, which spares the tests another build of SQLite.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct DepotOptions {
    /// The file.
    file: String,
}

struct Depot {
    file: String,
}

/// Answers each line `[sql, parameters]` with a line that has the count of changes and the rows, or the error.
const SQL_SERVER: &str = r#"
import json, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
for line in sys.stdin:
    sql, parameters = json.loads(line)
    try:
        cursor = database.execute(sql, {str(number): value for number, value in enumerate(parameters, 1)})
        rows = [[None if cell is None else str(cell) for cell in row] for row in cursor]
        print(json.dumps({"changes": max(cursor.rowcount, 0), "rows": rows}), flush=True)
    except sqlite3.Error as error:
        print(json.dumps({"error": f"{error} in {sql}"}), flush=True)
"#;

impl Database for Depot {
    type Options = DepotOptions;
    type Transaction = DepotTransaction;

    fn plan(options: DepotOptions) -> Result<Self> {
        Ok(Depot { file: options.file })
    }

    fn dialect(&self) -> Dialect {
        let types = [
            ("string", "TEXT"),
            ("integer", "INTEGER"),
            ("number", "REAL"),
            ("bignumber", "TEXT"),
            ("boolean", "TEXT"),
            ("date", "TEXT"),
            ("timestamp", "TEXT"),
            ("json", "TEXT"),
        ];
        Dialect {
            name: format!("depot {}", self.file),
            schema: None,
            types: types.iter().map(|(ours, theirs)| (ours.to_string(), theirs.to_string())).collect(),
            name_bytes: Some(63),
            refuses_nul: true,
        }
    }

    fn begin(&self) -> Result<DepotTransaction> {
        let mut server = Command::new("python3")
            .args(["-c", SQL_SERVER, &self.file])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(server.stdout.take().expect("it is piped"));
        let mut transaction =
            DepotTransaction { file: self.file.clone(), server, answers, rows: Vec::new(), lock: None };
        transaction.execute("BEGIN", &[])?;
        Ok(transaction)
    }
}

type TextRows = Vec<Vec<Option<String>>>;

#[derive(serde::Deserialize, Default)]
#[serde(default)]
struct Answer {
    changes: u64,
    rows: TextRows,
    error: Option<String>,
}

struct DepotTransaction {
    file: String,
    server: Child,
    answers: BufReader<ChildStdout>,
    /// Those of the last query.
    rows: TextRows,
    lock: Option<File>,
}

impl DepotTransaction {
    fn ask(&mut self, sql: &str, parameters: Json) -> Result<Answer> {
        writeln!(self.server.stdin.as_ref().expect("it is piped"), "{}", json!([sql, parameters]))?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        let answer: Answer = serde_json::from_str(&line).map_err(Error::fail)?;
        match answer.error {
            Some(error) => Err(Error::fail(error)),
            None => Ok(answer),
        }
    }
}

impl Drop for DepotTransaction {
    fn drop(&mut self) {
        // Waiting closes the server's input, at whose end it rolls back.
        let _ = self.server.wait();
    }
}

impl Transaction for DepotTransaction {
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64> {
        // The host names the columns to analyze, which SQLite doesn't take.
        if sql.starts_with("ANALYZE") {
            return Ok(0);
        }
        Ok(self.ask(sql, json!(parameters))?.changes)
    }

    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()> {
        self.rows = self.ask(sql, json!(parameters))?.rows;
        Ok(())
    }

    fn next_rows(&mut self) -> Result<TextRows> {
        Ok(std::mem::take(&mut self.rows))
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let mut columns = Vec::new();
        for row in self.ask(&format!("PRAGMA table_info({table})"), json!([]))?.rows {
            let cell = |at: usize| row[at].clone().unwrap_or_default();
            columns.push(TableColumn { name: cell(1), declared: cell(2) });
        }
        Ok(if columns.is_empty() { None } else { Some(columns) })
    }

    fn create_schema(&mut self, _name: &str) -> Result<()> {
        Err(Error::fail("a depot has no schemas"))
    }

    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
        let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
        let places = Vec::from_iter((1..=columns.len()).map(|number| format!("${number}"))).join(", ");
        for row in rows.iter() {
            let texts = Json::from_iter(row.map(|value| value.text().map(|text| text.into_owned())));
            self.ask(&format!("INSERT INTO {table} ({names}) VALUES ({places})"), texts)?;
        }
        Ok(())
    }

    fn try_lock(&mut self, name: &str) -> Result<bool> {
        let letters = name.replace(|letter: char| !letter.is_alphanumeric(), "");
        let file = self.lock.insert(File::create(format!("{}.{letters}.lock", self.file))?);
        Ok(file.try_lock().is_ok())
    }

    fn commit(&mut self) -> Result<bool> {
        self.execute("COMMIT", &[])?;
        Ok(true)
    }
}

/// Holds files in the folder `shelf`, and lists them one to a page.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct ShelfOptions {}

struct Shelf;

fn on_shelf(name: &str) -> PathBuf {
    Path::new("shelf").join(name)
}

impl Store for Shelf {
    type Options = ShelfOptions;
    type Upload = ShelfUpload;

    fn open(_options: ShelfOptions) -> Result<Self> {
        Ok(Shelf)
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Listing> {
        let mut names = Vec::new();
        for bucket in fs::read_dir("shelf")? {
            let bucket = bucket?;
            for file in fs::read_dir(bucket.path())? {
                names.push(format!("{}/{}", bucket.file_name().display(), file?.file_name().display()));
            }
        }
        names.retain(|name| name.starts_with(prefix) && Some(name.as_str()) > page);
        let Some(first) = names.into_iter().min() else {
            return Ok(Listing { objects: Vec::new(), next_page: None });
        };
        Ok(Listing { objects: Vec::from_iter(self.find(&first)?), next_page: Some(first) })
    }

    fn find(&self, name: &str) -> Result<Option<Object>> {
        let Ok(content) = fs::read(on_shelf(name)) else { return Ok(None) };
        let sum: u64 = content.iter().map(|&byte| u64::from(byte)).sum();
        Ok(Some(Object { name: name.to_owned(), bytes: content.len() as u64, version: sum.to_string() }))
    }

    fn read(&self, object: &Object, bytes: Range<u64>) -> Result<Vec<u8>> {
        Ok(fs::read(on_shelf(&object.name))?[bytes.start as usize..bytes.end as usize].to_vec())
    }

    fn create(&self, name: &str) -> Result<ShelfUpload> {
        Ok(ShelfUpload { file: on_shelf(name), content: Vec::new() })
    }
}

struct ShelfUpload {
    file: PathBuf,
    content: Vec<u8>,
}

impl Upload for ShelfUpload {
    fn write(&mut self, part: &[u8]) -> Result<()> {
        self.content.extend_from_slice(part);
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        fs::create_dir_all(self.file.parent().expect("it is in a bucket"))?;
        Ok(fs::write(&self.file, &self.content)?)
    }
}

fn counter_examples() -> Vec<Example> {
    vec![Example::new("count", "last = 1").output("output", r#"{"number": 1}"#)]
}

fn log_examples() -> Vec<Example> {
    vec![Example::new("log a row", "file = 'rows.log'").input(r#"{"id": 1}"#)]
}

register!(source "counter", Counter, counter_examples);
register!(sink "log", Log, log_examples);
register!(database "depot", Depot);
register!(store "shelf", Shelf);
