//! What S3 and its relatives may answer, beyond a plain success.

use super::mock::{Bucket, MockS3, error, publishes, silence};
use crate::connectors::http::Request;

/// Writes `a.csv`, which as the output's first file goes in parts, and `b.csv`, which goes whole.
fn write_two(s3: &MockS3, options: &str) -> jsonmill_tests::Outcome {
    s3.sandbox.write("in.csv", "name\na\nb\n");
    s3.run(&format!("[[input]]\npath = 'in.csv'\n[[output]]\npath = 's3://bucket/{{name}}.csv'\n{options}"))
}

const BOTH: [&str; 2] = ["a.csv: name\na", "b.csv: name\nb"];

fn read(s3: &MockS3, path: &str, options: &str) -> jsonmill_tests::Outcome {
    s3.run(&format!(
        "[[input]]\npath = 's3://bucket/{path}'\n{options}\n[[output]]\npath = '-'\nvalue = 'json'"
    ))
}

#[test]
fn every_upload_has_a_signed_checksum() {
    let s3 = MockS3::serving(Bucket::answer);
    write_two(&s3, "").succeeds();
    let checksums = s3.server.each(|request| {
        if request.method() != "PUT" {
            return None;
        }
        assert!(request.header("authorization").unwrap().contains("content-md5"));
        request.header("content-md5").map(str::to_owned)
    });
    assert_eq!(
        Vec::from_iter(checksums.into_iter().flatten()),
        ["R7ATIVnJl77CRLlvBYnCJQ==", "m6IevjxS7UuQlFoE8pL/Gw=="]
    );
}

#[test]
fn an_upload_outlasts_the_faults_that_pass() {
    for (status, code) in [(400, "BadDigest"), (400, "RequestTimeout"), (409, "OperationAborted")] {
        let s3 = MockS3::disturbed_once(|request| request.method() == "PUT", move |_, _| error(status, code));
        write_two(&s3, "").succeeds();
        assert_eq!(s3.objects(), BOTH, "{code}");
    }
}

#[test]
fn a_status_of_200_is_not_yet_a_success() {
    for answer in [error(200, "InternalError"), "200 OK\n\n   ".to_owned()] {
        let s3 = MockS3::disturbed_once(publishes, move |_, _| answer.clone());
        write_two(&s3, "").succeeds();
        assert_eq!(s3.objects(), BOTH);
    }
    let s3 = MockS3::disturbed_once(publishes, |_, _| error(200, "InvalidPart"));
    write_two(&s3, "").fails(1, "InvalidPart");
    assert!(s3.objects().is_empty());
}

#[test]
fn a_lost_answer_is_no_failure_but_a_lost_upload_is() {
    let s3 = MockS3::disturbed_once(publishes, |bucket, request| {
        bucket.answer(request);
        silence()
    });
    write_two(&s3, "").succeeds();
    assert_eq!(s3.objects(), BOTH);

    let s3 = MockS3::disturbed_once(publishes, |_, _| error(404, "NoSuchUpload"));
    s3.put("a.csv", "old");
    write_two(&s3, "").fails(1, "NoSuchUpload");
}

#[test]
fn a_path_takes_retries() {
    let s3 = MockS3::serving(|_, _| error(503, "SlowDown"));
    read(&s3, "a.jsonl", "retries = 1").fails(1, "SlowDown: So it is (tried 2 times)");
    write_two(&s3, "retries = 0").fails(1, "SlowDown");
    assert_eq!(s3.server.targets().len(), 3);
    s3.run("[[input]]\npath = 'in.csv'\nretries = 1").fails(2, "`retries` needs");
}

#[test]
fn small_files_take_one_request_each_on_one_connection() {
    let s3 = MockS3::serving(Bucket::answer);
    s3.sandbox.write("in.csv", String::from_iter((0..=100).map(|number| format!("n{number}\n"))));
    s3.run("[[input]]\npath = 'in.csv'\n[[output]]\npath = 's3://bucket/{n0}.csv'").succeeds();
    assert_eq!(s3.objects().len(), 100);
    assert!(s3.objects().contains(&"n77.csv: n0\nn77".to_owned()));
    // The first goes in parts.
    assert_eq!(s3.server.targets().len(), 102);
    assert_eq!(s3.server.connections(), 1);
}

#[test]
fn an_output_that_may_not_write_keeps_the_others_from_publishing() {
    let is_forbidden = |request: &Request| request.path().contains("forbidden");
    let s3 = MockS3::disturbed_once(is_forbidden, |_, _| error(403, "AccessDenied"));
    write_two(&s3, "[[output]]\npath = 's3://bucket/forbidden.csv'").fails(1, "AccessDenied");
    assert!(s3.objects().is_empty());
}

#[test]
fn keys_are_decoded_only_if_the_listing_says_so() {
    let s3 = MockS3::serving(Bucket::answer);
    s3.put("in/a+b.jsonl", "1\n");
    // The mock undoes no escapes, so this is what a request for that key gets.
    s3.put("in/a%2Bb.jsonl", "2\n");
    assert_eq!(read(&s3, "in/a[+]*.jsonl", "").succeeds().stdout, "2\n");
}

#[test]
fn what_is_no_whole_listing_is_not_taken_for_one() {
    for (body, saying) in [
        ("<html>Welcome</html>", "the answer is no ListBucketResult"),
        ("<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "cut its listing short"),
    ] {
        let s3 = MockS3::serving(move |_, _| format!("200 OK\n\n{body}"));
        read(&s3, "*.jsonl", "allow_empty = true\nretries = 0").fails(1, saying);
    }
}

#[test]
fn a_bucket_is_followed_to_its_region() {
    let s3 = MockS3::serving(|bucket, request| {
        if request.header("authorization").unwrap().contains("/eu-west-3/s3/") {
            return bucket.answer(request);
        }
        "301 Moved\nx-amz-bucket-region: eu-west-3\n\n".to_owned()
    });
    write_two(&s3, "").succeeds();
    assert_eq!(s3.objects(), BOTH);
    assert_eq!(s3.server.targets().len(), 5);
}

#[test]
fn a_wrong_clock_is_named() {
    let s3 = MockS3::serving(|_, _| error(403, "RequestTimeTooSkewed"));
    read(&s3, "a.jsonl", "").fails(1, "set this machine's clock");
}

#[test]
fn a_token_that_expires_within_a_file_is_the_cause_whatever_the_format() {
    let s3 = MockS3::serving(|_, request| match request.header("range") {
        Some("bytes=0-0") => "206 Partial\ncontent-range: bytes 0-0/5000000\n\nx".to_owned(),
        _ => error(400, "ExpiredToken"),
    });
    for path in ["a.jsonl.gz", "a.csv.zst", "a.parquet", "a.arrow", "a.xlsx", "a.zip", "a.tar", "a.tar.gz"] {
        let stderr = read(&s3, path, "").fails(1, "ExpiredToken").stderr;
        assert!(!stderr.contains("damaged"), "{stderr}");
    }
}
