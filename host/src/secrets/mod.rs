//! The one place that knows which values are secret, and takes them out of all that a person or a log can see.
//!
//! Secrets become known when a job is read ([`Secrets::of`]) and when a plugin declares one. They are hidden at the
//! ways out: in every [`Error`](crate::Error), on standard error, in the report and in the rejects file. So code that
//! builds a message needs no care of its own. Only the state and the replay file need more, since they must give them back.
//!
//! The list belongs to the process and not to a job, because standard error does.

mod find;
mod spelling;
pub mod stand_in;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Mutex;

use indexmap::IndexSet;
use jsonmill_abi::LibraryRef;
use jsonmill_json::text::{string_end, unquote, write_string};
use serde_json::Value as Json;

/// A shorter value turns up by chance, as a port does in a count.
const TELLING_BYTES: usize = 6;
/// A job that renews its token for years must not search for all that it ever had.
const MOST_DECLARED: usize = 256;

static KNOWN: Mutex<Known> =
    Mutex::new(Known { of_jobs: Vec::new(), declared: Vec::new(), libraries: Vec::new() });

struct Known {
    of_jobs: Vec<String>,
    /// By plugins, the oldest first.
    declared: Vec<String>,
    /// Those that can declare secrets.
    libraries: Vec<LibraryRef>,
}

impl Known {
    /// Asks the libraries each time, so that no message can overtake the declaration of a secret in it.
    fn with<T>(work: impl FnOnce(&[&str]) -> T) -> T {
        let mut known = jsonmill_runtime::lock(&KNOWN);
        known.fetch_declared();
        let all = known.of_jobs.iter().chain(&known.declared);
        work(&Vec::from_iter(all.map(String::as_str)))
    }

    fn change(work: impl FnOnce(&mut Known)) {
        work(&mut jsonmill_runtime::lock(&KNOWN));
    }

    fn fetch_declared(&mut self) {
        for take_secrets in self.libraries.iter().filter_map(|library| library.take_secrets()) {
            for secret in take_secrets() {
                self.declared.retain(|older| older.as_str() != secret.as_str());
                if !secret.trim().is_empty() {
                    self.declared.push(secret.into_string());
                }
            }
        }
        let surplus = self.declared.len().saturating_sub(MOST_DECLARED);
        self.declared.drain(..surplus);
    }
}

/// From now on, what this library's plugins declare is hidden too.
pub fn listen_to(library: LibraryRef) {
    let entry_point = |library: &LibraryRef| library.take_secrets().map(|function| function as usize);
    Known::change(|known| {
        if !known.libraries.iter().any(|other| entry_point(other) == entry_point(&library)) {
            known.libraries.push(library);
        }
    });
}

/// Puts `***` for each secret.
pub fn hide(text: &str) -> Cow<'_, str> {
    Known::with(|secrets| starred(text, secrets))
}

/// As [`hide`], but within the strings of JSON text, which stays valid.
pub fn hide_in_json(json: &str) -> Cow<'_, str> {
    Known::with(|secrets| {
        if secrets.is_empty() {
            return Cow::Borrowed(json);
        }
        change_strings(json, |text| starred(text, secrets))
    })
}

/// `change` gets the content of each string in JSON text, and gives it back borrowed if it stays.
fn change_strings(json: &str, change: impl Fn(&str) -> Cow<'_, str>) -> Cow<'_, str> {
    let mut changed = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(start) = rest.find('"') {
        let Some(end) = string_end(rest.as_bytes(), start) else { break };
        changed += &rest[..start];
        match change(&unquote(&rest[start..end])) {
            Cow::Borrowed(_) => changed += &rest[start..end],
            Cow::Owned(text) => write_string(&mut changed, &text),
        }
        rest = &rest[end..];
    }
    Cow::Owned(changed + rest)
}

/// Puts a star for each byte of a secret in what a person has written, so that places in the text still hold.
///
/// A job file may be too broken to have values, so this also covers whatever is written like a credential.
pub fn mask_credentials(text: &str) -> String {
    let mut places = find::credentials(text);
    places.extend(Known::with(|secrets| spelling::find_all(text, secrets)));
    let mut masked = text.to_owned();
    for place in places {
        let stars = text[place.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' });
        masked.replace_range(place, &String::from_iter(stars));
    }
    masked
}

fn starred<'t>(text: &'t str, secrets: &[&str]) -> Cow<'t, str> {
    replace(text, &spelling::find_all(text, secrets), |_| "***".to_owned())
}

/// The places must be in order and apart.
fn replace<'t>(text: &'t str, places: &[Range<usize>], stand_in: impl Fn(&str) -> String) -> Cow<'t, str> {
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut replaced = String::new();
    let mut copied = 0;
    for place in places {
        replaced += &text[copied..place.start];
        replaced += &stand_in(&text[place.clone()]);
        copied = place.end;
    }
    Cow::Owned(replaced + &text[copied..])
}

