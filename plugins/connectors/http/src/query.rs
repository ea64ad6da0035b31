//! The parameters of an address.

use url::Url;

/// In place of any that it has of that name. The others keep their spelling.
pub fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let is_other =
        |pair: &&str| url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key != name);
    let others = Vec::from_iter(url.query().unwrap_or_default().split('&').filter(is_other)).join("&");
    url.set_query(Some(&others));
    url.query_pairs_mut().append_pair(name, value);
}

pub fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
