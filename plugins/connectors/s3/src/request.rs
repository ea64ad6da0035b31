//! A request to S3, before it has an endpoint and a signature.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jsonmill_sdk::{Error, Result};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::Method;

/// A signature covers the URL with all else escaped.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED.remove(b'/');

/// A bucket and a key, or the start of keys.
pub struct Address {
    pub bucket: String,
    pub key: String,
}

impl Address {
    /// `name` is what follows `s3://`.
    pub fn of_prefix(name: &str) -> Result<Address> {
        let Some((bucket, key)) = name.split_once('/') else {
            return Err(Error::fail("the path must be s3://bucket/key, with no glob in the bucket"));
        };
        let is_valid = bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        if !is_valid {
            return Err(Error::fail(format!("`{bucket}` can't name a bucket")));
        }
        Ok(Address { bucket: bucket.to_owned(), key: key.to_owned() })
    }

    pub fn of_object(name: &str) -> Result<Address> {
        let address = Address::of_prefix(name)?;
        // A server or proxy may resolve these, and so take another object.
        if address.key.is_empty() || address.key.split('/').any(|part| part == "." || part == "..") {
            return Err(Error::fail("a key can't be empty, or have a part that is `.` or `..`"));
        }
        Ok(address)
    }
}

pub struct Request<'a> {
    pub method: Method,
    pub address: &'a Address,
    parameters: Vec<String>,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<&'a [u8]>,
    /// How much of an object the answer may hold.
    pub expected_bytes: u64,
}

impl<'a> Request<'a> {
    pub fn new(method: Method, address: &'a Address) -> Request<'a> {
        Request {
            method,
            address,
            parameters: Vec::new(),
            headers: Vec::new(),
            body: None,
            expected_bytes: 0,
        }
    }

    pub fn add_parameter(&mut self, name: &str, value: &str) {
        self.parameters.push(format!("{name}={}", utf8_percent_encode(value, ESCAPED)));
    }

    pub fn add_header(&mut self, name: &'static str, value: impl Into<String>) {
        self.headers.push((name, value.into()));
    }

    /// The server refuses the bytes if they have changed on the way, and a bucket with Object Lock takes none without a
    /// checksum. MD5 is the only one that all servers know, and that the end of an upload needn't repeat.
    pub fn set_body(&mut self, body: &'a [u8]) {
        self.add_header("content-md5", BASE64_STANDARD.encode(Md5::digest(body)));
        self.body = Some(body);
    }

    /// What follows the bucket in the URL.
    pub fn path_and_query(&self) -> String {
        let path = utf8_percent_encode(&self.address.key, ESCAPED_IN_PATH);
        if self.parameters.is_empty() {
            return format!("/{path}");
        }
        format!("/{path}?{}", self.parameters.join("&"))
    }
}
