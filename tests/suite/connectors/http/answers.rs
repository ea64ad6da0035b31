//! Which answers of an API are good pages, which are tried again, and which fail the job.

use jsonmill_tests::{Outcome, Sandbox, gzip};

use super::{Server, serve, serve_bytes};

const GOOD: &str = "200 OK\n\n{\"data\":[1]}";

fn fetch_with(server: &Server, options: &str, environment: &[(&str, &str)]) -> Outcome {
    let sandbox = Sandbox::with_connectors(&["http"]);
    let output = "[[output]]\npath = '-'\nvalue = 'json'\n[rejects]";
    sandbox.write(
        "job.toml",
        format!("[[input]]\nuse = 'http'\nurl = '{}/1'\n{options}\n{output}", server.origin),
    );
    let mut command = sandbox.command(&["run", "job.toml"]);
    for (name, _) in std::env::vars().filter(|(name, _)| name.to_lowercase().ends_with("_proxy")) {
        command.env_remove(name);
    }
    Outcome::of(command.env_remove("NO_PROXY").envs(environment.iter().copied()))
}

fn fetch(server: &Server, options: &str) -> Outcome {
    fetch_with(server, options, &[])
}

/// The first page links to the second, which is this answer.
fn with_second_page(second: &'static str) -> Server {
    serve(move |path, _| match path {
        "/1" => "200 OK\nlink: </2>; rel=next\n\n{\"ok\":true,\"data\":[1,2],\"included\":[]}".into(),
        _ => second.into(),
    })
}

#[test]
fn a_later_page_without_the_records_fails_in_spite_of_rejects() {
    for (second, problem) in [
        ("200 OK\n\n{\"ok\":false}", "no array at"),
        ("200 OK\n\n{\"data\":null,\"included\":[]}", "no array at"),
        ("200 OK\n\n", "has no body"),
        ("204 No Content\n\n", "has no body"),
        ("202 Accepted\n\n{\"data\":[],\"included\":[]}", "only accepted"),
        ("200 OK\n\n{\"data\":[3", "invalid JSON"),
    ] {
        for items in ["", "items = '$.data'"] {
            let outcome = fetch(&with_second_page(second), &format!("next.link = true\n{items}"));
            assert!(outcome.fails(1, problem).stderr.contains("page 2"));
        }
    }
}

#[test]
fn items_gives_a_row_for_each_record_and_is_the_only_array_that_counts() {
    let server = with_second_page("200 OK\n\n{\"data\": [ {\"a\": 1.50}, \"x\" ]}");
    fetch(&server, "next.link = true").fails(1, "name the records' array with `items`");
    for items in ["$.data", "$.data[*]"] {
        let rows = fetch(&server, &format!("next.link = true\nitems = '{items}'")).succeeds().stdout;
        assert_eq!(rows, "1\n2\n{\"a\":1.50}\n\"x\"\n");
    }
    fetch(&server, "items = '$.dtaa'").fails(1, "no array at `$.dtaa`");
}

#[test]
fn counted_paging_takes_the_inputs_items_and_pages_of_any_size() {
    let server = serve(|path, _| match path {
        "/1?skip=0" => format!("200 OK\n\n{{\"data\":{:?}}}", Vec::from_iter(0..20_000)),
        "/1?skip=20000" => "200 OK\n\n{\"data\":[]}".into(),
        _ => "404 Not Found\n\n".into(),
    });
    let rows = fetch(&server, "items = '$.data'\nnext.offset = 'skip'").succeeds().stdout;
    assert_eq!(rows, String::from_iter((0..20_000).map(|number| format!("{number}\n"))));
    fetch(&server, "next.offset = 'skip'").fails(2, "with `items`");
}

#[test]
fn ok_replaces_the_check_for_the_records() {
    let run = |second, ok| {
        fetch(&with_second_page(second), &format!("next.link = true\nitems = '$.data'\nok = '{ok}'"))
    };
    assert_eq!(run("200 OK\n\n{\"ok\":true}", "json.ok").succeeds().stdout, "1\n2\n");
    assert_eq!(run("204 No Content\n\n", "status = 204 or json.ok").succeeds().stdout, "1\n2\n");
    run("200 OK\n\n{\"ok\":false,\"data\":[]}", "json.ok").fails(1, "doesn't meet `ok`");
    run("200 OK\n\n{\"data\":[]}", "json.ok").fails(1, "doesn't meet `ok`");
    run("200 OK\n\n{\"ok\":[]}", "json.ok").fails(1, "`ok` can't be computed");
    run("401 Unauthorized\n\n{\"ok\":true}", "json.ok").fails(1, "status 401");
    run("", "stauts = 200").fails(2, "did you mean `status`");
    let mistyped = fetch(&with_second_page(""), "items = '$.dtaa'\nok = 'json.ok'").succeeds();
    assert!(mistyped.stderr.contains("no page has an array at `$.dtaa`"));
}

