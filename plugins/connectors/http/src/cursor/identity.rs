//! What a cursor belongs to. Sent to another list, or as another parameter, it would skip records.

use jsonmill_sdk::{Error, Result};
use sha2::{Digest, Sha256};
use url::Url;

use crate::request::Target;

/// Each part has its name in a message, and a hash of its value, since a URL's path may hold a secret.
pub struct Identity([(&'static str, String); 3]);

/// The hashes are stored, so the way to compute them must never change.
fn hash(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

impl Identity {
    /// The host, the query, the body and the headers are left out: they change while the list stays the same.
    pub fn of(url: &Url, cursor_path: &str, target: &Target) -> Identity {
        let target_option = match target {
            Target::Parameter(_) => "`cursor.param`",
            Target::Body { .. } => "`cursor.body`",
        };
        Identity([
            ("path in `url`", hash(url.path().trim_end_matches('/'))),
            ("`cursor.path`", hash(cursor_path)),
            (target_option, hash(target.name())),
        ])
    }

    pub fn to_text(&self) -> String {
        Vec::from_iter(self.0.iter().map(|(_, hash)| hash.as_str())).join(" ")
    }

    /// `stored` is what [`to_text`](Self::to_text) gave in an earlier run.
    pub fn verify(&self, stored: &str) -> Result<()> {
        for ((part, own), stored) in self.0.iter().zip(stored.split(' ')) {
            if own != stored {
                let problem = format!(
                    "the state's cursor is for another {part}, and could skip records here; \
                     undo the change, or read from `start` again with `jsonmill state reset`"
                );
                return Err(Error::option("cursor", problem));
            }
        }
        Ok(())
    }
}

#[test]
fn a_hash_never_changes() {
    assert_eq!(hash("abc"), "ba7816bf8f01cfea");
}
