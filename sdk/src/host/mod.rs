//! The host's side of the boundary, shared by jsonmill itself and the test kit.
//!
//! Not for plugins, and not part of the compatibility promise.
#![allow(missing_docs)]

mod array;
mod batch;
mod builder;
mod driver;
mod manual;
mod projection;
pub mod protocol;
pub mod sample;

pub use array::{Array, Raw};
pub use batch::{Batch, RowWriter, Schema, same_name};
pub use builder::Builder;
pub use driver::{Assembled, Plugin, Rejected, SettingsOnly, StepPlan};
pub use manual::manual;
pub use projection::Projection;

pub use crate::document::{open_document, with_scanner};
pub use crate::error::SEVERAL_LINES;
pub use crate::export::library as linked_library;

pub fn excerpt(text: &str) -> String {
    crate::error::excerpt(text)
}

pub fn failure(error: crate::Error) -> protocol::Failure {
    *error.0
}

pub fn origin_to_bytes(origin: jsonmill_abi::Origin) -> [u8; 24] {
    crate::Origin(origin).to_bytes()
}

pub fn origin_from_bytes(bytes: [u8; 24]) -> jsonmill_abi::Origin {
    crate::Origin::from_bytes(bytes).0
}
