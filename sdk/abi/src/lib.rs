//! The binary boundary between jsonmill and its plugins. Plugin authors use `jsonmill-sdk` instead.
//!
//! Data crosses in batches of columns ([`Batch`]). Descriptions, plans, warnings and errors cross as
//! JSON, in which each side ignores the members that it doesn't know.
//!
//! # Growing it
//!
//! - Append methods to the traits, each with a default body, and fields to [`Library`].
//! - Raise [`LEVEL`] with each addition. A plugin asks for the level of its SDK, and an older host refuses it.
//! - Never change a signature, a plain struct, an enum, this crate's name or its major version.
#![warn(missing_docs)]
// These fire in the code that `sabi_trait` generates.
#![allow(non_local_definitions, clippy::multiple_bound_locations, clippy::needless_lifetimes)]

mod calls;
mod data;

pub use calls::*;
pub use data::*;

/// Counts the additions made to this boundary.
pub const LEVEL: u32 = 3;
