//! A page that is too large to hold. `record_bytes` is set below its size, so loading it would fail.

use jsonmill_tests::Outcome;

use super::{Server, reading_job, run_in, sandbox, serve};

const RECORDS: usize = 3000;
const LIMITS: &str = "limits.record_bytes = 1100000";

/// About 3 MB, with what the job must know of the page after the records.
fn page(first_id: usize, ending: &str) -> String {
    let padding = "x".repeat(1000);
    let record = |id| format!("{{\"id\": {id}, \"at\": {}, \"text\": \"{padding}\"}}", id / 2);
    let records = Vec::from_iter((first_id..first_id + RECORDS).map(record));
    format!("200 OK\n\n{{\"data\": [{}]{ending}", records.join(",\n"))
}

fn two_pages() -> Server {
    serve(|target, _| match target {
        "/a" => page(0, r#", "ok": true, "next": "b"}"#),
        "/a?after=b" => page(RECORDS, r#", "ok": true, "next": null}"#),
        _ => page(2 * RECORDS - 2, r#", "ok": true, "next": null}"#),
    })
}

fn assert_ids(outcome: Outcome, ids: std::ops::Range<usize>) {
    assert!(outcome.succeeds().stdout == String::from_iter(ids.map(|id| format!("{id}\n"))));
}

fn job(options: &str, each: &str) -> String {
    format!(
        "{LIMITS}\nstate = {{ name = 's', path = 's.state' }}\n\
         [[input]]\nuse = 'http'\nurl = 'ORIGIN/a'\nnext = {{ token = '$.next', param = 'after' }}\n{options}\n\
         [[step]]\nuse = 'hen'\ntables.t = {{ each = '{each}', fields.id = '@.id' }}\n\
         [[output]]\npath = '-'\nvalue = 'id'"
    )
}

#[test]
fn its_items_are_rows_and_a_cursor_remembers_them() {
    let server = two_pages();
    let sandbox = sandbox();
    let job =
        job("items = '$.data'\nok = 'json.ok'\ncursor = { path = '$.data[*].at', param = 'since' }", "$");
    assert_ids(run_in(&sandbox, &server, &job), 0..2 * RECORDS);
    assert_ids(run_in(&sandbox, &server, &job), 2 * RECORDS..3 * RECORDS - 2);
    assert_eq!(server.targets()[2], format!("/a?since={}", RECORDS - 1));
}

#[test]
fn as_one_row_it_is_a_large_document() {
    let job = job("cursor = { path = '$.data[*].at', param = 'since' }", "$.data[*]");
    assert_ids(run_in(&sandbox(), &two_pages(), &job), 0..2 * RECORDS);
}

#[test]
fn no_row_leaves_before_its_last_byte_is_known_to_be_valid() {
    let server = serve(|_, _| page(0, ", \"next\": nul}"));
    let outcome = run_in(&sandbox(), &server, &format!("{LIMITS}\n{}", reading_job("")));
    assert_eq!(outcome.fails(1, "page 1: invalid JSON at byte").stdout, "");
}

#[test]
fn the_step_takes_its_items_too() {
    let sandbox = sandbox();
    sandbox.write("in.csv", "list\na\n");
    let job = format!(
        "{LIMITS}\n[[input]]\npath = 'in.csv'\n\
         [[step]]\nuse = 'http'\nurl = 'ORIGIN/{{list}}'\nitems = '$.data[*].id'\n\
         next = {{ token = '$.next', param = 'after' }}\n\
         [[output]]\npath = '-'\nvalue = 'response'"
    );
    assert_ids(run_in(&sandbox, &two_pages(), &job), 0..2 * RECORDS);
}
