//! Files in S3 buckets, for paths that start with `s3://`.

mod service;

use std::ops::Range;
use std::sync::Arc;

use jsonmill_sdk::connector::{Listing, Object, Store, Upload};
use jsonmill_sdk::{Error, Result, register};
use rusty_s3::actions::{CreateMultipartUpload, ListObjectsV2};
use rusty_s3::{Bucket, S3Action};
use service::{Answer, SIGNED_FOR, Service};
use ureq::http::Method;

/// Files in S3 buckets, as `s3://bucket/key`. The `AWS_*` variables give the settings.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {}

struct S3(Arc<Service>);

impl S3 {
    fn locate<'a>(&self, name: &'a str) -> Result<(Bucket, &'a str)> {
        let (bucket, key) = name
            .split_once('/')
            .ok_or_else(|| Error::fail("the path must be s3://bucket/key, with no glob in the bucket"))?;
        Ok((self.0.bucket(bucket)?, key))
    }

    fn locate_object<'a>(&self, name: &'a str) -> Result<(Bucket, &'a str)> {
        let (bucket, key) = self.locate(name)?;
        // A URL would resolve these, and so name another object.
        if key.is_empty() || key.split('/').any(|part| part == "." || part == "..") {
            return Err(Error::fail("a key can't be empty, or have a part that is `.` or `..`"));
        }
        Ok((bucket, key))
    }
}

impl Store for S3 {
    type Options = Options;
    type Upload = Multipart;

    fn open(_: Options) -> Result<S3> {
        Service::from_environment().map(Arc::new).map(S3)
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Listing> {
        let (bucket, prefix) = self.locate(prefix)?;
        let credentials = self.0.credentials()?;
        let mut action = bucket.list_objects_v2(credentials.as_ref());
        action.with_prefix(prefix);
        if let Some(token) = page {
            action.with_continuation_token(token);
        }
        let answer = self.0.send(Method::GET, action.sign(SIGNED_FOR), &[], None)?;
        let listed = ListObjectsV2::parse_response(&answer.text()).map_err(Error::fail)?;
        // Consoles make an empty object for each folder.
        let files = listed.contents.into_iter().filter(|object| !object.key.ends_with('/'));
        let objects = files.map(|object| Object {
            name: format!("{}/{}", bucket.name(), object.key),
            bytes: object.size.unwrap_or(0),
            version: object.etag.unwrap_or_default(),
        });
        Ok(Listing { objects: objects.collect(), next_page: listed.next_continuation_token })
    }

    /// The answer to HEAD has no body that could tell a missing key from a missing bucket, or say why it is refused.
    fn find(&self, name: &str) -> Result<Option<Object>> {
        let (bucket, key) = self.locate_object(name)?;
        let credentials = self.0.credentials()?;
        let url = bucket.get_object(credentials.as_ref(), key).sign(SIGNED_FOR);
        let answer = self.0.request(Method::GET, url, &[("range", "bytes=0-0")], None)?;
        let answer = match answer.field("Code").as_deref() {
            Some("NoSuchKey") => return Ok(None),
            // It is empty.
            Some("InvalidRange") => self.0.send(
                Method::HEAD,
                bucket.head_object(credentials.as_ref(), key).sign(SIGNED_FOR),
                &[],
                None,
            )?,
            _ => answer.checked()?,
        };
        let bytes = answer.header("content-range").and_then(|range| range.rsplit('/').next()?.parse().ok());
        let bytes = bytes.unwrap_or(answer.body.len() as u64);
        let version = answer.header("etag").unwrap_or_default().to_owned();
        Ok(Some(Object { name: name.to_owned(), bytes, version }))
    }

    fn read(&self, object: &Object, bytes: Range<u64>) -> Result<Vec<u8>> {
        let (bucket, key) = self.locate_object(&object.name)?;
        let credentials = self.0.credentials()?;
        let range = format!("bytes={}-{}", bytes.start, bytes.end - 1);
        let url = bucket.get_object(credentials.as_ref(), key).sign(SIGNED_FOR);
        match self.0.request(Method::GET, url, &[("range", &range), ("if-match", &object.version)], None)? {
            Answer { status: 412, .. } => Err(Error::fail("it has changed during the run")),
            answer => Ok(answer.checked()?.body),
        }
    }

    fn remove(&self, name: &str) -> Result<()> {
        let (bucket, key) = self.locate_object(name)?;
        let credentials = self.0.credentials()?;
        let url = bucket.delete_object(credentials.as_ref(), key).sign(SIGNED_FOR);
        self.0.send(Method::DELETE, url, &[], None).map(drop)
    }

    fn create(&self, name: &str) -> Result<Multipart> {
        let (bucket, key) = self.locate_object(name)?;
        let credentials = self.0.credentials()?;
        let url = bucket.create_multipart_upload(credentials.as_ref(), key).sign(SIGNED_FOR);
        let created =
            CreateMultipartUpload::parse_response(&self.0.send(Method::POST, url, &[], Some(&[]))?.text());
        let id = created.map_err(Error::fail)?.upload_id().to_owned();
        Ok(Multipart {
            service: self.0.clone(),
            bucket,
            key: key.to_owned(),
            id,
            tags: Vec::new(),
            is_complete: false,
        })
    }
}

/// Even a small object goes in as a part, so that its bytes are there before any output commits.
struct Multipart {
    service: Arc<Service>,
    bucket: Bucket,
    key: String,
    id: String,
    tags: Vec<String>,
    is_complete: bool,
}

impl Upload for Multipart {
    fn write(&mut self, part: &[u8]) -> Result<()> {
        let credentials = self.service.credentials()?;
        let action =
            self.bucket.upload_part(credentials.as_ref(), &self.key, self.tags.len() as u16 + 1, &self.id);
        let answer = self.service.send(Method::PUT, action.sign(SIGNED_FOR), &[], Some(part))?;
        self.tags.push(answer.header("etag").unwrap_or_default().to_owned());
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let credentials = self.service.credentials()?;
        let tags = self.tags.iter().map(String::as_str);
        let action = self.bucket.complete_multipart_upload(credentials.as_ref(), &self.key, &self.id, tags);
        let answer =
            self.service.send(Method::POST, action.sign(SIGNED_FOR), &[], Some(action.body().as_bytes()))?;
        // This request can fail after its status of 200.
        self.is_complete = answer.text().contains("<CompleteMultipartUploadResult");
        if self.is_complete { Ok(()) } else { Err(Error::transient(answer.problem())) }
    }
}

impl Drop for Multipart {
    fn drop(&mut self) {
        if !self.is_complete
            && let Ok(credentials) = self.service.credentials()
        {
            let url = self
                .bucket
                .abort_multipart_upload(credentials.as_ref(), &self.key, &self.id)
                .sign(SIGNED_FOR);
            // The job has failed already, and the parts are invisible.
            let _ = self.service.request(Method::DELETE, url, &[], None);
        }
    }
}

register!(store "s3", S3);
