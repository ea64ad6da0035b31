//! The input's styles of paging, and what it does about faults.

use std::time::{Duration, Instant};

use jsonmill_tests::{Outcome, Sandbox, project};

use super::{Server, serve};

fn run(server: &Server, options: &str) -> Outcome {
    let sandbox = Sandbox::with_connectors(&["http"]);
    let pages = "[[step]]\nuse = 'hen'\ntables.items = { each = '$.data[*]', fields = { item = '@' } }\n[[output]]\npath = '-'\nvalue = 'item'";
    sandbox.write(
        "job.toml",
        format!("[[input]]\nuse = 'http'\nurl = '{}/a'\n{options}\n{pages}", server.origin),
    );
    Outcome::of(sandbox.command(&["run", "job.toml"]).env("TOKEN", "hush hush&"))
}

#[test]
fn each_style_of_paging_reads_all_pages() {
    let server = serve(|path, _| {
        match path {
        "/a" | "/a?page=1" | "/a?skip=0" => {
            "200 OK\nlink: </z>; rel=\"last\", </b>; rel=\"next\"\n\n{\"data\":[1,2],\"next\":\"b\",\"cursor\":\"x&y\"}".into()
        }
        "/b" | "/a?after=x%26y" | "/a?page=2" | "/a?skip=2" => "200 OK\n\n{\"data\":[3],\"next\":null,\"cursor\":\"\"}".into(),
        "/a?page=3" | "/a?skip=3" => "200 OK\n\n{\"data\":[]}".into(),
        _ => "404 Not Found\n\n".into(),
    }
    });
    for next in [
        "link = true",
        "url = '$.next'",
        "token = '$.cursor', param = 'after'",
        "page = 'page', items = '$.data'",
        "offset = 'skip', items = '$.data[*]'",
    ] {
        assert_eq!(run(&server, &format!("next = {{ {next} }}")).succeeds().stdout, "1\n2\n3\n", "{next}");
    }
    assert!(
        run(&server, "")
            .succeeds()
            .stderr
            .contains("warning: input `input`: the answer links to a next page")
    );
    run(&server, "next = { link = true }\nmax_pages = 1").fails(1, "raise `max_pages`");
}

#[test]
fn a_page_that_comes_round_again_fails() {
    let server = serve(|_, _| "200 OK\n\n{\"data\":[1],\"cursor\":7}".into());
    run(&server, "next = { token = '$.cursor', param = 'after' }").fails(1, "comes round again");
    run(&server, "next = { page = 'page', items = '$.data' }").fails(1, "comes round again");
}

#[test]
fn passing_faults_are_retried_and_others_are_not() {
    let server = serve(|_, earlier| match earlier {
        0 => "429 Too Many Requests\nretry-after: 1\n\n".into(),
        1 => "503 Unavailable\n\n".into(),
        2 => {
            std::thread::sleep(Duration::from_secs(5));
            "200 OK\n\n{\"data\":[0]}".into()
        }
        3 => "200 OK\n\n{\"data\":[1]}".into(),
        4 => "401 Unauthorized\n\nhush hush&".into(),
        _ => "500 Oh\n\n".into(),
    });
    let started = Instant::now();
    assert_eq!(run(&server, "timeout_seconds = 2").succeeds().stdout, "1\n");
    assert!(started.elapsed() >= Duration::from_secs(3));
    assert!(!run(&server, "query = { key = '${env:TOKEN}' }").fails(1, "status 401").stderr.contains("hush"));
    run(&server, "retries = 1").fails(1, "status 500 Internal Server Error (tried 2 times)");
    assert_eq!(server.requests.lock().unwrap().len(), 7);
}

#[test]
fn headers_and_body_stay_with_the_first_origin() {
    let other = serve(|_, _| "200 OK\n\n{\"data\":[1]}".into());
    let target = format!("307 Moved\nlocation: {}/c\n\n", other.origin);
    let server =
        serve(move |path, _| if path == "/a" { "302 Found\nlocation: b\n\n".into() } else { target.clone() });
    assert_eq!(run(&server, "headers = { x-key = '${env:TOKEN}' }").succeeds().stdout, "1\n");
    assert!(server.requests.lock().unwrap().iter().all(|request| request.contains("x-key: hush")));
    run(&server, "body = { key = '${env:TOKEN}' }").fails(1, "first origin alone");
    assert!(server.requests.lock().unwrap()[2].ends_with("{\"key\":\"hush hush&\"}"));
    assert!(!other.requests.lock().unwrap().concat().contains("hush"));
}

#[test]
fn the_example_asks_only_for_what_is_new() {
    let ticket = |id, time| format!("{{\"id\":{id},\"subject\":\"s\",\"updated_at\":\"2026-01-01T{time}\"}}");
    let server = serve(move |path, earlier| match (earlier, path.contains("after=")) {
        (0 | 2, false) => format!("200 OK\n\n{{\"data\":[{}],\"next\":\"2\"}}", ticket(1, "09:00:00Z")),
        (1, _) => "400 Bad Request\n\n".into(),
        (_, true) => format!("200 OK\n\n{{\"data\":[{}]}}", ticket(2, "10:00:00+02:00")),
        _ => format!("200 OK\n\n{{\"data\":[{}]}}", ticket(1, "11:00:00Z")),
    });
    let sandbox = Sandbox::with_connectors(&["http"]);
    sandbox
        .write("job.toml", std::fs::read(project().join("examples/connectors/api-to-sqlite.toml")).unwrap());
    let run =
        || Outcome::of(sandbox.command(&["run", "job.toml"]).env("API", &server.origin).env("TOKEN", "hush"));
    run().fails(1, "page 2: status 400");
    (0..2).for_each(|_| _ = run().succeeds());
    let requests = server.requests.lock().unwrap();
    assert!(
        requests[2].contains("since=2026-01-01T00")
            && requests[4].contains("since=2026-01-01T09%3A00%3A00Z ")
    );
    let stored = sandbox.query("tickets.sqlite", "SELECT id, updated_at FROM tickets ORDER BY id");
    assert_eq!(stored, ["1|2026-01-01T11:00:00Z", "2|2026-01-01T08:00:00Z"]);
}