#[test]
fn a_next_path_that_no_page_has_gets_a_warning() {
    let server = serve(|_, _| "200 OK\n\n{\"data\":[],\"next\":null,\"paging\":null}".into());
    let warns =
        |next: &str| fetch(&server, &format!("next = {{ {next} }}")).succeeds().stderr.contains("warning");
    assert!(warns("token = '$.nxet', param = 'after'"));
    assert!(warns("url = '$.nxet'"));
    assert!(!warns("token = '$.next', param = 'after'"));
    assert!(!warns("url = '$.paging.next'"));
    assert!(!warns("token = '$.data[-1].id', param = 'after'"));
}

#[test]
fn a_link_header_may_hold_any_bytes_and_quoted_marks() {
    let links: [&[u8]; 3] = [
        b"</2>; rel=\"next\"; title=\"n\xe4chste\"",
        b"</2?q=caf\xc3\xa9>; rel=next",
        b"</2>; title=\"a < b\"; rel=next",
    ];
    for link in links {
        let server = serve_bytes(move |path, _| match path {
            "/1" => [b"200 OK\nlink: ", link, b"\n\n[1]"].concat(),
            "/2" | "/2?q=caf%C3%A9" => b"200 OK\n\n[2]".into(),
            _ => b"404 Not Found\n\n".into(),
        });
        assert_eq!(fetch(&server, "next.link = true\nitems = '$'").succeeds().stdout, "1\n2\n");
    }
}

#[test]
fn a_time_out_and_a_refusal_that_names_a_wait_are_retried() {
    let after = |first: &'static str| {
        fetch(
            &serve(move |_, earlier| if earlier == 0 { first.into() } else { GOOD.into() }),
            "items = '$.data'",
        )
    };
    assert_eq!(after("403 Forbidden\nretry-after: 0\n\n").succeeds().stdout, "1\n");
    assert_eq!(after("408 Request Timeout\n\n").succeeds().stdout, "1\n");
    after("403 Forbidden\n\n").fails(1, "status 403");
    after("400 Bad Request\n\n{\"error\":\n\"limit is at most 100\"}").fails(1, "\"limit is at most 100\"}");
}

#[test]
fn gzip_is_read_whole() {
    let packed = |cut: usize| {
        serve_bytes(move |_, _| {
            let body = gzip(&format!("{{\"data\":[1]{}}}", " ".repeat(5000)));
            [b"200 OK\ncontent-encoding: gzip\n\n", &body[..body.len() - cut]].concat()
        })
    };
    assert_eq!(fetch(&packed(0), "items = '$.data'").succeeds().stdout, "1\n");
    fetch(&packed(4), "retries = 0").fails(1, "cut short or damaged");
}

#[test]
fn the_proxy_is_that_of_the_scheme() {
    let api = serve(|_, _| GOOD.into());
    let proxy = serve(|_, _| "403 Forbidden\n\n".into());
    let address = proxy.origin.as_str();
    fetch_with(&api, "", &[("HTTPS_PROXY", address)]).succeeds();
    fetch_with(&api, "", &[("HTTP_PROXY", address), ("NO_PROXY", "localhost, 127.0.0.0/8")]).succeeds();
    assert!(proxy.requests.lock().unwrap().is_empty());
    fetch_with(&api, "retries = 0", &[("http_proxy", address)]).fails(1, "proxy");
    assert_eq!(proxy.requests.lock().unwrap().len(), 1);
    fetch_with(&api, "", &[("http_proxy", "no address")]).fails(1, "http_proxy must be");
    assert_eq!(api.requests.lock().unwrap().len(), 2);
}

#[test]
fn a_page_that_is_not_utf_8_fails() {
    let server = serve_bytes(|_, _| b"200 OK\n\n{\"data\":[\"\xe9\"]}".into());
    fetch(&server, "").fails(1, "not UTF-8");
    fetch(&server, "items = '$.data'").fails(1, "not UTF-8");
}
