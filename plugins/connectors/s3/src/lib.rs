//! Files in S3 buckets, for paths that start with `s3://`.
//!
//! `reqsign` finds the credentials and signs. The few requests are ours, made with a blocking client, and the host
//! makes them again after a fault that may pass.

mod answer;
mod credentials;
mod listing;
mod request;
mod service;
mod settings;
mod system;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use answer::Answer;
use jsonmill_sdk::connector::{FolderPage, Listing, Object, Store};
use jsonmill_sdk::{Error, Result, register};
use request::{Address, Request};
use service::Service;
use upload::ObjectUpload;
use ureq::http::Method;

/// Files in S3 buckets, as `s3://bucket/key`. The `AWS_*` variables and `~/.aws` give the settings.
#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Options {}

struct S3(Arc<Service>);

impl S3 {
    /// Asks for some bytes of an object, or for all if they are `0..u64::MAX`.
    fn get(&self, name: &str, bytes: &Range<u64>, version: Option<&str>) -> Result<Answer> {
        let address = Address::of_object(name)?;
        let mut request = Request::new(Method::GET, &address);
        if *bytes != (0..u64::MAX) {
            // Servers read the numbers as signed ones.
            let last = (bytes.end - 1).min(i64::MAX as u64 - 1);
            request.add_header("range", format!("bytes={}-{last}", bytes.start));
        }
        if let Some(version) = version {
            request.add_header("if-match", version);
        }
        request.expected_bytes = bytes.end - bytes.start;
        self.0.send(&request)
    }
}

impl Store for S3 {
    type Options = Options;
    type Upload = ObjectUpload;

    const COMMITS_NEW: bool = true;

    fn open(_: Options) -> Result<S3> {
        Ok(S3(Arc::new(Service::from_environment()?)))
    }

    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Listing> {
        Ok(listing::fetch(&self.0, prefix, None, page)?.into_listing())
    }

    fn list_in_order(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<FolderPage> {
        listing::fetch(&self.0, prefix, after, page)?.into_folder_page()
    }

    /// The answer to HEAD has no body that could tell a missing key from a missing bucket, or say why it is refused.
    fn find(&self, name: &str) -> Result<Option<Object>> {
        let mut answer = self.get(name, &(0..1), None)?;
        if answer.code() == "NoSuchKey" {
            return Ok(None);
        }
        // An empty object has no first byte.
        if answer.is_past_the_end() {
            answer = self.0.send(&Request::new(Method::HEAD, &Address::of_object(name)?))?;
        }
        let answer = answer.checked()?;
        let version = answer.header("etag").unwrap_or_default().to_owned();
        Ok(Some(Object { name: name.to_owned(), bytes: answer.object_bytes()?, version }))
    }

    fn read(&self, object: &Object, bytes: Range<u64>) -> Result<Vec<u8>> {
        let answer = self.get(&object.name, &bytes, Some(&object.version))?;
        if answer.is_condition_unmet() {
            return Err(Error::fail("it has changed during the run"));
        }
        Ok(answer.checked()?.into_range(bytes))
    }

    fn read_latest(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
        let answer = self.get(name, &bytes, None)?;
        if answer.code() == "NoSuchKey" {
            return Ok(None);
        }
        if answer.is_past_the_end() {
            return Ok(Some(Vec::new()));
        }
        Ok(Some(answer.checked()?.into_range(bytes)))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let answer = self.0.send(&Request::new(Method::DELETE, &Address::of_object(name)?))?;
        // Amazon takes a missing key for a success, and Google doesn't.
        if answer.code() != "NoSuchKey" {
            answer.checked()?;
        }
        Ok(())
    }

    fn create(&self, name: &str) -> Result<ObjectUpload> {
        ObjectUpload::in_parts(self.0.clone(), Address::of_object(name)?)
    }

    fn create_small(&self, name: &str) -> Result<ObjectUpload> {
        Ok(ObjectUpload::whole(self.0.clone(), Address::of_object(name)?))
    }
}

register!(store "s3", S3);
