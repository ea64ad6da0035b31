//! The output: what it sends, which answers reject a row, and its keys.

use std::collections::HashSet;

use jsonmill_tests::{Outcome, Sandbox};
use serde_json::json;

use super::{Request, Server, ok, run_in, sandbox, serve, serve_bytes, serve_requests};

const CREATED: &str = "201 Created\n\nthanks";

/// Sends the rows `{"n":1}` and so on.
fn post_in(sandbox: &Sandbox, server: &Server, rows: usize, options: &str) -> Outcome {
    sandbox.write("in.csv", String::from_iter((1..=rows).map(|number| format!("{number}\n"))));
    let input = "[[input]]\npath = 'in.csv'\nheader = false\nnames = ['n']\ntypes.n = 'integer'";
    let url = if options.starts_with("url") { "" } else { "url = 'ORIGIN/in'" };
    run_in(sandbox, server, &format!("{input}\n[[output]]\nuse = 'http'\n{url}\n{options}"))
}

fn post(server: &Server, rows: usize, options: &str) -> Outcome {
    post_in(&sandbox(), server, rows, options)
}

fn keys(server: &Server) -> Vec<String> {
    server.each(|request| request.header("idempotency-key").unwrap().to_owned())
}

#[test]
fn it_sends_objects_values_or_arrays_in_order() {
    for (options, wanted) in [
        ("", vec![r#"POST /in {"n":1}"#, r#"POST /in {"n":2}"#, r#"POST /in {"n":3}"#]),
        ("batch_rows = 2", vec![r#"POST /in [{"n":1},{"n":2}]"#, r#"POST /in [{"n":3}]"#]),
        ("batch_rows = 3\nvalue = 'n'\nmethod = 'delete'", vec!["DELETE /in [1,2,3]"]),
        (
            "url = 'ORIGIN/in/{n}'\nvalue = 'n'\nmethod = 'PUT'",
            vec!["PUT /in/1 1", "PUT /in/2 2", "PUT /in/3 3"],
        ),
    ] {
        let server = serve(|_, _| CREATED.into());
        post(&server, 3, options).succeeds();
        assert_eq!(
            server.each(|request| [request.method(), request.target(), request.body()].join(" ")),
            wanted
        );
        assert!(server.each(|request| request.header("content-type") == Some("application/json"))[0]);
        assert_eq!(HashSet::<String>::from_iter(keys(&server)).len(), wanted.len());
        assert_eq!(server.connections(), 1);
    }
}

#[test]
fn a_retry_keeps_its_key_and_a_409_after_it_may_pass() {
    let server = serve(|_, earlier| match earlier {
        1 => String::new(),
        2 => "409 Conflict\n\nin progress".into(),
        4 => "409 Conflict\n\nit exists".into(),
        _ => CREATED.into(),
    });
    let sandbox = sandbox();
    post_in(&sandbox, &server, 3, "value = 'n'\n[rejects]\npath = 'rejects.jsonl'").succeeds();
    assert_eq!(server.bodies(), ["1", "2", "2", "2", "3"]);
    let keys = keys(&server);
    assert!(keys[1] == keys[2] && keys[1] == keys[3] && keys[1] != keys[4]);
    assert_eq!(sandbox.rows("rejects.jsonl").len(), 1);
    assert!(sandbox.read("rejects.jsonl").contains("409 Conflict: it exists"));

    let stuck =
        serve(|_, earlier| if earlier == 0 { "503 No\n\n".into() } else { "409 Conflict\n\n".into() });
    post(&stuck, 1, "retries = 1\n[rejects]").fails(1, "status 409 Conflict (tried 2 times)");
}

#[test]
fn a_refused_batch_is_split_to_find_its_bad_rows() {
    fn status(request: &Request) -> &'static str {
        let rows = request.json().as_array().unwrap().clone();
        if rows.len() > 4 {
            "413 Too Large"
        } else if rows.contains(&json!(3)) {
            "422 Unprocessable"
        } else if rows.contains(&json!(10)) {
            "400 Bad Request"
        } else {
            "200 OK"
        }
    }
    // Two outages fall into the splitting of one batch. With one retry, each must have a count of its own.
    let is_down = |request: &Request| [2, 5].contains(&request.earlier);
    let server = serve_requests(move |request| {
        format!("{}\n\nwhy", if is_down(request) { "503 No" } else { status(request) })
    });
    let sandbox = sandbox();
    post_in(
        &sandbox,
        &server,
        10,
        "value = 'n'\nbatch_rows = 8\nretries = 1\n[rejects]\npath = 'rejects.jsonl'",
    )
    .succeeds();

    let taken = server.each(|request| {
        if is_down(request) || status(request) != "200 OK" {
            String::new()
        } else {
            request.body().to_owned()
        }
    });
    assert_eq!(taken.concat(), "[1,2][4][5,6,7,8][9]");
    assert_eq!(HashSet::<String>::from_iter(keys(&server)).len(), taken.len() - 2);
    let rejects = sandbox.read("rejects.jsonl");
    let rejects = Vec::from_iter(rejects.lines());
    assert_eq!(rejects.len(), 2);
    for (reject, wanted) in rejects.iter().zip([r#"{"n":3}"#, r#"{"n":10}"#]) {
        assert!(
            reject.contains(wanted) && reject.contains("bad_value") && reject.contains(": why"),
            "{reject}"
        );
    }
}

#[test]
fn each_row_has_all_its_retries() {
    let server =
        serve(|_, earlier| if earlier % 2 == 0 { "429 Slow Down\n\n".into() } else { CREATED.into() });
    post(&server, 3, "value = 'n'\nretries = 1").succeeds();
    assert_eq!(server.bodies(), ["1", "1", "2", "2", "3", "3"]);
}

#[test]
fn a_wrong_setting_stops_it_at_once() {
    for (answer, options, problem, requests) in [
        ("404 Not Found\n\nno such list", "[rejects]", "404 Not Found: no such list", 1),
        ("200 OK\n\n{\"ok\":false}", "ok = 'json.ok'\n[rejects]", "doesn't meet `ok`", 1),
        ("400 Bad Request\n\nno name", "", "no name", 1),
        ("400 Bad Request\n\nno name", "[rejects]", "in a row", 100),
    ] {
        let server = serve(|_, _| answer.into());
        post(&server, 500, options).fails(1, problem);
        assert_eq!(server.targets().len(), requests, "{problem}");
    }
}

#[test]
fn ok_needs_json_only_if_it_looks_there() {
    let in_latin_1 = serve_bytes(|_, _| b"201 Created\n\ncr\xe9\xe9".into());
    post(&in_latin_1, 1, "ok = 'status = 201'").succeeds();
    post(&in_latin_1, 1, "ok = 'json.ok'").fails(1, "not UTF-8");
    post(&serve(|_, _| ok(json!({ "ok": true }))), 1, "ok = 'json.ok'").succeeds();
}

#[test]
fn a_redirect_keeps_the_body_and_the_key_within_the_origin() {
    let other = serve(|_, _| CREATED.into());
    let away = format!("308 Moved\nlocation: {}/in\n\n", other.origin);
    let server = serve(move |target, _| match target {
        "/in" => "307 Moved\nlocation: /new\n\n".into(),
        "/away" => away.clone(),
        _ => CREATED.into(),
    });
    post(&server, 1, "").succeeds();
    assert_eq!(server.bodies(), [r#"{"n":1}"#; 2]);
    assert_eq!(keys(&server)[0], keys(&server)[1]);
    post(&server, 1, "url = 'ORIGIN/away'").fails(1, "first origin alone");
    assert_eq!(other.connections(), 0);
}

#[test]
fn a_login_page_or_a_mixed_status_is_no_delivery() {
    let guarded = serve(|target, _| match target {
        "/in" => "302 Found\nlocation: /login\n\n".into(),
        _ => "200 OK\ncontent-type: text/html; charset=utf-8\n\n<form>".into(),
    });
    post(&guarded, 1, "").fails(1, "/login, which may ask for a login");
    post(&guarded, 1, "url = 'ORIGIN/form'").succeeds();

    let mixed = serve(|_, _| "207 Multi-Status\n\n{\"failed\":0}".into());
    post(&mixed, 2, "batch_rows = 2").fails(1, "only a part");
    post(&mixed, 2, "batch_rows = 2\nok = 'json.failed = 0'").succeeds();
}
