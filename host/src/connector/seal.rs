//! Keeps secrets out of a source's stored positions, and puts them back for the source.
//!
//! A secret is stored as a short hash, `${env#1a2b3c4d}`. The same value may be a secret in one run and spelled out
//! in the next, so a part is known by what it unseals to, and goes on under the spelling that the state has for it.

use std::collections::HashMap;

use jsonmill_sdk::connector::Positions;
use serde_json::Value as Json;

use super::Connector;
use crate::digits::hash;
use crate::secrets::stand_in::{OPENING, stand_in};
use crate::secrets::{self, Secrets};
use crate::{Error, Result};

const STAND_IN_BYTES: usize = "${env#1a2b3c4d}".len();
/// The stretches of a longer option are too many to try. No name of a topic is longer.
const MOST_SEARCHED_BYTES: usize = 256;

pub struct Seal {
    secrets: Secrets,
    options: Json,
    /// The stored names of the parts that today's secrets would spell otherwise.
    spellings: HashMap<String, String>,
}

impl Seal {
    /// Takes its spellings from what is stored.
    pub fn new(connector: &Connector, stored: &Positions) -> Seal {
        let secrets = connector.secrets.clone();
        let mut seal = Seal { secrets, options: connector.options.clone(), spellings: HashMap::new() };
        let sealed = seal.secrets.replacer(stand_in);
        let mut unsealer = Unsealer::new(&seal);
        let mut spellings = HashMap::new();
        for name in stored.keys() {
            let Some(part) = unsealer.unseal(name) else { continue };
            if !stored.contains_key(&sealed(part.clone())) {
                spellings.insert(part, name.clone());
            }
        }
        seal.spellings = spellings;
        seal
    }

    /// Makes a function from a part and a position to what the state stores for them.
    pub fn sealer(&self) -> impl Fn(String, String) -> (String, String) {
        let sealed = self.secrets.replacer(stand_in);
        move |part, position| match self.spellings.get(&part) {
            Some(name) => (name.clone(), sealed(position)),
            None => (sealed(part), sealed(position)),
        }
    }

    /// Leaves out a part whose name is no longer known, as the job doesn't read it any more.
    pub fn unseal(&self, stored: &Positions) -> Result<Positions> {
        let sealer = self.sealer();
        let mut unsealer = Unsealer::new(self);
        let mut positions = Positions::new();
        for (name, position) in stored {
            let Some(part) = unsealer.unseal(name) else { continue };
            // Release 1.1 could store a part under two spellings. Only one of them moves on.
            let (current_name, _) = sealer(part.clone(), String::new());
            if current_name != *name && stored.contains_key(&current_name) {
                continue;
            }
            let position = unsealer.unseal(position).ok_or_else(|| {
                Error::run(format!(
                    "the stored position `{name}` holds a secret that the job no longer has; \
                     give its variable the old value again, or start afresh with `jsonmill state reset`"
                ))
            })?;
            positions.insert(part, position);
        }
        Ok(positions)
    }
}

struct Unsealer<'s> {
    seal: &'s Seal,
    /// By stand-in. `None` if no value fits it.
    found: HashMap<String, Option<String>>,
}

impl Unsealer<'_> {
    fn new(seal: &Seal) -> Unsealer<'_> {
        Unsealer { seal, found: HashMap::new() }
    }

    fn unseal(&mut self, mut rest: &str) -> Option<String> {
        let mut text = String::new();
        while let Some(start) = rest.find(OPENING)
            && let Some(wanted) = rest.get(start..start + STAND_IN_BYTES)
        {
            let value = self.found.entry(wanted.to_owned()).or_insert_with(|| search(self.seal, wanted));
            text += &rest[..start];
            text += value.as_deref()?;
            rest = &rest[start + STAND_IN_BYTES..];
        }
        Some(text + rest)
    }
}

/// The value behind a stand-in: a secret, or else something that the options now spell out.
fn search(seal: &Seal, wanted: &str) -> Option<String> {
    let wanted = u32::from_str_radix(wanted.strip_prefix(OPENING)?.strip_suffix('}')?, 16).ok()?;
    let fits = |value: &str| hash(value) as u32 == wanted;
    if let Some(secret) = seal.secrets.values().into_iter().find(|secret| fits(secret)) {
        return Some(secret);
    }
    for option in secrets::strings(&seal.options) {
        let option = &option[..option.floor_char_boundary(MOST_SEARCHED_BYTES)];
        for start in 0..option.len() {
            let mut stretches = (start + 1..=option.len()).filter_map(|end| option.get(start..end));
            if let Some(stretch) = stretches.find(|stretch| fits(stretch)) {
                return Some(stretch.to_owned());
            }
        }
    }
    None
}
