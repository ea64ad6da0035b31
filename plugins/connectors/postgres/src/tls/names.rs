//! Whether a certificate is for a host, by libpq's rules.
//!
//! OpenSSL's own check would not look for an IP address in the common name, where many servers have it.

use std::net::IpAddr;

use openssl::nid::Nid;
use openssl::x509::X509Ref;

pub fn is_for_host(certificate: &X509Ref, host: &str) -> bool {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let mut lists_hosts_kind = false;
    for name in certificate.subject_alt_names().into_iter().flatten() {
        if let Some(pattern) = name.dnsname() {
            if matches(pattern, host) {
                return true;
            }
            lists_hosts_kind |= address.is_none();
        }
        if let Some(listed) = name.ipaddress() {
            if Some(listed) == address.as_deref() {
                return true;
            }
            lists_hosts_kind |= address.is_some();
        }
    }
    // The common name counts only where there is no alternative name of the host's kind.
    if lists_hosts_kind {
        return false;
    }
    let Some(common_name) = certificate.subject_name().entries_by_nid(Nid::COMMONNAME).next() else {
        return false;
    };
    str::from_utf8(common_name.data().as_slice()).is_ok_and(|pattern| matches(pattern, host))
}

/// A leading `*.` stands for one label.
fn matches(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(wanted), Some((label, domain))) => {
            !label.is_empty() && !wanted.is_empty() && domain.eq_ignore_ascii_case(wanted)
        }
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[test]
fn a_star_stands_for_one_label() {
    assert!(matches("*.example.com", "DB.Example.com"));
    for host in ["example.com", ".example.com", "a.db.example.com", "db.example.com.org"] {
        assert!(!matches("*.example.com", host), "{host}");
    }
}
