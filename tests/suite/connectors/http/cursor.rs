//! Over several runs, a cursor must miss no record and bring none twice.

use std::sync::{Arc, Mutex};

use jsonmill_tests::{Outcome, Sandbox};
use serde_json::{Value as Json, json};

use super::{Server, serve};
use crate::connectors::store_as_release_1_1;

fn parameter(path: &str, name: &str) -> Option<String> {
    let value = path.split(['?', '&']).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    Some(value.replace("%3A", ":"))
}

/// An API whose `since` is inclusive. It gives two records to a page, by id, and its clock stands at noon.
struct Api {
    server: Server,
    records: Arc<Mutex<Vec<Json>>>,
    sandbox: Sandbox,
}

impl Api {
    fn new(records: Json) -> Api {
        Api::with_hook(records, |_, _| None)
    }

    /// `hook` gets the number of earlier requests. It may change the records, or give the answer.
    fn with_hook(
        records: Json,
        hook: impl Fn(usize, &mut Vec<Json>) -> Option<String> + Send + Sync + 'static,
    ) -> Api {
        let records = Arc::new(Mutex::new(records.as_array().unwrap().clone()));
        let shared = records.clone();
        let server = serve(move |path, earlier| {
            let mut records = shared.lock().unwrap();
            if let Some(answer) = hook(earlier, &mut records) {
                return answer;
            }
            let since = parameter(path, "since").unwrap_or_default();
            let after = parameter(path, "after").map_or(0, |id| id.parse().unwrap());
            let is_wanted = |record: &&Json| {
                record["updated"].as_str().unwrap() >= since.as_str()
                    && record["id"].as_u64().unwrap() > after
            };
            let found = Vec::from_iter(records.iter().filter(is_wanted));
            let next = if found.len() > 2 { &found[1]["id"] } else { &Json::Null };
            let page = json!({ "data": found[..found.len().min(2)], "next": next });
            format!("200 OK\ndate: Thu, 01 Jan 2026 12:00:00 GMT\n\n{page}")
        });
        Api { server, records, sandbox: Sandbox::with_connectors(&["http"]) }
    }

    fn run(&self, has_items: bool, if_exists: &str) -> Outcome {
        let (items, each) = if has_items { ("items = '$.data'", "$") } else { ("", "$.data[*]") };
        let key = if if_exists == "merge" { "primary_key = ['id']" } else { "" };
        let job = format!(
            "state.name = 's'\n[[input]]\nuse = 'http'\nurl = '{}'\n{items}\n\
             next = {{ token = '$.next', param = 'after' }}\n\
             cursor = {{ path = '$.data[*].updated', param = 'since' }}\n\
             [[step]]\nuse = 'hen'\n[step.tables.t]\neach = '{each}'\n{key}\n\
             fields = {{ id = '@.id', updated = '@.updated' }}\n\
             [[output]]\npath = 'o.sqlite'\nif_exists = '{if_exists}'\n[rejects]",
            self.server.origin
        );
        self.sandbox.write("job.toml", job);
        self.sandbox.run(&[])
    }

    fn ids(&self) -> String {
        self.sandbox.query("o.sqlite", "SELECT id FROM t ORDER BY id").join(" ")
    }
}

fn record(id: u64, time: &str) -> Json {
    json!({ "id": id, "updated": format!("2026-01-01T{time}Z") })
}

fn three_records() -> Json {
    json!([record(1, "09:00:00"), record(2, "08:00:00"), record(3, "07:00:00")])
}

#[test]
fn a_bad_page_leaves_the_cursor_where_it_was() {
    let api = Api::with_hook(three_records(), |earlier, _| {
        (earlier == 1).then(|| "200 OK\n\n{\"ok\":false}".into())
    });
    api.run(false, "merge").fails(1, "page 2");
    api.run(false, "merge").succeeds();
    assert_eq!(api.ids(), "1 2 3");
}

#[test]
fn a_record_that_changes_behind_the_paging_is_fetched_next_time() {
    let change = |earlier, records: &mut Vec<Json>| {
        if earlier == 1 {
            records[0] = record(1, "12:00:03");
            records[2] = record(3, "12:00:06");
        }
        None
    };
    for (has_items, if_exists, ids) in [(false, "merge", "1 2 3"), (true, "append", "1 1 2 3")] {
        let api = Api::with_hook(three_records(), change);
        for _ in 0..3 {
            api.run(has_items, if_exists).succeeds();
        }
        assert_eq!(api.ids(), ids);
        let changed =
            api.sandbox.query("o.sqlite", "SELECT id FROM t WHERE updated > '2026-01-01T12' ORDER BY id");
        assert_eq!(changed, ["1", "3"]);
    }
}

