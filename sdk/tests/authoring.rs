//! The author's API, and what it says to the mistakes that authors make.

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::testing::run;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoOptions {}

#[derive(Clone)]
struct Shares {
    order: DocumentColumn,
    amounts: Path,
    port: Port,
}

impl Step for Shares {
    type Options = NoOptions;

    fn plan(_: NoOptions, plan: &mut Plan) -> Result<Self> {
        let columns = Columns::new().with("amount", Type::BigNumber).with("share", Type::Number);
        Ok(Shares {
            order: plan.document("json")?,
            amounts: parse_path("$.lines[*].amount")?,
            port: plan.port("output", columns)?,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let order = row.document(self.order)?;
        let total =
            order.fold(&self.amounts, 0.0, |sum, found| Ok(sum + found.node()?.as_f64().unwrap_or(0.0)))?;
        order.for_each(&self.amounts, out, |found, out| match found.node()?.as_f64() {
            Some(amount) => out.emit(self.port, (found, amount / total)),
            None => out.reject_part(Error::reject(Code::BAD_VALUE, "not a number"), found),
        })?;
        Ok(())
    }
}

register!("shares", Shares);

#[test]
fn a_document_is_summed_and_split_with_one_part_rejected() {
    let order = r#"{"json": {"lines": [{"amount": 1.00}, {"amount": "x"}, {"amount": 3}]}}"#;
    let ports = run("shares", "", order).unwrap();
    assert_eq!(ports.rows("output"), [r#"{"amount":1.00,"share":0.25}"#, r#"{"amount":3,"share":0.75}"#]);
    assert_eq!(ports.reject_codes(), ["bad_value"]);
}

#[derive(Clone, Copy, PartialEq, serde::Deserialize, schemars::JsonSchema)]
enum Mistake {
    None,
    WritesLate,
    KeepsState,
    NeverEnds,
    TooFewValues,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct CountOptions {
    mistake: Mistake,
}

#[derive(Clone)]
struct Count {
    mistake: Mistake,
    port: Port,
    last: Option<Origin>,
    rows: usize,
}

impl Step for Count {
    type Options = CountOptions;

    fn plan(CountOptions { mistake }: CountOptions, plan: &mut Plan) -> Result<Self> {
        if mistake == Mistake::None {
            plan.hold_rows();
        }
        let port = plan.port("output", Columns::new().with("what", Type::String).with("n", Type::Integer))?;
        Ok(Count { mistake, port, last: None, rows: 0 })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.last = Some(row.origin());
        self.rows += 1;
        match self.mistake {
            Mistake::None | Mistake::WritesLate => Ok(()),
            Mistake::KeepsState => out.emit(self.port, ("row", self.rows)),
            Mistake::NeverEnds => out.row(self.port).push_all(["row", "1"]),
            Mistake::TooFewValues => out.emit(self.port, ["row"]),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        match (self.mistake, self.last) {
            (Mistake::None | Mistake::WritesLate, Some(last)) => {
                out.emit_held(self.port, last, ("rows", self.rows))
            }
            _ => Ok(()),
        }
    }
}

const ROWS: &str = r#"{"a": 1} {"a": 2}"#;

fn examples() -> Vec<Example> {
    let numbered = r#"{"what": "row", "n": 1} {"what": "row", "n": 2}"#;
    vec![Example::new("number rows", "mistake = 'KeepsState'").input(ROWS).output("output", numbered)]
}

register!("count", Count, examples);

#[test]
fn a_step_that_holds_rows_writes_after_the_last() {
    assert_eq!(run("count", "mistake = 'None'", ROWS).unwrap().rows("output"), [r#"{"what":"rows","n":2}"#]);
}

#[test]
fn a_wrong_write_fails_with_its_cure() {
    for (mistake, cure) in [("WritesLate", "plan.hold_rows()"), ("TooFewValues", "[`what`, `n`]")] {
        let error = run("count", &format!("mistake = '{mistake}'"), ROWS).unwrap_err().to_string();
        assert!(error.contains(cure), "{error}");
    }
}

#[test]
fn a_row_that_is_never_ended_gets_a_warning() {
    let ports = run("count", "mistake = 'NeverEnds'", ROWS).unwrap();
    assert!(ports.rows("output").is_empty() && ports.warnings()[0].contains("`end()`"));
}

#[test]
#[should_panic(expected = "plan.in_order()")]
fn examples_find_state_that_the_plan_hides() {
    jsonmill_sdk::testing::examples();
}

#[test]
fn only_whole_numbers_give_an_integer() {
    let values =
        [Value::String(" 4.2e1"), Value::Number(42.0), Value::Number(1.5), Value::Boolean(true), Value::Null];
    assert_eq!(values.map(Value::to_i64), [Some(42), Some(42), None, None, None]);
}

#[test]
fn a_panic_in_the_sdk_itself_stays_inside_the_plugin() {
    use jsonmill_abi::{Values, View};
    use jsonmill_runtime::batch::{Array, Batch, Schema};
    use jsonmill_runtime::driver::{Nowhere, Plugin, Rows, linked_library};
    use jsonmill_runtime::protocol::{Input, Request};

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct NoOptions {}

    #[derive(Clone)]
    struct Reader;

    impl Step for Reader {
        type Options = NoOptions;

        fn plan(_: NoOptions, plan: &mut Plan) -> Result<Self> {
            plan.column("json").map(|_| Reader)
        }

        fn row(&mut self, _: &Row, _: &mut Output) -> Result<()> {
            Ok(())
        }
    }

    register!("reader", Reader);

    let schema = Schema { fields: vec![jsonmill_sdk::Field::new("json", None)], open: false };
    let request = Request {
        options: serde_json::json!({}),
        inputs: vec![Input { name: String::new(), schema }],
        ..Request::default()
    };
    let plugins = Plugin::list(linked_library()).unwrap();
    let plugin = plugins.iter().find(|plugin| plugin.description.name == "reader").unwrap();
    let plan = plugin.plan(&request, &Default::default(), false).unwrap();

    let mut column = Array::from_values(Type::Json, [Value::String("1")]).0;
    column.flags = 0;
    column.values = Values::Views(vec![View::new("a text in no buffer", 9, 0)].into());
    let batch = Batch { origins: vec![Default::default()].into(), columns: vec![Array(column)] };
    let given =
        plan.start().unwrap().process(Rows { input: 0, batch: &batch, position: 0 }, &mut Nowhere::default());
    assert!(given.unwrap().notes.failure.unwrap().message.contains("panicked"));
}

#[test]
fn an_example_has_typed_columns_a_file_and_a_side_input_without_a_field() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Options {
        words: String,
    }

    #[derive(Clone)]
    struct Teller(String, Port);

    impl Step for Teller {
        type Options = Options;
        const SIDE_INPUTS: &[&str] = &["table"];

        fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
            let side = plan.side_input("table")?.field("price")?.type_name();
            let told =
                format!("{} {} {side}", plan.read_file(&options.words)?, plan.field("day")?.type_name());
            Ok(Teller(told, plan.port("output", Columns::new().with("told", Type::String))?))
        }

        fn row(&mut self, _: &Row, out: &mut Output) -> Result<()> {
            out.emit(self.1, [&self.0])
        }
    }

    register!("teller", Teller);

    let example = Example::new("", "words = 'words.txt'\ntable = 'prices'")
        .file("words.txt", "types:")
        .column_type("day", "date")
        .column_type("price", "decimal(6,2)")
        .input(r#"{"day": "2026-01-31"}"#)
        .side_input("table", r#"{"price": 1.5}"#);
    let ports = jsonmill_sdk::testing::run_example("teller", &example).unwrap();
    assert_eq!(ports.rows("output"), [r#"{"told":"types: date decimal(6,2)"}"#]);
}

#[test]
fn texts_of_every_length_come_back_from_an_array() {
    let texts = Vec::from_iter((0..=26).map(|length| &"abcdefghijklmnopqrstuvwxyz"[..length]));
    let array =
        jsonmill_runtime::batch::Array::from_values(Type::String, texts.iter().copied().map(Value::String));
    for (index, text) in texts.into_iter().enumerate() {
        assert_eq!(array.get(index).text().as_deref(), Some(text));
    }
}

#[test]
fn a_step_that_takes_many_rows_gets_each_with_its_own_values() {
    #[derive(Clone)]
    struct Doubler(Column, Port);

    impl Step for Doubler {
        type Options = NoOptions;

        fn plan(_: NoOptions, plan: &mut Plan) -> Result<Self> {
            Ok(Doubler(
                plan.column("n")?,
                plan.port("output", Columns::input().with("twice", Type::Integer))?,
            ))
        }

        fn row(&mut self, _: &Row, _: &mut Output) -> Result<()> {
            Err(Error::fail("`rows` takes its place"))
        }

        fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
            let &mut Doubler(column, port) = self;
            let doubled = Vec::from_iter(rows.values(column).iter().map(|n| Some(n.to_i64()? * 2)));
            rows.for_each(out, |row, out| match doubled[row.index()] {
                Some(twice) => out.emit(port, [twice]),
                None => Err(Error::reject(Code::BAD_VALUE, "not a number")),
            })
        }
    }

    register!("doubler", Doubler);

    let ports = run("doubler", "", r#"{"n": 1} {"n": true} {"n": 3}"#).unwrap();
    assert_eq!(ports.rows("output"), [r#"{"n":1,"twice":2}"#, r#"{"n":3,"twice":6}"#]);
    assert_eq!(ports.reject_codes(), ["bad_value"]);
}
