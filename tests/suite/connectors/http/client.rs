//! What the input, the step and the output share: logins, the rate, retries and connections.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Request, SECRET, Server, cut, ok, read, serve, serve_requests};

const NEXT: &str = "next = { token = '$.next', param = 'page' }";

/// One of four, from 0.
fn page(request: &Request) -> String {
    let number = request.number("page");
    ok(json!({ "data": [number], "next": if number < 3 { Some(number + 1) } else { None } }))
}

const ALL_PAGES: &str = "0\n1\n2\n3\n";

fn oauth(tokens: &Server) -> String {
    format!(
        "{NEXT}\nauth = {{ token_url = '{}/token', client_id = 'a b', client_secret = '${{env:SECRET}}', scope = 'r w' }}",
        tokens.origin
    )
}

/// Gives `fetched-0`, `fetched-1` and so on.
fn token_server(seconds: u32) -> Server {
    serve(move |_, earlier| {
        ok(json!({ "access_token": format!("fetched-{earlier}"), "expires_in": seconds }))
    })
}

fn authorizations(server: &Server) -> Vec<String> {
    server.each(|request| request.header("authorization").unwrap_or("none").to_owned())
}

#[test]
fn basic_authentication_is_sent_and_never_shown() {
    let server = serve_requests(|request| {
        format!("403 Forbidden\n\nnot for {}", request.header("authorization").unwrap())
    });
    read(&server, "auth = { user = 'Aladdin', password = 'open sesame' }").fails(1, "not for Basic ***");
    assert_eq!(authorizations(&server), ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="]);
}

#[test]
fn wrong_options_are_refused_before_any_request() {
    let server = serve_requests(page);
    for (options, problem) in [
        ("auth = { password = 'p' }", "`auth` takes"),
        ("auth = { user = 'u', client_id = 'c' }", "`auth` takes"),
        ("auth = { token_url = 'ORIGIN', client_id = 'c' }", "`auth` takes"),
        ("auth = { token_url = 'x', client_id = 'c', client_secret = 'secret' }", "`token_url` must be"),
        ("auth = { usr = 'u' }", "did you mean `user`"),
        ("auth.user = 'u'\nheaders.authorization = 'x'", "leave that out"),
        ("requests_per_second = 0", "at least"),
        ("retry_on = [42]", "no status"),
        ("method = 'PSOT'", "no HTTP method"),
        ("request_per_second = 1", "did you mean `requests_per_second`"),
    ] {
        read(&server, options).fails(2, problem);
    }
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_token_is_renewed_once_after_a_401() {
    let tokens = token_server(3600);
    let api = serve_requests(|request| match request.header("authorization") {
        Some("Bearer fetched-0") if request.earlier >= 2 => "401 Unauthorized\n\n".into(),
        _ => page(request),
    });
    assert_eq!(read(&api, &format!("{}\nretries = 0", oauth(&tokens))).succeeds().stdout, ALL_PAGES);
    assert_eq!(tokens.bodies(), ["grant_type=client_credentials&scope=r+w"; 2]);
    // That is `a+b:` and the secret.
    assert_eq!(authorizations(&tokens)[0], "Basic YStiOmh1c2gtNDcxMQ==");

    let closed = serve_requests(|request| {
        format!("401 Unauthorized\n\n{} is no good", request.header("authorization").unwrap())
    });
    read(&closed, &oauth(&tokens)).fails(1, "401 Unauthorized: Bearer *** is no good");
    assert_eq!(authorizations(&closed), ["Bearer fetched-2", "Bearer fetched-3"]);
}

#[test]
fn a_token_is_renewed_before_it_expires() {
    let api = serve_requests(|request| {
        if request.earlier == 1 {
            std::thread::sleep(Duration::from_millis(800));
        }
        page(request)
    });
    assert_eq!(read(&api, &oauth(&token_server(1))).succeeds().stdout, ALL_PAGES);
    let sent = authorizations(&api);
    assert_ne!(sent[1], sent[2]);
}

#[test]
fn the_secret_goes_in_the_form_if_the_server_takes_no_header() {
    let tokens = serve_requests(|request| match request.earlier {
        0 => "503 Unavailable\n\n".into(),
        _ if request.header("authorization").is_some() => "400 Bad Request\n\nno client_id".into(),
        _ => ok(json!({ "access_token": "fetched-0", "expires_in": "0" })),
    });
    let options = oauth(&tokens).replace("scope = 'r w'", "fields.audience = 'shop'");
    assert_eq!(read(&serve_requests(page), &options).succeeds().stdout, ALL_PAGES);
    let form = format!("grant_type=client_credentials&audience=shop&client_id=a+b&client_secret={SECRET}");
    assert_eq!(tokens.bodies()[2..], [form.as_str(); 4]);
}

#[test]
fn a_refused_login_fails_with_its_reason_and_without_a_secret() {
    let api = serve_requests(page);
    let tokens = serve(|_, _| format!("401 Unauthorized\n\ninvalid_client {SECRET}"));
    read(&api, &oauth(&tokens)).fails(1, "/token: status 401 Unauthorized: invalid_client ***");
    let tokens = serve(|_, _| ok(json!({ "error": "bad_scope", "id_token": "unheard-of" })));
    assert!(
        !read(&api, &oauth(&tokens)).fails(1, "no `access_token`: `bad_scope`").stderr.contains("unheard")
    );
    assert_eq!(api.connections(), 0);
}

#[test]
fn tokens_and_secrets_go_to_their_own_origin_alone() {
    let other =
        serve_requests(
            |request| if request.earlier < 2 { ok(json!({ "data": [1] })) } else { "401 No\n\n".into() },
        );
    let redirect = format!("307 Moved\nlocation: {}/b\n\n", other.origin);
    let redirecting = serve(move |_, _| redirect.clone());
    let link = format!("200 OK\nlink: <{}/b>; rel=next\n\n{{\"data\":[]}}", other.origin);
    let linking = serve(move |_, _| link.clone());
    let tokens = token_server(3600);
    let options = oauth(&tokens).replace(NEXT, "next.link = true\nheaders.x-team = 'blue'");
    assert_eq!(read(&redirecting, &options).succeeds().stdout, "1\n");
    assert_eq!(read(&linking, &options).succeeds().stdout, "1\n");
    read(&linking, &options).fails(1, "status 401");
    read(&linking, &oauth(&redirecting)).fails(1, "first origin alone");
    assert_eq!(authorizations(&other), ["none"; 3]);
    assert_eq!(tokens.each(|request| request.header("x-team").is_some()), [false; 3]);
}

#[test]
fn retry_on_adds_statuses() {
    let busy = || {
        serve_requests(|request| if request.earlier == 1 { "409 Conflict\n\n".into() } else { page(request) })
    };
    assert_eq!(read(&busy(), &format!("{NEXT}\nretry_on = [409]")).succeeds().stdout, ALL_PAGES);
    read(&busy(), NEXT).fails(1, "page 2: status 409");
}

#[test]
fn a_cut_answer_is_asked_for_again() {
    let server = serve_requests(|request| match request.earlier {
        1 => cut(json!({ "data": [7, 7, 7] })),
        3 => "200 OK\nconnection: close\n\n{\"data\":[7,".into(),
        5 => String::new(),
        _ => page(request),
    });
    assert_eq!(read(&server, &format!("{NEXT}\nretries = 1")).succeeds().stdout, ALL_PAGES);
}

#[test]
fn requests_keep_to_the_rate_and_to_one_connection() {
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let server = serve_requests(move |request| {
        noted.lock().unwrap().push(Instant::now());
        match request.path() {
            "/a" => format!("302 Found\nlocation: /b?page={}\n\nIt has moved.", request.number("page")),
            _ => page(request),
        }
    });
    let started = Instant::now();
    assert_eq!(read(&server, &format!("{NEXT}\nrequests_per_second = 10")).succeeds().stdout, ALL_PAGES);
    assert!(times.lock().unwrap()[7] - started >= Duration::from_millis(700));
    assert_eq!(server.connections(), 1);
}
