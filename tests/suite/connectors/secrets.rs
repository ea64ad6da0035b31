//! No secret shows in a message, the report or the rejects file, however it is spelled.

use jsonmill_tests::{Outcome, Sandbox};

use super::http::serve;

/// No encoding changes this part of each secret.
const MARK: &str = "dummy4711";

/// Runs the job with `${env:SECRET}`, and gives all that it has told.
#[track_caller]
fn told(job: &str, secret: &str, status: i32) -> String {
    let sandbox = Sandbox::with_connectors(&["http"]);
    for connector in ["kafka", "postgres"] {
        if job.contains(&format!("use = '{connector}'")) {
            sandbox.install(connector);
        }
    }
    sandbox.write("job.toml", job);
    let outcome =
        Outcome::of(sandbox.command(&["run", "job.toml", "--report", "report.json"]).env("SECRET", secret));
    assert_eq!(outcome.status, Some(status), "{}", outcome.stderr);
    let rejects = std::fs::read_to_string(sandbox.path("rejects.jsonl")).unwrap_or_default();
    let report = sandbox.read("report.json");
    for json in rejects.lines().chain([report.as_str()]) {
        json.parse::<serde_json::Value>().unwrap();
    }
    let all = outcome.stderr + &report + &rejects;
    assert!(!all.contains(&MARK[..7]), "{all}");
    all
}

#[test]
#[cfg_attr(not(feature = "whole-workspace"), ignore = "needs --workspace")]
fn a_caret_shows_no_credential() {
    for (input, problem) in [
        (format!("use = 'postgres'\nurl = 'password = {MARK} user=u' query"), "invalid TOML"),
        (format!("use = 'kafka'\nconfig = {{ 'sasl.password' = 'a {MARK}', b = [] }}"), "config"),
        (format!("use = 'http'\nhedaers = {{ Authorization = 'Bearer {MARK}' }}"), "unknown key"),
        (
            format!("use = 'http'\nurl = 'http://localhost'\nheaders = {{ X-Key = '{MARK}', 'a b' = '' }}"),
            "`a b`",
        ),
    ] {
        let all = told(&format!("[[input]]\n{input}"), "", 2);
        assert!(all.contains(problem) && all.contains("*********"), "{all}");
    }
}

#[test]
fn a_token_in_the_path_of_an_address_from_the_environment_is_hidden() {
    let server = serve(|_, _| "403 Forbidden\n\n".into());
    let address = format!("{}/bot{MARK}/updates?limit=5", server.origin);
    assert!(told("[[input]]\nuse = 'http'\nurl = '${env:SECRET}'", &address, 1).contains("status 403"));
}

#[test]
fn a_token_that_the_api_repeats_stays_out_of_rejects() {
    let server =
        serve(|path, _| format!("200 OK\n\n{{\"data\":[],\"self\":\"{}\"}}", path.replace('/', "\\/")));
    let job = |field: &str| {
        format!(
            "[[input]]\nuse = 'http'\nurl = '{}/items'\nquery.k = '${{env:SECRET}}'\n\
             [[step]]\nuse = 'hen'\ntables.t = {{ each = '$', fields.total = {field} }}\n\
             [rejects]\npath = 'rejects.jsonl'",
            server.origin
        )
    };
    // The last is so long that a message cuts it.
    for token in [format!("token-{MARK}"), format!("a+b/{MARK}=="), format!("{MARK}{}", "x".repeat(80))] {
        for field in ["{ path = '$.total', required = true }", "{ path = '$.self', type = 'integer' }"] {
            assert!(told(&job(field), &token, 0).contains("/items?k=***"));
        }
    }
}

#[test]
fn a_failure_gives_its_reason_without_what_the_connector_has_declared() {
    // The base64 of `me:dummy4711`, which only the connector knows of.
    const LOGIN: &str = "bWU6ZHVtbXk0NzEx";
    let server = serve(|_, _| format!("400 Bad Request\n\nno such user as Basic {LOGIN} with {MARK}"));
    let address = server.origin.replace("://", &format!("://me:{MARK}@"));
    let all = told(&format!("[[input]]\nuse = 'http'\nurl = '{address}'"), "", 1);
    assert!(server.requests.lock().unwrap()[0].contains(LOGIN));
    assert!(all.contains("no such user as Basic *** with ***") && !all.contains(LOGIN), "{all}");
}

#[test]
fn the_state_has_no_secret_and_gives_it_back() {
    let server = serve(|_, _| format!("200 OK\n\n{{\"data\":[],\"sync\":\"7-a%2B{MARK}\"}}"));
    let sandbox = Sandbox::with_connectors(&["http"]);
    let input = format!("use = 'http'\nurl = '{}'\nheaders.x-login = '${{env:SECRET}}'", server.origin);
    let cursor = "cursor = { path = '$.sync', param = 'since' }";
    sandbox.write(
        "job.toml",
        format!("state = {{ name = 's', path = 's.state' }}\n[[input]]\n{input}\n{cursor}"),
    );
    let run = |secret: &str| Outcome::of(sandbox.command(&["run", "job.toml"]).env("SECRET", secret));
    run(&format!("a+{MARK}")).succeeds();
    run(&format!("a+{MARK}")).succeeds();
    assert!(server.requests.lock().unwrap()[1].contains(&format!("since=7-a%252B{MARK}")));
    assert!(!String::from_utf8_lossy(&std::fs::read(sandbox.path("s.state")).unwrap()).contains(MARK));
    run("another value").fails(1, "holds a secret that the job no longer has");
}
