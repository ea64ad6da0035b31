//! The secrets that a library has learnt, until the host fetches them.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::lock;

static UNFETCHED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Has the host hide this value wherever it would show: in messages, reports, the state and the rejects file.
///
/// The host knows by itself the passwords and the `${env:..}` values in a connector's options. Declare what only
/// the plugin knows, such as a token that it has fetched, before it can get into an error or a row. The host also
/// recognises the value where it is percent-encoded or escaped as in JSON.
pub fn declare_secret(secret: &str) {
    lock(&UNFETCHED).insert(secret.to_owned());
}

/// Those that were declared since the last call.
pub(crate) fn take() -> BTreeSet<String> {
    std::mem::take(&mut lock(&UNFETCHED))
}
