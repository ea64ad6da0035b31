//! An object on its way in, by one request or in parts.
//!
//! The answer to the request that publishes it may get lost, and the next attempt then finds the name taken or the
//! upload gone. So each object carries a mark of its upload, which tells ours from another writer's.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use jsonmill_sdk::connector::Upload;
use jsonmill_sdk::{Error, Result};
use serde::Deserialize;
use ureq::http::{Method, StatusCode};

use crate::answer::Answer;
use crate::request::{Address, Request};
use crate::service::Service;

const MARK_HEADER: &str = "x-amz-meta-jsonmill-upload";

pub struct ObjectUpload {
    service: Arc<Service>,
    address: Address,
    mark: String,
    content: Content,
    /// An attempt to publish it has ended in a way that leaves open whether it did.
    may_be_published: bool,
    is_published: bool,
}

enum Content {
    Held(Vec<u8>),
    Sent { upload_id: String, part_tags: Vec<String> },
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Always,
    IfAbsent,
}

/// Whose object has the name.
enum Owner {
    ThisUpload,
    Another,
    Nobody,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BegunUpload {
    upload_id: String,
}

fn new_mark() -> String {
    // Each `RandomState` has other keys, which come from the system's random source.
    let random = || RandomState::new().hash_one(SystemTime::now());
    format!("{:016x}{:016x}", random(), random())
}

/// The body of the request that joins the parts.
fn list_of_parts(tags: &[String]) -> String {
    let mut xml = String::from("<CompleteMultipartUpload>");
    for (place, tag) in tags.iter().enumerate() {
        let tag = quick_xml::escape::partial_escape(tag.as_str());
        xml += &format!("<Part><ETag>{tag}</ETag><PartNumber>{}</PartNumber></Part>", place + 1);
    }
    xml + "</CompleteMultipartUpload>"
}

impl ObjectUpload {
    fn new(service: Arc<Service>, address: Address, mark: String, content: Content) -> ObjectUpload {
        ObjectUpload { service, address, mark, content, may_be_published: false, is_published: false }
    }

    pub fn whole(service: Arc<Service>, address: Address) -> ObjectUpload {
        ObjectUpload::new(service, address, new_mark(), Content::Held(Vec::new()))
    }

    pub fn in_parts(service: Arc<Service>, address: Address) -> Result<ObjectUpload> {
        let mark = new_mark();
        let mut request = Request::new(Method::POST, &address);
        request.add_parameter("uploads", "");
        request.add_header(MARK_HEADER, &mark);
        request.body = Some(&[]);
        let begun: BegunUpload = service.send(&request)?.expecting("UploadId").checked()?.parse()?;
        let content = Content::Sent { upload_id: begun.upload_id, part_tags: Vec::new() };
        Ok(ObjectUpload::new(service, address, mark, content))
    }

    fn ask_to_publish(&self, condition: Condition) -> Result<Answer> {
        let mut request = Request::new(Method::PUT, &self.address);
        if condition == Condition::IfAbsent {
            request.add_header("if-none-match", "*");
        }
        match &self.content {
            Content::Held(bytes) => {
                request.add_header(MARK_HEADER, &self.mark);
                request.set_body(bytes);
                self.service.send(&request)
            }
            Content::Sent { upload_id, part_tags } => {
                let parts = list_of_parts(part_tags);
                request.method = Method::POST;
                request.add_parameter("uploadId", upload_id);
                request.add_header("content-type", "application/xml");
                request.set_body(parts.as_bytes());
                Ok(self.service.send(&request)?.expecting("CompleteMultipartUploadResult"))
            }
        }
    }

    /// `false` if the condition isn't met.
    fn publish(&mut self, condition: Condition) -> Result<bool> {
        let answer = self.ask_to_publish(condition).inspect_err(|_| self.may_be_published = true)?;
        if answer.is_success() {
            self.is_published = true;
            return Ok(true);
        }
        // Such a server is then like one that ignores the condition, which the host finds out where it matters.
        if condition == Condition::IfAbsent && answer.status == StatusCode::NOT_IMPLEMENTED {
            return self.publish(Condition::Always);
        }
        if answer.is_condition_unmet() || answer.code() == "NoSuchUpload" {
            return self.settle(&answer, condition);
        }
        self.may_be_published |= !answer.is_refusal();
        Err(answer.error())
    }

    /// Finds out whether it was an earlier attempt, ours or a proxy's, that has taken the name or ended the upload.
    fn settle(&mut self, answer: &Answer, condition: Condition) -> Result<bool> {
        let owner = match self.owner() {
            Ok(owner) => owner,
            Err(error) if self.may_be_published => {
                return Err(error.context("the answer to its upload was lost, and it can't be looked up"));
            }
            // A role that may only write can't look, and needn't.
            Err(_) if answer.is_condition_unmet() => Owner::Another,
            Err(_) => return Err(answer.error()),
        };
        match owner {
            Owner::ThisUpload => {
                self.is_published = true;
                Ok(true)
            }
            Owner::Another if condition == Condition::IfAbsent => Ok(false),
            Owner::Nobody if answer.is_condition_unmet() => {
                Err(Error::transient("another writer has created it, and removed it again"))
            }
            _ => Err(answer.error()),
        }
    }

    fn owner(&self) -> Result<Owner> {
        let answer = self.service.send(&Request::new(Method::HEAD, &self.address))?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(Owner::Nobody);
        }
        let is_ours = answer.checked()?.header(MARK_HEADER) == Some(&self.mark);
        Ok(if is_ours { Owner::ThisUpload } else { Owner::Another })
    }
}

impl Upload for ObjectUpload {
    fn write(&mut self, part: &[u8]) -> Result<()> {
        match &mut self.content {
            Content::Held(bytes) => bytes.extend_from_slice(part),
            Content::Sent { upload_id, part_tags } => {
                let mut request = Request::new(Method::PUT, &self.address);
                request.add_parameter("partNumber", &(part_tags.len() + 1).to_string());
                request.add_parameter("uploadId", upload_id);
                request.set_body(part);
                let answer = self.service.send(&request)?.checked()?;
                part_tags.push(answer.header("etag").unwrap_or_default().to_owned());
            }
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.publish(Condition::Always).map(drop)
    }

    fn commit_new(&mut self) -> Result<bool> {
        self.publish(Condition::IfAbsent)
    }
}

impl Drop for ObjectUpload {
    fn drop(&mut self) {
        if !self.is_published
            && let Content::Sent { upload_id, .. } = &self.content
        {
            let mut request = Request::new(Method::DELETE, &self.address);
            request.add_parameter("uploadId", upload_id);
            // The job has failed already, and the parts are invisible.
            let _ = self.service.send(&request);
        }
    }
}