#[test]
fn with_items_each_record_at_the_cursor_lands_once() {
    let api = Api::new(three_records());
    api.run(true, "append").succeeds();
    api.run(true, "append").succeeds();
    api.records.lock().unwrap().push(record(4, "09:00:00"));
    api.run(true, "append").succeeds();
    // A run in which the API misses them doesn't make the state forget them.
    let all = std::mem::take(&mut *api.records.lock().unwrap());
    assert!(!api.run(true, "append").succeeds().stderr.contains("warning: input"));
    *api.records.lock().unwrap() = all;
    api.records.lock().unwrap().push(record(5, "10:00:00"));
    api.run(true, "append").succeeds();
    api.run(true, "append").succeeds();
    assert_eq!(api.ids(), "1 2 3 4 5");
}

#[test]
fn without_items_an_append_fails_and_adding_them_doubles_nothing() {
    let api = Api::new(three_records());
    api.run(false, "append").succeeds();
    api.run(false, "append").fails(1, "set `items`, so that they are left out, or have the outputs merge");
    api.run(true, "append").succeeds();
    assert_eq!(api.ids(), "1 2 3");
}

#[test]
fn a_cursor_of_release_1_1_goes_on() {
    let api = Api::new(three_records());
    store_as_release_1_1(&api.sandbox, "o.sqlite", &[("cursor", "2026-01-01T08:00:00Z")]);
    api.sandbox.execute("o.sqlite", "CREATE TABLE t (id, updated)");
    assert!(api.run(true, "append").succeeds().stderr.contains("delivered once more"));
    assert!(!api.run(true, "append").succeeds().stderr.contains("warning: input"));
    assert_eq!(api.ids(), "1 2");
}

#[test]
fn a_cursor_path_that_no_page_has_fails_an_append_and_warns_a_merge() {
    let api =
        Api::with_hook(json!([]), |_, _| Some("200 OK\n\n{\"data\":[{\"id\":1}],\"next\":null}".into()));
    api.run(true, "append").fails(1, "`append` would add these records on every run");
    assert!(api.run(true, "merge").succeeds().stderr.contains("no page has `$.data[*].updated`"));
}

#[test]
fn records_that_lie_deep_in_a_page_are_missed_too() {
    // In the second, the outermost array is not that of the records.
    for beside in ["", "\"errors\":[],"] {
        let server = serve(move |path, _| match parameter(path, "after") {
            None => format!("200 OK\n\n{{{beside}\"data\":{{\"nodes\":[{{\"id\":9}}],\"next\":9}}}}"),
            Some(_) => "200 OK\n\n{\"errors\":[\"busy\"],\"data\":null}".into(),
        });
        let cursor =
            if beside.is_empty() { "" } else { "cursor = { path = '$.data.nodes[*].id', param = 'since' }" };
        let sandbox = Sandbox::with_connectors(&["http"]);
        let input = format!(
            "url = '{}'\nnext = {{ token = '$.data.next', param = 'after' }}\n{cursor}",
            server.origin
        );
        sandbox.write(
            "job.toml",
            format!("state = {{ name = 's', path = 's.state' }}\n[[input]]\nuse = 'http'\n{input}"),
        );
        sandbox.run(&[]).fails(1, "page 2: the page has no array");
    }
}

impl Api {
    /// Runs the job of the last run again, with a change.
    fn run_edited(&self, from: &str, to: &str) -> Outcome {
        let job = self.sandbox.read("job.toml");
        assert!(job.contains(from));
        self.sandbox.write("job.toml", job.replace(from, to));
        self.sandbox.run(&[])
    }

    /// Writes the job, by a run that finds nothing, and then gives the API its records.
    fn after_an_empty_run(records: Json) -> Api {
        let api = Api::new(json!([]));
        api.run(true, "append").succeeds();
        *api.records.lock().unwrap() = records.as_array().unwrap().clone();
        api
    }
}

#[test]
fn a_mistyped_next_holds_the_cursor_and_mending_it_doubles_nothing() {
    let api = Api::after_an_empty_run(three_records());
    assert!(api.run_edited("$.next", "$.nxt").succeeds().stderr.contains("the cursor stays"));
    api.sandbox.run(&[]).succeeds();
    assert_eq!(api.ids(), "1 2");
    api.run(true, "append").succeeds();
    assert_eq!(api.ids(), "1 2 3");
}

