//! Holds the credentials, and renews them before they expire.

use std::error::Error as _;
use std::sync::Mutex;
use std::time::Duration;

use futures_executor::block_on;
use jsonmill_sdk::{Error, Result, declare_secret, lock};
use reqsign_aws_v4::Credential;
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, ErrorKind, ProvideCredential, ProvideCredentialDyn, SigningCredential};

/// An instance has its next credentials this long before the old ones end.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// Within that margin an issuer may be down, or hand out the old ones again. It isn't asked for every request then.
const RENEWAL_PAUSE: Duration = Duration::from_secs(20);
/// Credentials must last this long for a request to start with them.
const LEAST_REMAINING: Duration = Duration::from_secs(30);
/// A shorter token is a test server's stand-in, such as `test`. To hide that would garble messages and rejected rows.
const SHORTEST_REAL_TOKEN: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    /// They never change.
    Variables,
    /// A profile's files, or a service such as STS.
    Issuer,
    /// A profile's `credential_process`.
    Program,
    /// The service of EC2 or ECS.
    Metadata,
}

/// Where credentials come from.
pub struct Source {
    pub kind: SourceKind,
    name: String,
    provider: Box<dyn ProvideCredentialDyn<Credential = Credential>>,
}

impl Source {
    pub fn new(
        kind: SourceKind,
        name: &str,
        provider: impl ProvideCredential<Credential = Credential>,
    ) -> Source {
        Source { kind, name: name.to_owned(), provider: Box::new(provider) }
    }

    fn fetch(&self, context: &Context) -> Result<Credential> {
        let problem = match block_on(self.provider.provide_credential_dyn(context)) {
            Ok(Some(credential)) if credential.is_valid_at(Timestamp::now()) => {
                // The secret key is never sent, so nothing can repeat it.
                if let Some(token) = &credential.session_token
                    && token.len() >= SHORTEST_REAL_TOKEN
                {
                    declare_secret(token);
                }
                return Ok(credential);
            }
            Ok(Some(_)) => Error::fail("they are empty or have expired"),
            Ok(None) => Error::fail("it has none that can be used"),
            Err(error) => self.explain(&error),
        };
        Err(problem.context(format!("can't get the credentials of {}", self.name)))
    }

    /// The errors of parsers are left out, since they quote what they were given.
    fn explain(&self, error: &reqsign_core::Error) -> Error {
        if self.kind == SourceKind::Program && error.kind() == ErrorKind::Unexpected {
            return Error::fail("what its `credential_process` prints is not in AWS's format");
        }
        let message = match error.source().and_then(|cause| cause.downcast_ref::<reqsign_core::Error>()) {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        };
        if error.is_retryable() { Error::transient(message) } else { Error::fail(message) }
    }
}

pub struct Credentials {
    source: Source,
    context: Context,
    held: Mutex<Option<HeldCredential>>,
}

struct HeldCredential {
    credential: Credential,
    /// When the source was last asked.
    asked: Timestamp,
}

impl Credentials {
    pub fn new(source: Source, context: Context) -> Credentials {
        Credentials { source, context, held: Mutex::new(None) }
    }

    /// Other threads wait while one renews them.
    pub fn current(&self) -> Result<Credential> {
        let mut held = lock(&self.held);
        let now = Timestamp::now();
        if let Some(old) = &mut *held
            && old.credential.is_valid_at(now + LEAST_REMAINING)
        {
            let is_due = !old.credential.is_valid_at(now + RENEWAL_MARGIN) && now > old.asked + RENEWAL_PAUSE;
            if is_due {
                old.asked = now;
                // The old ones still serve. If the failure lasts until they end, it is told then.
                if let Ok(renewed) = self.source.fetch(&self.context) {
                    old.credential = renewed;
                }
            }
            return Ok(old.credential.clone());
        }
        let credential = self.source.fetch(&self.context)?;
        *held = Some(HeldCredential { credential: credential.clone(), asked: now });
        Ok(credential)
    }

    /// The server has called them expired, as it does with those in a file that another program keeps fresh. Says
    /// whether to ask the source again can help.
    pub fn discard(&self) -> bool {
        *lock(&self.held) = None;
        self.source.kind != SourceKind::Variables
    }
}
