//! Chooses a request's proxy from the environment, by the scheme of its address.
//!
//! ureq's own choice won't do: it takes the first variable that is set for every scheme.

use std::net::IpAddr;

use jsonmill_sdk::{Error, Result};
use ureq::{Proxy, ProxyProtocol};
use url::{Host, Url};

#[derive(Clone)]
struct Variable {
    name: &'static str,
    value: String,
}

fn first_set(names: &[&'static str]) -> Option<Variable> {
    for &name in names {
        let value = std::env::var(name).unwrap_or_default().trim().to_owned();
        if !value.is_empty() {
            return Some(Variable { name, value });
        }
    }
    None
}

#[derive(Clone)]
pub struct Proxies {
    http: Option<Variable>,
    https: Option<Variable>,
    exemptions: String,
}

impl Proxies {
    pub fn from_environment() -> Proxies {
        Proxies {
            http: first_set(&["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]),
            https: first_set(&["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]),
            exemptions: first_set(&["no_proxy", "NO_PROXY"]).map(|list| list.value).unwrap_or_default(),
        }
    }

    /// A proxy that can't be used is an error, since going round it may be forbidden.
    pub fn for_url(&self, url: &Url) -> Result<Option<Proxy>> {
        let variable = if url.scheme() == "https" { &self.https } else { &self.http };
        let Some(Variable { name, value }) = variable else { return Ok(None) };
        if self.exemptions.split([',', ' ']).any(|entry| exempts(entry, url)) {
            return Ok(None);
        }
        match Proxy::new(value) {
            Ok(proxy) if matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) => {
                Ok(Some(proxy))
            }
            _ => Err(Error::fail(format!(
                "{name} must be the address of an HTTP proxy, such as http://proxy:3128"
            ))),
        }
    }
}

/// An entry of `NO_PROXY` is `*`, a domain with all below it, an address or a network, perhaps with a port.
fn exempts(entry: &str, url: &Url) -> bool {
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let entry = entry.strip_suffix(&port).unwrap_or(entry).to_ascii_lowercase();
    match url.host() {
        _ if entry == "*" => true,
        Some(Host::Domain(host)) => {
            let domain = entry.trim_start_matches(['*', '.']);
            !domain.is_empty() && (host == domain || host.ends_with(&format!(".{domain}")))
        }
        Some(Host::Ipv4(address)) => is_in_network(address.into(), &entry),
        Some(Host::Ipv6(address)) => is_in_network(address.into(), &entry),
        None => false,
    }
}

fn is_in_network(address: IpAddr, network: &str) -> bool {
    // An address alone is a network in which all bits count.
    let (first, prefix) = network.split_once('/').unwrap_or((network, "128"));
    let common_bits = match (address, first.trim_matches(['[', ']']).parse()) {
        (IpAddr::V4(address), Ok(IpAddr::V4(first))) => (address.to_bits() ^ first.to_bits()).leading_zeros(),
        (IpAddr::V6(address), Ok(IpAddr::V6(first))) => (address.to_bits() ^ first.to_bits()).leading_zeros(),
        _ => return false,
    };
    let all_bits = if address.is_ipv4() { 32 } else { 128 };
    prefix.parse::<u32>().is_ok_and(|prefix| common_bits >= prefix.min(all_bits))
}

#[test]
fn exemptions_cover_domains_and_networks() {
    for (entry, url, is_exempt) in [
        ("example.com", "http://api.example.com", true),
        (".Example.com", "http://example.com", true),
        ("example.com", "http://notexample.com", false),
        ("example.com:8080", "http://example.com:8080", true),
        ("example.com:8080", "http://example.com", false),
        ("127.0.0.0/8", "http://127.1.2.3", true),
        ("127.0.0.1", "http://127.0.0.2", false),
        ("::1", "http://[::1]:8080", true),
        ("", "http://example.com", false),
    ] {
        assert_eq!(exempts(entry, &url.parse().unwrap()), is_exempt, "{entry} for {url}");
    }
}
