//! Keeps what a connector's options hold in confidence out of messages, reports and the state.

use std::ops::Range;

use serde_json::Value as Json;

/// The longest first, since one may hold another.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

/// Where a text has the password of a URL, or one as libpq spells it.
fn passwords(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    for (at, mark) in text.match_indices("://") {
        let start = at + mark.len();
        // A password with a raw `/` or `@` makes a wrong URL, which a message is all the more likely to show.
        let url = text[start..].split(|c: char| c.is_whitespace() || c == '"').next().unwrap_or_default();
        if let Some((user, password)) = url.rsplit_once('@').and_then(|(login, _)| login.split_once(':'))
            && !user.contains('/')
        {
            let start = start + user.len() + 1;
            found.push(start..start + password.len());
        }
    }
    for (at, mark) in text.match_indices("password=") {
        let (start, rest) = (at + mark.len(), &text[at + mark.len()..]);
        let length = match rest.strip_prefix('\'') {
            Some(quoted) => quoted.find('\'').map(|end| end + 2),
            None => rest.find(|c: char| c.is_whitespace() || "&\"'".contains(c)),
        };
        found.push(start..start + length.unwrap_or(rest.len()));
    }
    found.retain(|range| !text[range.clone()].starts_with("${"));
    found
}

/// The same length, so that places in the text still hold.
pub fn without_passwords(text: &str) -> String {
    let mut text = text.to_owned();
    for range in passwords(&text) {
        text.replace_range(range.clone(), &"*".repeat(range.len()));
    }
    text
}

fn strings(json: &Json) -> Vec<&str> {
    match json {
        Json::String(text) => vec![text],
        Json::Array(items) => items.iter().flat_map(strings).collect(),
        Json::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// Stands for a secret in the state, where another value must not be taken for it.
fn token(secret: &str) -> String {
    format!("${{env#{:08x}}}", crate::digits::hash(secret) as u32)
}

/// A short secret, such as a port, counts only as a whole word.
fn replace(text: &str, secret: &str, with: &str) -> String {
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let end = at + secret.len();
        if secret.len() >= 6
            || !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric)
        {
            replaced.extend([&text[copied..at], with]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

impl Secrets {
    /// `from_environment` are the values of all `${env:..}` in the job.
    pub fn of(options: &Json, from_environment: &[String]) -> Secrets {
        let mut secrets = Vec::new();
        for text in strings(options) {
            secrets.extend(from_environment.iter().filter(|value| text.contains(*value)).cloned());
            secrets.extend(passwords(text).into_iter().map(|range| text[range].to_owned()));
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| (std::cmp::Reverse(secret.len()), secret.clone()));
        secrets.dedup();
        Secrets(secrets)
    }

    pub fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| replace(&text, secret, "***"))
    }

    /// Hides them so that [`unseal`](Self::unseal) can put them back.
    pub fn seal(&self, text: String) -> String {
        let seal = |text: String, secret: &String| {
            if text.contains(secret) { replace(&text, secret, &token(secret)) } else { text }
        };
        self.0.iter().fold(text, seal)
    }

    pub fn unseal(&self, text: &str) -> String {
        self.0.iter().rfold(text.to_owned(), |text, secret| text.replace(&token(secret), secret))
    }
}

#[test]
fn secrets_are_hidden_and_come_back_from_the_state() {
    let options = serde_json::json!({ "url": "postgres://me:p@ss/word@host/db", "topics": ["orders-7"] });
    let secrets = Secrets::of(&options, &["7".to_owned(), "unused".to_owned()]);
    assert_eq!(secrets.hide("p@ss/word for orders-7 at 177 unused"), "*** for orders-*** at 177 unused");
    let sealed = secrets.seal("orders-7/7".to_owned());
    assert!(!sealed.contains("-7"));
    assert_eq!(secrets.unseal(&sealed), "orders-7/7");
    assert_eq!(without_passwords("url = 'host=h password=é1 user=u'"), "url = 'host=h password=*** user=u'");
}