#[test]
fn an_api_that_leaves_next_out_of_its_last_page_is_trusted_once_it_has_had_it() {
    let pages = [
        json!({ "data": [{ "id": 1 }], "sync": "a" }),
        json!({ "data": [{ "id": 1 }], "next": "more" }),
        json!({ "data": [{ "id": 2 }], "sync": "b" }),
        json!({ "data": [{ "id": 3 }], "sync": "c" }),
    ];
    let api = Api::with_hook(json!([]), move |earlier, _| {
        let page = earlier.checked_sub(1)?;
        Some(format!("200 OK\n\n{}", pages[page]))
    });
    api.run(true, "append").succeeds();
    assert!(api.run_edited("$.data[*].updated", "$.sync").succeeds().stderr.contains("the cursor stays"));
    api.sandbox.run(&[]).succeeds();
    assert!(!api.sandbox.run(&[]).succeeds().stderr.contains("warning: input"));
    assert_eq!(api.ids(), "1 2 3");
    assert!(api.sandbox.jsonmill(&["state", "show", "job.toml"]).stdout.contains(r#""cursor": "c""#));
}

#[test]
fn the_manuals_condition_takes_no_failure_for_the_last_page() {
    let condition = "ok = \"status = 204 or json.data is not null\"";
    let manual = std::fs::read_to_string(jsonmill_tests::project().join("docs/connectors/http.md")).unwrap();
    assert!(manual.contains(condition));
    let api = Api::with_hook(json!([]), |earlier, _| match earlier {
        1 => Some("200 OK\n\n".into()),
        2 => Some("200 OK\n\n{\"message\":\"rate limited\"}".into()),
        3 => Some("200 OK\n\n{\"data\":null}".into()),
        4 => Some("204 No Content\n\n".into()),
        _ => None,
    });
    api.run(true, "append").succeeds();
    api.run_edited("[[step]]", &format!("{condition}\n[[step]]")).fails(1, "doesn't meet `ok`");
    api.sandbox.run(&[]).fails(1, "doesn't meet `ok`");
    api.sandbox.run(&[]).fails(1, "doesn't meet `ok`");
    api.sandbox.run(&[]).succeeds();
    api.records.lock().unwrap().push(record(1, "09:00:00"));
    api.sandbox.run(&[]).succeeds();
    assert_eq!(api.ids(), "1");
}

#[test]
fn a_cursor_is_refused_for_another_list_until_the_state_is_reset() {
    let api = Api::new(three_records());
    let origin = api.server.origin.as_str();
    let other_path = format!("{origin}/other");
    for (from, to) in [("[*].updated", "[*].id"), ("'since'", "'from'"), (origin, other_path.as_str())] {
        api.run(true, "merge").succeeds();
        api.run_edited(from, to).fails(2, "jsonmill state reset");
    }
    api.sandbox.jsonmill(&["state", "reset", "job.toml"]).succeeds();
    api.sandbox.run(&[]).succeeds();

    let moved = Api::new(three_records());
    api.run_edited(&other_path, &format!("{}/other/?limit=2", moved.server.origin)).succeeds();
}

#[test]
fn a_value_of_another_kind_never_becomes_the_cursor() {
    let api = Api::new(json!([{ "id": 1, "updated": "N/A" }, record(2, "08:00:00")]));
    let warning = "is text and the cursor is a time";
    assert!(api.run(true, "append").succeeds().stderr.contains(warning));
    api.records.lock().unwrap().push(record(3, "09:00:00"));
    assert!(api.run(true, "append").succeeds().stderr.contains(warning));
    api.run(true, "append").succeeds();
    assert_eq!(api.ids(), "1 2 3");
}

#[test]
fn records_from_before_the_cursor_are_not_appended_again() {
    let api = Api::after_an_empty_run(three_records());
    api.run_edited("'since'", "'snice'").succeeds();
    api.sandbox.run(&[]).fails(1, "gives a record of `2026-01-01T08:00:00Z`, which may come on every run");
    assert_eq!(api.ids(), "1 2 3");

    let page = json!({ "data": [{ "id": 1, "updated": "12/31/2025" }, { "id": 2, "updated": "01/05/2026" }], "next": null });
    let serving = |page: Json| Api::with_hook(json!([]), move |_, _| Some(super::ok(page.clone())));
    let appending = serving(page.clone());
    appending.run(true, "append").succeeds();
    appending.run(true, "append").fails(1, "set `cursor.format`");
    let merging = serving(page);
    merging.run(true, "merge").succeeds();
    assert!(!merging.run(true, "merge").succeeds().stderr.contains("warning: input"));
}