/// What `${env:..}` has brought into a job.
#[derive(Default)]
pub struct Environment {
    pub values: Vec<String>,
    /// The keys and strings that the job file spells out. A variable with one of these values tells nothing new.
    pub in_plain_sight: IndexSet<String>,
}

/// The secrets in one connector's options.
#[derive(Clone, Default)]
pub struct Secrets {
    /// These are hidden everywhere.
    telling: Vec<String>,
    /// Values from the environment, such as a port, that are hidden only in what this connector says.
    commonplace: Vec<String>,
}

impl Secrets {
    /// Finds them, and makes them known to the whole process.
    pub fn of(options: &Json, environment: &Environment) -> Secrets {
        let mut secrets = Secrets { telling: find::in_options(options), commonplace: Vec::new() };
        let strings = strings(options);
        for value in environment.values.iter().map(|value| value.trim()) {
            if value.is_empty() || !strings.iter().any(|text| text.contains(value)) {
                continue;
            }
            if value.len() < TELLING_BYTES || environment.in_plain_sight.contains(value) {
                secrets.commonplace.push(value.to_owned());
            } else {
                secrets.telling.push(value.to_owned());
                secrets.telling.extend(find::pieces(value));
            }
        }
        let decoded = Vec::from_iter(secrets.telling.iter().filter_map(|secret| spelling::decoded(secret)));
        secrets.telling.extend(decoded);
        Known::change(|known| {
            for secret in &secrets.telling {
                if !known.of_jobs.contains(secret) {
                    known.of_jobs.push(secret.clone());
                }
            }
        });
        secrets
    }

    /// As [`hide`], for a text that comes from this connector.
    pub fn hide(&self, text: &str) -> String {
        let commonplace = Vec::from_iter(self.commonplace.iter().map(String::as_str));
        starred(&hide(text), &commonplace).into_owned()
    }

    /// The values that a text from this connector is most likely to hold.
    pub fn values(&self) -> Vec<String> {
        Known::with(|secrets| {
            let all = secrets.iter().copied().chain(self.commonplace.iter().map(String::as_str));
            all.flat_map(spelling::usual_spellings).collect()
        })
    }

    /// Makes a function that puts `stand_in(spelling)` for each secret, of this connector or declared so far.
    ///
    /// It takes no lock, so it can serve each of a stream's positions.
    pub fn replacer(&self, stand_in: fn(&str) -> String) -> impl Fn(String) -> String + use<> {
        let mut secrets = self.telling.clone();
        Known::change(|known| {
            known.fetch_declared();
            secrets.extend(known.declared.iter().cloned());
        });
        let mut spellings =
            Vec::from_iter(secrets.iter().flat_map(|secret| spelling::usual_spellings(secret)));
        spellings.sort_unstable();
        spellings.dedup();
        move |text| {
            if !spellings.iter().any(|spelling| text.contains(spelling)) {
                return text;
            }
            replace(&text, &spelling::find_literally(&text, &spellings), stand_in).into_owned()
        }
    }
}

/// All strings in a connector's options, at any depth.
pub fn strings(options: &Json) -> Vec<&str> {
    match options {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(strings).collect(),
        Json::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn environment(values: &[&str]) -> Environment {
        Environment {
            values: values.iter().map(|&value| value.to_owned()).collect(),
            ..Environment::default()
        }
    }

    #[test]
    fn a_short_value_is_hidden_only_in_what_its_connector_says() {
        let options = json!({ "url": "postgres://me:p@ss/word@host/db", "topics": ["orders-7"] });
        let secrets = Secrets::of(&options, &environment(&["7", "unused"]));
        let text = "p@ss/word for orders-7 at 177 unused";
        assert_eq!(secrets.hide(text), "*** for orders-*** at 177 unused");
        assert_eq!(hide(text), "*** for orders-7 at 177 unused");
    }

    #[test]
    fn json_stays_valid() {
        Secrets::of(&json!({ "key": "n\"quoted-1" }), &environment(&["n\"quoted-1"]));
        let json = r#"{"a":"x n\"quoted-1","b":"\n\"quoted-1","c":"\u00e9"}"#;
        assert_eq!(hide_in_json(json), r#"{"a":"x ***","b":"\n\"quoted-1","c":"\u00e9"}"#);
    }

    #[test]
    fn a_masked_job_keeps_its_length() {
        assert_eq!(
            mask_credentials("url = 'host=h password = é1 user=u'"),
            "url = 'host=h password = *** user=u'"
        );
    }
}
