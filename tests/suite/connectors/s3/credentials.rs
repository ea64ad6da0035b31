//! Who the plugin is to S3. One mock plays S3, STS and the metadata services.

use std::collections::BTreeSet;

use jsonmill_tests::Outcome;

use super::mock::{Bucket, MockS3, SECRET_KEY, error};
use crate::connectors::http::Request;

const TOKEN: &str = "hush-session-token-of-some-length";
const NEVER: &str = "2099-01-01T00:00:00Z";
const ROLE: &str = "arn:aws:iam::123456789012:role/loader";
const OPT_IN: (&str, &str) = ("JSONMILL_S3_INSTANCE_CREDENTIALS", "1");
const WEB_IDENTITY: [(&str, &str); 2] = [("AWS_WEB_IDENTITY_TOKEN_FILE", "token"), ("AWS_ROLE_ARN", ROLE)];

fn from_sts(action: &str, key: &str, expiration: &str) -> String {
    format!(
        "200 OK\n\n<{action}Response><{action}Result><Credentials><AccessKeyId>{key}</AccessKeyId>\
         <SecretAccessKey>{SECRET_KEY}</SecretAccessKey><SessionToken>{TOKEN}</SessionToken>\
         <Expiration>{expiration}</Expiration></Credentials></{action}Result></{action}Response>"
    )
}

fn from_metadata(key: &str) -> String {
    let credentials = serde_json::json!({
        "Code": "Success", "AccessKeyId": key, "SecretAccessKey": SECRET_KEY, "Token": TOKEN, "Expiration": NEVER
    });
    format!("200 OK\n\n{credentials}")
}

fn key_of(request: &Request) -> Option<String> {
    let (_, scope) = request.header("authorization")?.split_once("Credential=")?;
    Some(scope.split('/').next()?.to_owned())
}

fn every_service(bucket: &mut Bucket, request: &Request) -> String {
    match request.path() {
        "/" if request.body().contains("WebIdentityToken=hush-jwt") => {
            from_sts("AssumeRoleWithWebIdentity", "WEB", NEVER)
        }
        "/" if key_of(request).as_deref() == Some("BASE") => from_sts("AssumeRole", "ASSUMEDROLE000000", NEVER),
        "/" => "403 Forbidden\n\n<ErrorResponse><Error><Code>AccessDenied</Code><Message>No</Message></Error></ErrorResponse>"
            .to_owned(),
        "/latest/api/token" | "/latest/meta-data/iam/security-credentials/" => "200 OK\n\nrole".to_owned(),
        "/latest/meta-data/iam/security-credentials/role" => from_metadata("INSTANCE"),
        "/container" => from_metadata("CONTAINER"),
        _ if key_of(request).is_none() => error(403, "AccessDenied"),
        _ => bucket.answer(request),
    }
}

fn with_files(s3: MockS3) -> MockS3 {
    s3.put("a.json", "7");
    s3.sandbox.write("token", "hush-jwt\n");
    s3
}

fn read(s3: &MockS3, variables: &[(&str, &str)]) -> Outcome {
    s3.server.requests.lock().unwrap().clear();
    s3.jsonmill_with(&["query", "$", "s3://bucket/a.json"], variables)
}

/// Reads the object, and gives the keys that have signed for it.
fn keys_used(s3: &MockS3, variables: &[(&str, &str)]) -> Vec<String> {
    assert_eq!(read(s3, variables).succeeds().stdout, "7\n");
    let keys =
        s3.server.each(|request| if request.path().starts_with("/bucket") { key_of(request) } else { None });
    BTreeSet::from_iter(keys.into_iter().flatten()).into_iter().collect()
}

fn keys_of_profile(name: &str, key: &str) -> String {
    format!("[{name}]\naws_access_key_id = {key}\naws_secret_access_key = {SECRET_KEY}\n")
}

#[test]
fn the_metadata_services_are_asked_only_on_request() {
    let s3 = with_files(MockS3::serving(every_service));
    let address = format!("{}/container", s3.server.origin);
    let container = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", address.as_str());
    for variables in [&[][..], &[container]] {
        read(&s3, variables).fails(1, "there are no credentials");
        assert_eq!(s3.server.targets(), ["/bucket/a.json"]);
    }
    assert_eq!(keys_used(&s3, &[OPT_IN]), ["INSTANCE"]);
    assert_eq!(keys_used(&s3, &[OPT_IN, container]), ["CONTAINER"]);
}

#[test]
fn the_sources_have_an_order() {
    let s3 = with_files(MockS3::serving(every_service));
    s3.sandbox
        .write(".aws/credentials", keys_of_profile("default", "DEFAULT") + &keys_of_profile("work", "WORK"));
    let mut variables = vec![OPT_IN];
    assert_eq!(keys_used(&s3, &variables), ["DEFAULT"]);
    variables.extend(WEB_IDENTITY);
    assert_eq!(keys_used(&s3, &variables), ["WEB"]);
    variables.push(("AWS_PROFILE", "work"));
    assert_eq!(keys_used(&s3, &variables), ["WORK"]);
    variables.extend([("AWS_ACCESS_KEY_ID", "GIVEN"), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]);
    assert_eq!(keys_used(&s3, &variables), ["GIVEN"]);
}

