//! The step: a request for each row.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use jsonmill_tests::{Outcome, Sandbox};
use serde_json::json;

use super::{SECRET, Server, cut, ok, run_in, sandbox, serve, serve_requests};

/// The rows have these values in `id`.
fn ask_in(sandbox: &Sandbox, server: &Server, ids: &[&str], options: &str) -> Outcome {
    sandbox.write("in.csv", format!("id\n{}\n", ids.join("\n")));
    let url = if options.starts_with("url") { "" } else { "url = 'ORIGIN/items/{id}'" };
    run_in(sandbox, server, &format!("[[input]]\npath = 'in.csv'\n[[step]]\nuse = 'http'\n{url}\n{options}"))
}

fn ask(server: &Server, ids: &[&str], options: &str) -> Outcome {
    ask_in(&sandbox(), server, ids, options)
}

const ONLY_ANSWERS: &str = "[[output]]\npath = '-'\nvalue = 'response'";

#[test]
fn eight_rows_are_asked_at_once_with_one_token_and_keep_their_order() {
    // No request is answered until eight are there.
    let arrived = Mutex::new(0);
    let all_there = Condvar::new();
    let server = serve_requests(move |request| {
        if request.path() == "/token" {
            return ok(json!({ "access_token": "fetched-0" }));
        }
        let mut count = arrived.lock().unwrap();
        *count += 1;
        all_there.notify_all();
        let waited =
            all_there.wait_timeout_while(count, Duration::from_secs(20), |count| *count < 8).unwrap().1;
        if waited.timed_out() { "400 Alone\n\n".into() } else { ok(json!([request.path()])) }
    });
    let ids = Vec::from_iter((0..40).map(|id| id.to_string()));
    let auth = "auth = { token_url = 'ORIGIN/token', client_id = 'c', client_secret = '${env:SECRET}' }";
    let rows =
        ask(&server, &Vec::from_iter(ids.iter().map(String::as_str)), &format!("output = 'it'\n{auth}"))
            .succeeds()
            .stdout;
    assert_eq!(
        rows,
        String::from_iter(ids.iter().map(|id| format!("{{\"id\":\"{id}\",\"it\":[\"/items/{id}\"]}}\n")))
    );
    assert_eq!(server.targets().len(), 41);
    assert_eq!(server.connections(), 9);
}

#[test]
fn a_value_can_not_change_where_the_request_goes() {
    let server = serve(|target, _| ok(json!(target)));
    let sandbox = sandbox();
    let ids = ["a/b?c#d", "é &=%2e", "..", ".", "../x", "a\\..\\b", "/", "\"\"", "@h:1"];
    let options =
        format!("url = 'ORIGIN/items/{{id}}?q={{id}}'\n{ONLY_ANSWERS}\n[rejects]\npath = 'rejects.jsonl'");
    let sent =
        ["a%2Fb%3Fc%23d", "%C3%A9%20%26%3D%252e", "%40h%3A1"].map(|id| format!("\"/items/{id}?q={id}\"\n"));
    assert_eq!(ask_in(&sandbox, &server, &ids, &options).succeeds().stdout, sent.concat());
    assert_eq!(sandbox.rows("rejects.jsonl").len(), 6);

    ask(&server, &["."], "url = 'ORIGIN/items/.{id}/x'").fails(1, "another path");
    for url in ["ORIGIN{id}", "http://{id}/a", "{id}", "http:///{id}"] {
        ask(&server, &["1"], &format!("url = '{url}'")).fails(2, "must come after the `/`");
    }
    ask(&server, &["1"], "url = 'ORIGIN/{di}'").fails(2, "`di`");
    assert_eq!(server.targets().len(), 3);
}

#[test]
fn on_missing_is_for_404_and_410_alone() {
    let server = serve(|target, _| match target {
        "/items/1" => ok(json!(1)),
        "/items/2" => "404 Not Found\n\n".into(),
        "/items/3" => "410 Gone\n\n".into(),
        "/items/4" => "204 No Content\n\n".into(),
        "/items/empty" => "200 OK\n\n".into(),
        "/items/html" => "200 OK\n\n<html>".into(),
        _ => format!("403 Forbidden\n\nnot with {SECRET}"),
    });
    let ids = ["1", "2", "3", "4"];
    let answers =
        |on_missing: &str| ask(&server, &ids, &format!("on_missing = '{on_missing}'")).succeeds().stdout;
    let row = |id: u32, response: &str| format!("{{\"id\":\"{id}\",\"response\":{response}}}\n");
    assert_eq!(answers("null"), [row(1, "1"), row(2, "null"), row(3, "null"), row(4, "null")].concat());
    assert_eq!(answers("drop"), [row(1, "1"), row(4, "null")].concat());
    ask(&server, &ids, "").fails(1, "no_match");
    assert!(ask(&server, &["2"], "on_missing = 'drop'").succeeds().stderr.contains("every answer was 404"));
    ask(&server, &["5"], "headers.x-pass = '${env:TOKEN}'\n[rejects]")
        .fails(1, "403 Forbidden: not with ***");
    ask(&server, &["empty"], "[rejects]").fails(1, "has no body");
    ask(&server, &["html"], "[rejects]").fails(1, "invalid JSON");
    ask(&server, &["1"], "ok = 'json = 2'\n[rejects]").fails(1, "doesn't meet `ok`");
}

