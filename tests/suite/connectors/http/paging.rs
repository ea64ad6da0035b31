//! Tokens in headers and bodies, `while`, and cursors that look back or have a format.

use std::sync::{Arc, Mutex};

use jsonmill_tests::{Outcome, Sandbox};
use serde_json::{Value as Json, json};

use super::{Server, ok, read, reading_job, run_in, sandbox, serve, serve_requests};

/// Gives these answers in turn.
fn pages(answers: Json) -> Server {
    serve(move |_, earlier| ok(answers[earlier].clone()))
}

#[test]
fn the_token_may_be_in_a_header() {
    let server = serve(|target, _| match target {
        "/a" => "200 OK\nx-next: b/c\n\n{\"data\":[1]}".into(),
        "/a?after=b%2Fc" => "200 OK\nx-next: \n\n{\"data\":[2]}".into(),
        _ => "404 Not Found\n\n".into(),
    });
    assert_eq!(read(&server, "next = { header = 'X-Next', param = 'after' }").succeeds().stdout, "1\n2\n");
    let mistyped = read(&server, "next = { header = 'X-Nxet', param = 'after' }").succeeds();
    assert!(mistyped.stderr.contains("no page has `x-nxet`"));
}

#[test]
fn a_token_in_the_body_keeps_its_type_and_the_rest_of_the_body() {
    let server = pages(json!([{ "data": [1], "next": "x\"y" }, { "data": [2], "next": 7 }, { "data": [3] }]));
    let options = "body = '{\"n\":1.10}'\nnext = { token = '$.next', body = '/v/after' }";
    assert_eq!(read(&server, options).succeeds().stdout, "1\n2\n3\n");
    let bodies = [r#"{"n":1.10}"#, r#"{"n":1.10,"v":{"after":"x\"y"}}"#, r#"{"n":1.10,"v":{"after":7}}"#];
    assert_eq!(server.bodies(), bodies);

    let stuck = serve(|_, _| ok(json!({ "data": [1], "next": "x" })));
    read(&stuck, options).fails(1, "comes round again");
}

#[test]
fn a_count_may_be_in_the_body() {
    let server = pages(json!([{ "data": [1, 2] }, { "data": [] }]));
    assert_eq!(read(&server, "body.from = 10\nnext.offset = '/from'").succeeds().stdout, "1\n2\n");
    assert_eq!(server.bodies(), [r#"{"from":10}"#, r#"{"from":12}"#]);
}

#[test]
fn a_wrong_next_is_refused_before_any_request() {
    let server = pages(json!([]));
    for (options, problem) in [
        ("next = { token = '$.n', body = '/after' }", "the request has none"),
        ("body = 'text'\nnext = { token = '$.n', body = '/after' }", "not JSON"),
        ("body.a = 1\nnext = { token = '$.n', body = '/a/b' }", "can hold nothing"),
        ("body.a = 1\nnext = { token = '$.n', body = 'after' }", "starts with `/`"),
        ("body.a = 1\nnext = { token = '$.n', body = '/b', param = 'b' }", "either `param` or `body`"),
        ("next = { token = '$.n', header = 'n', param = 'b' }", "`next` takes"),
        ("next = { while = '$.more' }", "`next` takes"),
        ("query.p = 'x'\nnext.page = 'p'", "whole number"),
    ] {
        read(&server, options).fails(2, problem);
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn only_false_ends_the_paging_under_while() {
    let after = |second: Json, next: &str| {
        let first = json!({ "data": [1], "next": "a", "more": true });
        read(
            &pages(json!([first, second, { "data": [3], "more": false }])),
            &format!("query.p = 1\nnext = {{ {next}, while = '$.more' }}"),
        )
    };
    let token = "token = '$.next', param = 'after'";
    assert_eq!(after(json!({ "data": [2], "next": "b", "more": false }), token).succeeds().stdout, "1\n2\n");
    assert_eq!(after(json!({ "data": [], "more": true }), "page = 'p'").succeeds().stdout, "1\n3\n");
    after(json!({ "data": [2], "next": "b" }), token)
        .fails(1, "page 2: the page has no true or false at `$.more`");
    after(json!({ "data": [2], "more": true }), token).fails(1, "says that more pages follow");
    after(json!({ "data": [], "more": true }), "offset = 'skip'").fails(1, "says that more pages follow");
}

#[test]
fn a_total_ends_the_paging_and_shows_a_skipped_first_page() {
    let server = serve_requests(|request| {
        let pages = [json!([1, 2]), json!([3]), json!([])];
        ok(json!({ "data": pages[request.number("p") as usize], "count": 3, "pages": "2" }))
    });
    for total in ["next.total_items = '$.count'", "next.total_pages = '$.pages'"] {
        let before = server.targets().len();
        let whole = read(&server, &format!("query.p = 0\nnext.page = 'p'\n{total}")).succeeds();
        assert_eq!(whole.stdout, "1\n2\n3\n");
        assert_eq!(server.targets()[before..], ["/a?p=0", "/a?p=1"]);
        let from_one = read(&server, &format!("query.p = 1\nnext.page = 'p'\n{total}")).succeeds();
        assert!(from_one.stderr.contains("but only 1 came"));
    }
    let too_low = pages(json!([{ "data": [1], "n": 0 }, { "data": [2], "n": 0 }, { "data": [] }]));
    assert_eq!(read(&too_low, "next = { offset = 'o', total_items = '$.n' }").succeeds().stdout, "1\n2\n");
    read(&server, "query.p = 0\nnext = { page = 'p', total_items = '$.cuont' }")
        .fails(1, "no count at `$.cuont`");
    read(&server, "next = { link = true, total_items = '$.count' }").fails(2, "`next` takes");
}

/// An API whose pages 1 and 2 are these, and that answers so for page 0 and for no number.
fn numbered(page_zero: String, unnumbered: Json) -> Server {
    serve(move |target, _| match target {
        "/a" => ok(json!({ "data": unnumbered })),
        "/a?p=0" => page_zero.clone(),
        "/a?p=1" => ok(json!({ "data": [1, 2, 3] })),
        "/a?p=2" => ok(json!({ "data": [4] })),
        _ => ok(json!({ "data": [] })),
    })
}

#[test]
fn a_page_before_the_first_is_not_lost() {
    for unnumbered in [json!([0]), json!([0, 1, 2, 3, 4]), json!(null)] {
        let server = numbered(ok(json!({ "data": [0] })), unnumbered);
        let refused = read(&server, "next.page = 'p'").fails(1, "with `p=0` or `p=1` in `url`");
        assert_eq!(refused.stdout, "");
    }
    let only_page_zero =
        serve(|target, _| ok(json!({ "data": if target == "/a?p=1" { vec![] } else { vec![0] } })));
    read(&only_page_zero, "next.page = 'p'").fails(1, "also has a page 0");
}

#[test]
fn an_api_that_starts_at_one_may_make_anything_of_page_zero() {
    let mut answers = vec!["400 Bad Request\n\n".to_owned(), "500 Negative Offset\n\n".to_owned()];
    // Nothing, the first page after a new record, all records, and the last page.
    for records in [json!([]), json!([9, 1, 2]), json!([1, 2, 3, 4]), json!([4])] {
        answers.push(ok(json!({ "data": records })));
    }
    for page_zero in answers {
        let outcome = read(&numbered(page_zero, json!([1, 2, 3])), "next.page = 'p'").succeeds();
        assert_eq!(outcome.stdout, "1\n2\n3\n4\n");
        assert!(!outcome.stderr.contains("warning"), "{}", outcome.stderr);
    }
}

#[test]
fn the_same_records_under_new_tokens_fail_soon() {
    for next in ["next.page = 'p'", "next = { token = '$.next', param = 'after' }"] {
        let server = serve(|_, earlier| ok(json!({ "data": [1, 2], "next": earlier })));
        read(&server, next).fails(1, "page 10: a page comes round again");
    }
}

#[test]
fn an_empty_page_that_names_itself_is_the_last() {
    let feed = || {
        pages(json!([{ "data": [1], "next": "a", "more": true }, { "data": [], "next": "a", "more": true }]))
    };
    let next = "next.token = '$.next'\nnext.param = 'after'";
    assert_eq!(read(&feed(), next).succeeds().stdout, "1\n");
    read(&feed(), &format!("{next}\nnext.while = '$.more'")).fails(1, "comes round again");
}

/// A list of `{id, at}` that is given from `since` on, in the query or the body.
struct Events {
    server: Server,
    records: Arc<Mutex<Vec<Json>>>,
    sandbox: Sandbox,
}

impl Events {
    fn new() -> Events {
        let records = Arc::new(Mutex::new(Vec::<Json>::new()));
        let shared = records.clone();
        let server = serve_requests(move |request| {
            let since = match request.method() {
                "POST" => request.json()["filter"]["since"].as_u64().unwrap_or(0),
                _ => request.number("since"),
            };
            let mut records = shared.lock().unwrap().clone();
            records.retain(|record| record["at"].as_u64().unwrap() >= since);
            ok(json!({ "data": records }))
        });
        Events { server, records, sandbox: sandbox() }
    }

    fn add(&self, id: u64, at: u64) {
        self.records.lock().unwrap().push(json!({ "id": id, "at": at }));
    }

    fn run(&self, options: &str) -> Outcome {
        let job = reading_job(&format!("cursor.path = '$.data[*].at'\n{options}"));
        run_in(&self.sandbox, &self.server, &format!("state = {{ name = 's', path = 's.state' }}\n{job}"))
    }

    /// The ids that a run delivers.
    fn ids(&self, options: &str) -> Vec<u64> {
        let rows = self.run(options).succeeds().stdout;
        rows.lines().map(|row| row.parse::<Json>().unwrap()["id"].as_u64().unwrap()).collect()
    }
}

#[test]
fn a_cursor_in_the_body_stays_a_number() {
    let events = Events::new();
    let options = "body.limit = 5\ncursor.body = '/filter/since'";
    events.add(1, 10);
    assert_eq!(events.ids(options), [1]);
    events.add(2, 20);
    assert_eq!(events.ids(options), [2]);
    assert_eq!(events.server.bodies(), [r#"{"limit":5}"#, r#"{"limit":5,"filter":{"since":10}}"#]);
    events.run("body.limit = 5\ncursor.body = '/since'").fails(2, "for another `cursor.body`");
}

#[test]
fn a_lookback_finds_late_records_and_repeats_none_even_when_it_grows() {
    let events = Events::new();
    let ids = |seconds: u32| {
        let cursor = "cursor.param = 'since'\ncursor.format = 'unix'\ncursor.start = '1970-01-01T00:01:40Z'";
        events.ids(&format!("{cursor}\ncursor.lookback_seconds = {seconds}"))
    };
    events.add(1, 800);
    events.add(2, 950);
    events.add(3, 1000);
    assert_eq!(ids(100), [1, 2, 3]);
    events.add(4, 920);
    assert_eq!(ids(100), [4]);
    events.add(5, 1300);
    assert_eq!(ids(500), [5]);
    events.add(6, 910);
    events.add(7, 1500);
    assert_eq!(ids(500), [6, 7]);
    assert_eq!(ids(500), [0; 0]);
    assert_eq!(ids(0), [0; 0]);
    assert_eq!(ids(500), [0; 0]);
    assert_eq!(events.server.each(|request| request.number("since")), [100, 900, 900, 900, 1000, 1500, 1500]);
}

#[test]
fn a_lookback_needs_times_and_a_job_that_can_take_records_again() {
    let events = Events::new();
    events.add(1, 1000);
    let cursor = "cursor.param = 'since'\ncursor.lookback_seconds = 5";
    events.run(cursor).fails(1, "`1000` is no time; say how times are spelled with `cursor.format`");
    events.run("cursor.param = 'since'\ncursor.format = 'unixs'").fails(2, "`unixs` is not");
    events.run("cursor.param = 'since'").succeeds();
    events.run(cursor).fails(2, "the state's cursor `1000` is no time");
    let whole_pages = events.sandbox.read("job.toml").replace("items = '$.data'", "");
    run_in(&events.sandbox, &events.server, &whole_pages).fails(2, "set `items`, or have all outputs merge");
}