#[test]
fn a_profile_gives_a_role_and_a_region() {
    let s3 = with_files(MockS3::serving(every_service));
    s3.sandbox.write(".aws/credentials", keys_of_profile("base", "BASE"));
    s3.sandbox.write(
        ".aws/config",
        format!(
            "[profile role]\nrole_arn = {ROLE}\nsource_profile = base\n\
             [profile web]\nrole_arn = {ROLE}\nweb_identity_token_file = token\nregion = eu-north-1\n"
        ),
    );
    assert_eq!(keys_used(&s3, &[("AWS_PROFILE", "role")]), ["ASSUMEDROLE000000"]);
    assert_eq!(keys_used(&s3, &[("AWS_PROFILE", "web")]), ["WEB"]);
    let last = s3.server.requests.lock().unwrap().pop().unwrap();
    assert!(last.contains("/eu-north-1/s3/") && last.contains(TOKEN), "{last}");
}

#[test]
#[cfg(unix)]
fn a_profile_runs_its_program() {
    let s3 = with_files(MockS3::serving(every_service));
    s3.sandbox.write(".aws/config", "[default]\ncredential_process = cat printed\n");
    let printed = serde_json::json!({"Version": 1, "AccessKeyId": "PRINTED", "SecretAccessKey": SECRET_KEY});
    s3.sandbox.write("printed", printed.to_string());
    assert_eq!(keys_used(&s3, &[]), ["PRINTED"]);
    s3.sandbox.write("printed", format!("\"{SECRET_KEY}\""));
    read(&s3, &[]).fails(1, "not in AWS's format");
}

#[test]
fn a_source_that_fails_is_not_passed_over() {
    let s3 = with_files(MockS3::serving(every_service));
    let half = "[half]\naws_access_key_id = HALF\n";
    s3.sandbox.write(".aws/credentials", keys_of_profile("default", "DEFAULT") + half);
    let config = format!(
        "[profile bare]\nregion = eu-north-1\n[profile denied]\nrole_arn = {ROLE}\nsource_profile = default\n"
    );
    s3.sandbox.write(".aws/config", config);
    let refuses = |variables: &[(&str, &str)], saying: &str| {
        read(&s3, &[variables, &[OPT_IN]].concat()).fails(1, saying);
        assert!(s3.server.each(|request| request.path() == "/").iter().all(|&is_sts| is_sts), "{saying}");
    };
    for name in ["absent", "half", "bare", "denied"] {
        refuses(&[("AWS_PROFILE", name)], &format!("the profile `{name}`"));
    }
    refuses(&[("AWS_ACCESS_KEY_ID", "ALONE")], "AWS_SECRET_ACCESS_KEY is not");
    s3.sandbox.write("token", "hush-stale");
    refuses(&WEB_IDENTITY, "the web identity: AccessDenied");
    s3.sandbox.write(".aws/credentials", format!("[default\n{SECRET_KEY}"));
    refuses(&[], "can't read the profiles");
}

#[test]
fn credentials_are_renewed_before_they_expire() {
    let s3 = with_files(MockS3::serving(|bucket, request| match request.path() {
        "/" if request.earlier == 0 => {
            let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64;
            let soon = chrono::DateTime::from_timestamp(now + 29, 0).unwrap();
            from_sts("AssumeRoleWithWebIdentity", "BRIEF", &soon.to_rfc3339())
        }
        _ => every_service(bucket, request),
    }));
    assert_eq!(keys_used(&s3, &WEB_IDENTITY), ["BRIEF", "WEB"]);
    assert_eq!(s3.server.targets().iter().filter(|target| *target == "/").count(), 2);
}

#[test]
fn credentials_that_the_server_calls_expired_are_fetched_again() {
    let s3 = with_files(MockS3::serving(|bucket, request| match request.path() {
        "/" if request.earlier == 0 => from_sts("AssumeRoleWithWebIdentity", "REVOKED", NEVER),
        _ if key_of(request).as_deref() == Some("REVOKED") => error(400, "ExpiredToken"),
        _ => every_service(bucket, request),
    }));
    assert_eq!(keys_used(&s3, &WEB_IDENTITY), ["REVOKED", "WEB"]);
}

#[test]
fn a_token_that_the_server_repeats_is_hidden() {
    let s3 = with_files(MockS3::serving(|bucket, request| match request.header("x-amz-security-token") {
        Some(token) => error(400, "InvalidToken").replace("So it is", token),
        None => every_service(bucket, request),
    }));
    read(&s3, &WEB_IDENTITY).fails(1, "InvalidToken");
}