#[test]
fn a_retried_row_neither_repeats_nor_loses_a_page() {
    // Each page after the first fails once, in three ways. One retry is enough, since each has a count of its own.
    let failures = [AtomicUsize::new(0), AtomicUsize::new(0)];
    let server = serve_requests(move |request| {
        let id: usize = request.path()["/items/".len()..].parse().unwrap();
        let page = request.number("page") as usize;
        let good = json!({ "data": [format!("{id}.{page}a"), format!("{id}.{page}b")], "next": if page < 3 { Some(page + 1) } else { None } });
        match page {
            _ if failures[id].fetch_max(page, Ordering::Relaxed) >= page => ok(good),
            1 => "429 Slow Down\n\n".into(),
            2 => cut(good),
            _ => String::new(),
        }
    });
    let options = format!(
        "items = '$.data'\nnext = {{ token = '$.next', param = 'page' }}\nhost.retries = 1\n{ONLY_ANSWERS}"
    );
    let mut wanted = String::new();
    for id in 0..2 {
        wanted.extend((0..4).map(|page| format!("\"{id}.{page}a\"\n\"{id}.{page}b\"\n")));
    }
    assert_eq!(ask(&server, &["0", "1"], &options).succeeds().stdout, wanted);
    assert_eq!(server.targets().len(), 2 * 7);
}

#[test]
fn a_bad_later_page_fails_the_job() {
    for (second, problem) in
        [("404 Not Found\n\n", "page 2: status 404"), ("200 OK\n\n{}", "page 2: the page has no array")]
    {
        let server = serve(move |target, _| match target {
            "/items/1" => "200 OK\nlink: </more>; rel=next\n\n{\"data\":[1]}".into(),
            _ => second.into(),
        });
        assert_eq!(
            ask(&server, &["1"], "next.link = true\non_missing = 'drop'\n[rejects]").fails(1, problem).stdout,
            ""
        );
    }
}

#[test]
fn next_is_doubted_only_if_no_row_has_had_it() {
    let server = serve(|target, _| {
        ok(if target == "/items/long" { json!({ "data": [], "next": "x" }) } else { json!({ "data": [] }) })
    });
    let warns = |ids: &[&str]| {
        ask(&server, ids, "next = { token = '$.next', param = 'after' }")
            .succeeds()
            .stderr
            .contains("no page has")
    };
    assert!(warns(&["short", "brief"]));
    assert!(!warns(&["short", "long"]));
}

#[test]
fn a_value_is_posted_with_a_key_for_each_page_and_only_in_a_real_run() {
    let server = serve(|_, earlier| match earlier {
        0 => "503 No\n\n".into(),
        1 => ok(json!({ "data": [1], "next": "x" })),
        _ => ok(json!({ "data": [2] })),
    });
    let sandbox = sandbox();
    sandbox.write("in.jsonl", "{\"q\": 1.50}\n");
    let step = "use = 'http'\nurl = 'ORIGIN'\nvalue = 'json'\nnext = { token = '$.next', body = '/after' }";
    let pages =
        run_in(&sandbox, &server, &format!("[[input]]\npath = 'in.jsonl'\n[[step]]\n{step}\n{ONLY_ANSWERS}"))
            .succeeds()
            .stdout;
    assert_eq!(pages, "{\"data\":[1],\"next\":\"x\"}\n{\"data\":[2]}\n");
    sandbox.jsonmill(&["peek", "job.toml", "http"]).fails(2, "--effects");
    assert_eq!(server.bodies(), [r#"{"q":1.50}"#, r#"{"q":1.50}"#, r#"{"q":1.50,"after":"x"}"#]);
    let keys = server.each(|request| request.header("idempotency-key").unwrap().to_owned());
    assert!(keys[0] == keys[1] && keys[1] != keys[2]);
}

#[test]
fn the_host_sets_its_time_out() {
    let server = serve(|_, _| {
        std::thread::sleep(Duration::from_secs(10));
        ok(json!(1))
    });
    ask(&server, &["1"], "name = 'slow'\nhost.timeout_seconds = 0.3").fails(1, "slow");
}

#[test]
fn rows_that_use_up_each_others_tokens_all_get_through() {
    // Each token is good for six requests, fewer than run at once.
    let newest = AtomicUsize::new(0);
    let uses: [AtomicUsize; 200] = std::array::from_fn(|_| AtomicUsize::new(0));
    let server = serve_requests(move |request| {
        let Some(token) = request.header("authorization").unwrap().strip_prefix("Bearer fetched-") else {
            return ok(
                json!({ "access_token": format!("fetched-{}", newest.fetch_add(1, Ordering::Relaxed)) }),
            );
        };
        let is_good = uses[token.parse::<usize>().unwrap()].fetch_add(1, Ordering::Relaxed) < 6;
        if is_good { ok(json!(1)) } else { "401 Unauthorized\n\n".into() }
    });
    let auth = "auth = { token_url = 'ORIGIN/token', client_id = 'c', client_secret = '${env:SECRET}' }";
    let answers = ask(&server, &["x"; 40], &format!("{auth}\n{ONLY_ANSWERS}")).succeeds().stdout;
    assert_eq!(answers, "1\n".repeat(40));
}
