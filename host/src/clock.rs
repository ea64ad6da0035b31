//! The time of day, for logs and for the files of rejected rows.

use std::time::UNIX_EPOCH;

use chrono::{DateTime, SecondsFormat};

/// In RFC 3339 and UTC. It always has three digits of fraction, so that it sorts as text.
pub fn now() -> String {
    let millis = UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
    DateTime::from_timestamp_millis(millis).unwrap_or_default().to_rfc3339_opts(SecondsFormat::Millis, true)
}
