//! The host's side of the boundary: it calls plugins, and checks what they give. The test kit runs them with it too.
#![allow(missing_docs)]

mod assemble;
pub mod connector_checks;
mod contract;
mod folder;
pub mod format_checks;
pub mod formats;
mod manual;
mod native;
mod peer;
mod rejected;
pub mod sample;
pub mod sample_run;

pub use contract::{Assembled, Downstream, Nowhere, Part, Planned, Retry, Rows, Worker};
pub use folder::lend_folder;
pub use manual::manual;
pub use native::Plugin;
pub use peer::{Answer, Peer};
pub use rejected::Rejected;

pub use crate::document::{open_document, with_scanner};
pub use crate::error::only_opens_a_document;
pub use crate::export::folder::keep_folder;
pub use crate::export::library as linked_library;

pub fn failure(error: crate::Error) -> crate::protocol::Failure {
    *error.0
}

pub fn error(failure: crate::protocol::Failure) -> crate::Error {
    crate::Error(Box::new(failure))
}

/// With a code that is only known at run time.
pub fn rejection(code: String, message: String) -> crate::Error {
    error(crate::protocol::Failure { code: Some(code), message, ..Default::default() })
}

pub fn origin_to_bytes(origin: jsonmill_abi::Origin) -> [u8; 24] {
    crate::Origin(origin).to_bytes()
}

pub fn origin_from_bytes(bytes: [u8; 24]) -> jsonmill_abi::Origin {
    crate::Origin::from_bytes(bytes).0
}
