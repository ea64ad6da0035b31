//! A bucket in memory, whose answers a test can disturb. It holds text, and checks no signature.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use jsonmill_tests::{Outcome, Sandbox};

use crate::connectors::http::{Request, Server, serve_requests};

pub const SECRET_KEY: &str = "hush-secret-key";

#[derive(Clone, Default)]
struct StoredObject {
    text: String,
    /// The header that names its upload.
    mark: String,
}

#[derive(Default)]
pub struct Bucket {
    objects: BTreeMap<String, StoredObject>,
    /// By id.
    uploads: BTreeMap<String, StoredObject>,
    pub ignores_conditions: bool,
}

pub fn error(status: u16, code: &str) -> String {
    format!(
        "{status} Oops\n\n<?xml version=\"1.0\"?>\n<Error><Code>{code}</Code><Message>So it is</Message></Error>"
    )
}

/// Ends the connection without an answer.
pub fn silence() -> String {
    String::new()
}

/// The end of an upload in parts, or the put of a whole object.
pub fn publishes(request: &Request) -> bool {
    request.method() == if request.parameter("uploadId").is_some() { "POST" } else { "PUT" }
}

impl Bucket {
    pub fn put(&mut self, key: &str, text: &str) {
        self.objects.insert(key.to_owned(), StoredObject { text: text.to_owned(), mark: "other".to_owned() });
    }

    /// What S3 would say.
    pub fn answer(&mut self, request: &Request) -> String {
        let key = request.path().strip_prefix("/bucket/").unwrap();
        let mark = request.header("x-amz-meta-jsonmill-upload").unwrap_or_default().to_owned();
        match (request.method(), request.parameter("uploadId")) {
            ("POST", None) => {
                let id = request.earlier.to_string();
                self.uploads.insert(id.clone(), StoredObject { text: String::new(), mark });
                format!(
                    "200 OK\n\n<InitiateMultipartUploadResult><UploadId>{id}</UploadId></InitiateMultipartUploadResult>"
                )
            }
            ("PUT", Some(id)) => {
                self.uploads.get_mut(&id).unwrap().text = request.body().to_owned();
                "200 OK\netag: \"part\"\n\n".to_owned()
            }
            ("POST", Some(id)) => match self.uploads.remove(&id) {
                Some(object) => self.publish(key, object, request),
                None => error(404, "NoSuchUpload"),
            },
            ("PUT", None) => {
                self.publish(key, StoredObject { text: request.body().to_owned(), mark }, request)
            }
            ("DELETE", Some(_)) => "200 OK\n\n".to_owned(),
            ("DELETE", None) => {
                self.objects.remove(key);
                "200 OK\n\n".to_owned()
            }
            ("HEAD", _) => match self.objects.get(key) {
                Some(object) => format!("200 OK\nx-amz-meta-jsonmill-upload: {}\n\n", object.mark),
                None => "404 Not Found\n\n".to_owned(),
            },
            _ if key.is_empty() => self.list(&request.parameter("prefix").unwrap().replace("%2F", "/")),
            _ => self.get(key, request.header("range")),
        }
    }

    fn publish(&mut self, key: &str, object: StoredObject, request: &Request) -> String {
        let must_be_new = request.header("if-none-match") == Some("*") && !self.ignores_conditions;
        if must_be_new && self.objects.contains_key(key) {
            return error(412, "PreconditionFailed");
        }
        self.objects.insert(key.to_owned(), object);
        "200 OK\n\n  <CompleteMultipartUploadResult/>".to_owned()
    }

    fn get(&self, key: &str, range: Option<&str>) -> String {
        let Some(StoredObject { text, .. }) = self.objects.get(key) else { return error(404, "NoSuchKey") };
        let Some(range) = range else { return format!("200 OK\netag: e\n\n{text}") };
        let (first, last) = range.strip_prefix("bytes=").unwrap().split_once('-').unwrap();
        let bytes = first.parse().unwrap()..text.len().min(last.parse::<usize>().unwrap() + 1);
        let range = format!("content-range: bytes {first}-{}/{}", bytes.end - 1, text.len());
        format!("206 Partial\netag: e\n{range}\n\n{}", &text[bytes])
    }

    /// As Google does it: in a namespace of its own, and with the keys as they are.
    fn list(&self, prefix: &str) -> String {
        let mut xml = "<ListBucketResult xmlns='http://doc.s3.amazonaws.com/2006-03-01'>".to_owned();
        for (key, object) in self.objects.iter().filter(|(key, _)| key.starts_with(prefix)) {
            xml += &format!("<Contents><Key>{key}</Key><Size>{}</Size><ETag>e</ETag>", object.text.len());
            xml += "<LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents>";
        }
        format!("200 OK\n\n{xml}</ListBucketResult>")
    }
}

pub struct MockS3 {
    pub server: Server,
    pub sandbox: Sandbox,
    pub bucket: Arc<Mutex<Bucket>>,
}

impl MockS3 {
    pub fn serving(answer: impl FnMut(&mut Bucket, &Request) -> String + Send + 'static) -> MockS3 {
        let bucket = Arc::<Mutex<Bucket>>::default();
        let served = bucket.clone();
        let answer = Mutex::new(answer);
        let server =
            serve_requests(move |request| answer.lock().unwrap()(&mut served.lock().unwrap(), request));
        MockS3 { server, sandbox: Sandbox::with_connectors(&["s3"]), bucket }
    }

    /// `disturb` answers the first request to which it applies.
    pub fn disturbed_once(
        applies: impl Fn(&Request) -> bool + Send + 'static,
        disturb: impl Fn(&mut Bucket, &Request) -> String + Send + 'static,
    ) -> MockS3 {
        let mut has_disturbed = false;
        MockS3::serving(move |bucket, request| {
            if has_disturbed || !applies(request) {
                return bucket.answer(request);
            }
            has_disturbed = true;
            disturb(bucket, request)
        })
    }

    pub fn put(&self, key: &str, text: &str) {
        self.bucket.lock().unwrap().put(key, text);
    }

    /// Each as `key: text`.
    pub fn objects(&self) -> Vec<String> {
        let bucket = self.bucket.lock().unwrap();
        bucket.objects.iter().map(|(key, object)| format!("{key}: {}", object.text.trim_end())).collect()
    }

    /// Every service that the plugin may ask is this server, and these are the only credentials.
    pub fn jsonmill_with(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Outcome {
        let mut command = self.sandbox.command(arguments);
        for name in ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_STS", "AWS_EC2_METADATA_SERVICE_ENDPOINT"] {
            command.env(name, &self.server.origin);
        }
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY");
        let outcome = Outcome::of(command.envs(variables.iter().copied()));
        assert!(!outcome.stderr.contains("hush"), "{}", outcome.stderr);
        outcome
    }

    pub fn jsonmill(&self, arguments: &[&str]) -> Outcome {
        self.jsonmill_with(arguments, &[("AWS_ACCESS_KEY_ID", "KEY"), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)])
    }

    pub fn run(&self, job: &str) -> Outcome {
        self.sandbox.write("job.toml", job);
        self.jsonmill(&["run", "job.toml"])
    }
}
