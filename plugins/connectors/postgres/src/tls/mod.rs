//! libpq's `sslmode`, certificates and revocation lists, on OpenSSL.

mod handshake;
mod names;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub use handshake::Handshake;
use jsonmill_sdk::Result;
use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{self, SslContext, SslContextBuilder, SslFiletype, SslMethod, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;
use postgres::config::SslMode;

use crate::endpoint::Endpoint;
use crate::settings::{Settings, home_file};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
    /// Ours, where libpq has `prefer`: as `verify-full`, but a server on this machine may offer no TLS.
    Default,
}

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

const VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

/// Who must have signed the server's certificate.
#[derive(Clone, Debug, PartialEq)]
enum Roots {
    Anyone,
    System,
    File(PathBuf),
}

/// An OpenSSL that is linked in doesn't know where this system keeps them.
static SYSTEM_ROOTS: LazyLock<Vec<X509>> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs;
    found.iter().filter_map(|der| X509::from_der(der).ok()).collect()
});

#[derive(Clone, Debug)]
struct Identity {
    certificate: PathBuf,
    key: PathBuf,
    password: String,
}

#[derive(Clone, Debug)]
pub struct Tls {
    mode: Mode,
    roots: Roots,
    revoked_file: Option<PathBuf>,
    revoked_folder: Option<PathBuf>,
    identity: Option<Identity>,
    sends_name: bool,
    oldest_version: SslVersion,
    newest_version: Option<SslVersion>,
}

/// The file that a setting names. libpq passes over one that is missing, and so over a mistyped check.
fn named_file(settings: &Settings, keyword: &str) -> Result<Option<PathBuf>> {
    let Some(file) = settings.get(keyword).map(PathBuf::from) else { return Ok(None) };
    match file.metadata() {
        Ok(_) => Ok(Some(file)),
        Err(error) => Err(settings.refuse(keyword, format_args!("names a file that can't be read: {error}"))),
    }
}

fn read_roots(settings: &Settings, mode: Mode) -> Result<Roots> {
    let checks_name = matches!(mode, Mode::VerifyFull | Mode::Default);
    // Anyone can get a certificate from the system's roots for some name, so those prove nothing without the name.
    if settings.get("sslrootcert") == Some("system") {
        if !checks_name {
            return Err(settings.refuse("sslrootcert", "can be `system` only with `sslmode=verify-full`"));
        }
        return Ok(Roots::System);
    }
    match named_file(settings, "sslrootcert")?.or_else(|| home_file(".postgresql/root.crt")) {
        Some(file) => Ok(Roots::File(file)),
        None if checks_name => Ok(Roots::System),
        None if mode == Mode::VerifyCa => {
            Err(settings.refuse("sslmode", "is verify-ca, which needs `sslrootcert`"))
        }
        None => Ok(Roots::Anyone),
    }
}

fn read_identity(settings: &Settings) -> Result<Option<Identity>> {
    if settings.choice("sslcertmode", &[("allow", true), ("disable", false)])? == Some(false) {
        return Ok(None);
    }
    let certificate = named_file(settings, "sslcert")?.or_else(|| home_file(".postgresql/postgresql.crt"));
    let named_key = named_file(settings, "sslkey")?;
    let Some(certificate) = certificate else {
        return if named_key.is_some() {
            Err(settings.refuse("sslkey", "needs `sslcert`"))
        } else {
            Ok(None)
        };
    };
    let Some(key) = named_key.or_else(|| home_file(".postgresql/postgresql.key")) else {
        return Err(settings.refuse("sslkey", "must name the key of the client's certificate"));
    };
    let password = settings.get("sslpassword").unwrap_or_default().to_owned();
    Ok(Some(Identity { certificate, key, password }))
}

fn unusable(file: &Path, error: ErrorStack) -> String {
    let reason = error.errors().first().and_then(|first| first.reason());
    format!("can't use {}: {}", file.display(), reason.unwrap_or("it is not what its setting needs"))
}

