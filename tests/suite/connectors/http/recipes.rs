//! The jobs in examples/apis, which the manual quotes.

use std::sync::atomic::{AtomicUsize, Ordering};

use jsonmill_tests::{Sandbox, project};
use serde_json::json;

use super::{SECRET, Server, ok, run_file, sandbox, serve_requests};

fn with_examples() -> Sandbox {
    let sandbox = sandbox();
    sandbox.shell(&format!("cp -r '{}'/examples/{{apis,nested-orders}} .", project().display())).succeeds();
    sandbox
}

fn run(sandbox: &Sandbox, server: &Server, recipe: &str) {
    let outcome = run_file(sandbox, server, &format!("apis/{recipe}.toml")).succeeds();
    assert!(!outcome.stderr.contains("warning: input"), "{}", outcome.stderr);
}

#[test]
fn link_paging_with_a_rate_limit() {
    let server = serve_requests(|request| match (request.earlier, request.target()) {
        _ if request.header("authorization") != Some(&format!("Bearer {SECRET}")) => "401 No\n\n".into(),
        (0, "/issues?per_page=100") => {
            "200 OK\nlink: </issues?page=2>; rel=\"next\"\n\n[{\"n\":1},{\"n\":2}]".into()
        }
        (1, _) => "429 Slow Down\nretry-after: 0\n\n".into(),
        (2, "/issues?page=2") => ok(json!([{ "n": 3 }])),
        _ => "404 Not Found\n\n".into(),
    });
    let sandbox = with_examples();
    run(&sandbox, &server, "link-paging");
    assert_eq!(sandbox.read("apis/issues.jsonl"), "{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
}

#[test]
fn has_more_with_late_events() {
    let event = |id: &str, created: u64| json!({ "id": id, "created": 1_700_000_000 + created });
    let server = serve_requests(move |request| match request.target() {
        "/events" => ok(json!({ "data": [event("c", 900), event("b", 800)], "has_more": true })),
        "/events?starting_after=b" => ok(json!({ "data": [event("a", 0)], "has_more": false })),
        "/events?created%5Bgte%5D=1700000300" => {
            ok(json!({ "data": [event("c", 900), event("late", 850), event("b", 800)], "has_more": false }))
        }
        _ => "404 Not Found\n\n".into(),
    });
    let sandbox = with_examples();
    for wanted in ["a b c", "a b c late", "a b c late"] {
        run(&sandbox, &server, "has-more");
        assert_eq!(
            sandbox.query("apis/events.sqlite", "SELECT id FROM events ORDER BY id").join(" "),
            wanted
        );
    }
}

#[test]
fn graphql() {
    let server = serve_requests(|request| {
        let is_first = request.json()["variables"]["after"] != "p1";
        let id = if is_first { "p1" } else { "p2" };
        let products =
            json!({ "nodes": [{ "id": id }], "pageInfo": { "endCursor": id, "hasNextPage": is_first } });
        match request.earlier {
            3 => ok(json!({ "data": { "products": products }, "errors": [{ "message": "throttled" }] })),
            _ => ok(json!({ "data": { "products": products } })),
        }
    });
    let sandbox = with_examples();
    run(&sandbox, &server, "graphql");
    run_file(&sandbox, &server, "apis/graphql.toml").fails(1, "throttled");
    assert_eq!(sandbox.read("apis/products.jsonl"), "{\"id\":\"p1\"}\n{\"id\":\"p2\"}\n");
}

#[test]
fn oauth_with_details_for_each_id() {
    let lists = AtomicUsize::new(0);
    let server = serve_requests(move |request| {
        if request.path() == "/token" {
            return ok(json!({ "access_token": "fetched-0" }));
        } else if request.header("authorization") != Some("Bearer fetched-0") {
            return "401 No\n\n".into();
        }
        let listed =
            |id: u64, day: u64| json!({ "id": id, "updated_at": format!("2020-01-0{day}T12:00:00Z") });
        let is_second_day = lists.load(Ordering::Relaxed) > 1;
        match request.path() {
            "/orders" if lists.fetch_add(1, Ordering::Relaxed) == 0 => {
                ok(json!({ "data": [listed(1, 1), listed(2, 2)], "next": null }))
            }
            "/orders" => ok(json!({ "data": [listed(1, 3), listed(2, 2)], "next": null })),
            "/orders/1" if is_second_day => {
                ok(json!({ "id": 1, "status": "paid", "lines": [{ "sku": "rope" }] }))
            }
            "/orders/1" => {
                ok(json!({ "id": 1, "status": "open", "lines": [{ "sku": "nut" }, { "sku": "bolt" }] }))
            }
            _ => ok(json!({ "id": 2, "status": "open", "lines": [{ "sku": "hook" }] })),
        }
    });
    let sandbox = with_examples();
    let stored = || {
        sandbox.query(
            "apis/orders.sqlite",
            "SELECT id, status, sku FROM orders JOIN lines USING (id) ORDER BY 1, 3",
        )
    };
    run(&sandbox, &server, "details");
    assert_eq!(stored(), ["1|open|bolt", "1|open|nut", "2|open|hook"]);
    run(&sandbox, &server, "details");
    assert_eq!(stored(), ["1|paid|rope", "2|open|hook"]);
    assert_eq!(server.targets().iter().filter(|target| *target == "/orders/2").count(), 1);
}

#[test]
fn nested_documents_from_csv_are_posted() {
    let server = serve_requests(|request| match request.json()["order"].as_u64() {
        Some(9) => "422 Unprocessable\n\nnut is sold out".into(),
        _ => "201 Created\n\n".into(),
    });
    let sandbox = with_examples();
    run_file(&sandbox, &server, "apis/post.toml").succeeds();
    let lines = r#"[{"sku":"rope","quantity":1,"price":18.00},{"sku":"hook","quantity":4,"price":2.50}]"#;
    assert_eq!(server.bodies()[1], format!("{{\"order\":10,\"lines\":{lines}}}"));
    assert!(sandbox.read("apis/refused.jsonl").contains("nut is sold out"));
}
