//! A file with `{commit}` in its path never replaces one that its state hasn't written.

use jsonmill_tests::Outcome;

use super::mock::{Bucket, MockS3, error, publishes, silence};
use crate::connectors::http::Request;

/// Writes the first commit's `a-000001.csv`, in parts, and its `b-000001.csv`, whole.
fn commit(s3: &MockS3) -> Outcome {
    s3.run(
        "[state]\nname = 's'\npath = 's.state'\n[[input]]\npath = 'in.csv'\nincremental = true\n\
         [[output]]\npath = 's3://bucket/{name}-{commit}.csv'",
    )
}

const OURS: [&str; 2] = ["a-000001.csv: name\na", "b-000001.csv: name\nb"];
const TAKEN: &str = "it exists, though the state knows of no such commit";

fn with_input(s3: MockS3) -> MockS3 {
    s3.sandbox.write("in.csv", "name\na\nb\n");
    s3
}

fn only_writing(bucket: &mut Bucket, request: &Request) -> String {
    match request.method() {
        "GET" => error(403, "AccessDenied"),
        "HEAD" => "403 Forbidden\n\n".to_owned(),
        _ => bucket.answer(request),
    }
}

#[test]
fn a_role_that_may_only_write_commits() {
    let s3 = with_input(MockS3::serving(only_writing));
    commit(&s3).succeeds();
    assert_eq!(s3.objects(), OURS);
}

#[test]
fn another_writers_files_outlast_this_run_and_the_next() {
    let s3 = with_input(MockS3::serving(only_writing));
    s3.put("a-000001.csv", "theirs");
    s3.put("b-000001.csv", "theirs");
    for _ in 0..2 {
        commit(&s3).fails(1, TAKEN);
        assert_eq!(s3.objects(), ["a-000001.csv: theirs", "b-000001.csv: theirs"]);
    }
}

#[test]
fn a_writer_that_comes_between_the_look_and_the_put_keeps_its_file() {
    let s3 = with_input(MockS3::disturbed_once(publishes, |bucket, request| {
        bucket.put("b-000001.csv", "name\nb\n");
        bucket.answer(request)
    }));
    // Even the same bytes are not ours.
    commit(&s3).fails(1, TAKEN);
    commit(&s3).fails(1, "b-000001.csv: it exists");
}

#[test]
fn a_put_whose_answer_is_lost_is_known_as_ours() {
    for key in ["/a-", "/b-"] {
        let applies = move |request: &Request| publishes(request) && request.path().contains(key);
        let s3 = with_input(MockS3::disturbed_once(applies, |bucket, request| {
            bucket.answer(request);
            silence()
        }));
        commit(&s3).succeeds();
        assert_eq!(s3.objects(), OURS);
    }
}

#[test]
fn a_conflict_is_tried_again() {
    let applies = |request: &Request| publishes(request) && request.method() == "PUT";
    let s3 = with_input(MockS3::disturbed_once(applies, |_, _| error(409, "ConditionalRequestConflict")));
    commit(&s3).succeeds();
    assert_eq!(s3.objects(), OURS);
}

#[test]
fn a_commit_that_was_begun_replaces_its_own_files() {
    let applies = |request: &Request| publishes(request) && request.path().contains("/b-");
    let s3 = with_input(MockS3::disturbed_once(applies, |_, _| error(403, "AccessDenied")));
    commit(&s3).fails(1, "AccessDenied");
    assert_eq!(s3.objects(), OURS[..1]);
    commit(&s3).succeeds();
    assert_eq!(s3.objects(), OURS);
}

#[test]
fn a_server_without_conditions_is_guarded_by_looking() {
    let s3 = with_input(MockS3::serving(|bucket, request| match request.header("if-none-match") {
        Some(_) => error(501, "NotImplemented"),
        None => bucket.answer(request),
    }));
    commit(&s3).succeeds();
    std::fs::remove_file(s3.sandbox.path("s.state")).unwrap();
    commit(&s3).fails(1, TAKEN);
    assert_eq!(s3.objects(), OURS);
}

#[test]
fn a_job_with_neither_guard_says_so() {
    let s3 = with_input(MockS3::serving(only_writing));
    s3.bucket.lock().unwrap().ignores_conditions = true;
    commit(&s3).fails(1, "the server ignores conditional puts");
}