impl Tls {
    pub fn read(settings: &Settings) -> Result<Tls> {
        let mut tls = Tls {
            mode: settings.choice("sslmode", &MODES)?.unwrap_or(Mode::Default),
            roots: Roots::Anyone,
            revoked_file: None,
            revoked_folder: None,
            identity: None,
            sends_name: settings.number("sslsni")? != Some(0),
            oldest_version: settings
                .choice("ssl_min_protocol_version", &VERSIONS)?
                .unwrap_or(SslVersion::TLS1_2),
            newest_version: settings.choice("ssl_max_protocol_version", &VERSIONS)?,
        };
        if tls.mode == Mode::Disable {
            return Ok(tls);
        }
        tls.roots = read_roots(settings, tls.mode)?;
        tls.identity = read_identity(settings)?;
        tls.revoked_file = named_file(settings, "sslcrl")?;
        tls.revoked_folder = named_file(settings, "sslcrldir")?;
        let named_list = ["sslcrl", "sslcrldir"].into_iter().find(|keyword| settings.get(keyword).is_some());
        match (named_list, &tls.roots) {
            (Some(keyword), Roots::Anyone) => {
                return Err(settings.refuse(keyword, "needs `sslrootcert`, or no certificate is checked"));
            }
            (None, Roots::File(_)) => tls.revoked_file = home_file(".postgresql/root.crl"),
            _ => {}
        }
        Ok(tls)
    }

    /// The ways to connect. Each is tried only if the server has refused the one before.
    pub fn attempts(&self, endpoint: &Endpoint) -> &'static [SslMode] {
        if endpoint.is_socket() {
            return &[SslMode::Disable];
        }
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Prefer],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Default if endpoint.is_loopback() => &[SslMode::Prefer],
            Mode::Default | Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    fn checks_name(&self) -> bool {
        matches!(self.mode, Mode::VerifyFull | Mode::Default)
    }

    /// Reads the files for each connection, so that a long run follows renewals and revocations.
    fn context(&self) -> Result<SslContext, Box<dyn std::error::Error + Send + Sync>> {
        let mut context = SslContext::builder(SslMethod::tls_client())?;
        // A socket that doesn't block needs these.
        context.set_mode(ssl::SslMode::ACCEPT_MOVING_WRITE_BUFFER | ssl::SslMode::ENABLE_PARTIAL_WRITE);
        context.set_read_ahead(true);
        context.set_min_proto_version(Some(self.oldest_version))?;
        context.set_max_proto_version(self.newest_version)?;
        match &self.roots {
            Roots::Anyone => {}
            Roots::File(file) => context.set_ca_file(file).map_err(|error| unusable(file, error))?,
            Roots::System => {
                for root in SYSTEM_ROOTS.iter() {
                    context.cert_store_mut().add_cert(root.clone())?;
                }
            }
        }
        if self.roots != Roots::Anyone {
            context.set_verify(SslVerifyMode::PEER);
        }

        let store = context.cert_store_mut();
        if let Some(file) = &self.revoked_file {
            let lookup = store.add_lookup(X509Lookup::file())?;
            lookup.load_crl_file(file, SslFiletype::PEM).map_err(|error| unusable(file, error))?;
        }
        if let Some(folder) = &self.revoked_folder {
            store.add_lookup(X509Lookup::hash_dir())?.add_dir(&folder.to_string_lossy(), SslFiletype::PEM)?;
        }
        if self.revoked_file.is_some() || self.revoked_folder.is_some() {
            store.set_flags(X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL)?;
        }
        if let Some(identity) = &self.identity {
            identity.add_to(&mut context)?;
        }
        Ok(context.build())
    }
}

impl Identity {
    fn add_to(&self, context: &mut SslContextBuilder) -> Result<(), String> {
        context
            .set_certificate_chain_file(&self.certificate)
            .map_err(|error| unusable(&self.certificate, error))?;
        let bytes = std::fs::read(&self.key)
            .map_err(|error| format!("can't read {}: {error}", self.key.display()))?;
        // Given no password at all, OpenSSL would ask for one on the terminal.
        let key = PKey::private_key_from_pem_passphrase(&bytes, self.password.as_bytes())
            .or_else(|_| PKey::private_key_from_der(&bytes))
            .map_err(|_| {
                format!("{} is no private key, or needs another `sslpassword`", self.key.display())
            })?;
        let matched = context.set_private_key(&key).and_then(|()| context.check_private_key());
        matched.map_err(|error| unusable(&self.key, error))
    }
}
