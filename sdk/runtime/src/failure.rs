//! An error as it crosses the boundary. It is a part of the [protocol](crate::protocol), and only grows.
#![allow(missing_docs)]

use serde::{Deserialize, Serialize};

/// Input, file, record and line.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct WireOrigin(u32, u32, u64, u64);

impl From<jsonmill_abi::Origin> for WireOrigin {
    fn from(origin: jsonmill_abi::Origin) -> WireOrigin {
        WireOrigin(origin.input, origin.file, origin.record, origin.line)
    }
}

impl From<WireOrigin> for jsonmill_abi::Origin {
    fn from(WireOrigin(input, file, record, line): WireOrigin) -> Self {
        jsonmill_abi::Origin { input, file, record, line }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub message: String,
    pub code: Option<String>,
    /// Keys and positions that lead to the option at fault.
    pub option: Vec<String>,
    /// The text of the option at fault.
    pub text: Option<String>,
    pub origin: Option<WireOrigin>,
    /// The host itself asked the plugin to stop.
    pub stopped: bool,
    /// The plugin has panicked, which is a fault of its own whatever the input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_panic: bool,
    /// The bytes of `text` at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<std::ops::Range<usize>>,
    /// If the fault may pass: the least seconds to wait before trying again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
    /// Some of the work got done since the last such fault, so the count of retries starts afresh.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_progressed: bool,
    /// If a step can go on after such a fault: the row of the batch to start from. It has finished those before,
    /// and has given nothing for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_row: Option<usize>,
}
