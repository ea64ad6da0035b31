//! One page of a bucket's objects.

use jsonmill_sdk::connector::{FolderFile, FolderPage, Listing, Object};
use jsonmill_sdk::{Error, Result};
use percent_encoding::percent_decode_str;
use reqsign_core::time::Timestamp;
use serde::Deserialize;
use ureq::http::Method;

use crate::request::{Address, Request};
use crate::service::Service;

/// Elements count by their names alone, since Google has a namespace of its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ListBucketResult {
    contents: Vec<ListedObject>,
    encoding_type: String,
    is_truncated: bool,
    next_continuation_token: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedObject {
    /// In a [`Page`] it is decoded, and starts with the bucket.
    key: String,
    size: u64,
    #[serde(default, rename = "ETag")]
    tag: String,
    #[serde(default)]
    last_modified: String,
}

pub struct Page {
    objects: Vec<ListedObject>,
    next_page: Option<String>,
}

/// The names start with the bucket.
pub fn fetch(service: &Service, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<Page> {
    let Address { bucket, key: key_prefix } = Address::of_prefix(prefix)?;
    let address = Address { bucket, key: String::new() };
    let mut request = Request::new(Method::GET, &address);
    request.add_parameter("list-type", "2");
    request.add_parameter("prefix", &key_prefix);
    // XML can't hold every character that a key can.
    request.add_parameter("encoding-type", "url");
    if let Some(token) = page {
        request.add_parameter("continuation-token", token);
    } else if let Some(after) = after {
        request.add_parameter("start-after", &Address::of_prefix(after)?.key);
    }
    let listed: ListBucketResult =
        service.send(&request)?.expecting("ListBucketResult").checked()?.parse()?;

    let mut objects = Vec::new();
    for mut object in listed.contents {
        // A server that doesn't know the parameter leaves the keys as they are, and doesn't repeat it.
        if listed.encoding_type == "url" {
            object.key = percent_decode_str(&object.key.replace('+', " ")).decode_utf8_lossy().into_owned();
        }
        object.key = format!("{}/{}", address.bucket, object.key);
        // Consoles make an empty object for each folder.
        let is_folder = object.key.ends_with('/');
        if !is_folder && after.is_none_or(|after| object.key.as_str() > after) {
            objects.push(object);
        }
    }
    if !listed.is_truncated {
        return Ok(Page { objects, next_page: None });
    }
    if listed.next_continuation_token.is_empty() || page == Some(&listed.next_continuation_token) {
        return Err(Error::fail("the server has cut its listing short, and doesn't say how to go on"));
    }
    Ok(Page { objects, next_page: Some(listed.next_continuation_token) })
}

impl Page {
    pub fn into_listing(self) -> Listing {
        let as_object =
            |listed: ListedObject| Object { name: listed.key, bytes: listed.size, version: listed.tag };
        Listing { objects: self.objects.into_iter().map(as_object).collect(), next_page: self.next_page }
    }

    pub fn into_folder_page(self) -> Result<FolderPage> {
        let mut files = Vec::new();
        for listed in self.objects {
            let changed: Timestamp = listed.last_modified.parse().map_err(Error::fail)?;
            let changed_ms = changed.as_second() * 1000 + i64::from(changed.subsec_nanosecond()) / 1_000_000;
            files.push(FolderFile::new(listed.key, listed.size, changed_ms));
        }
        Ok(FolderPage::new(files, self.next_page))
    }
}
