//! libpq's `sslmode` and certificates, on rustls.

use std::collections::HashMap;
use std::sync::Arc;

use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

pub const SETTINGS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

#[derive(Debug)]
struct Verifier {
    /// Without them, any certificate will do.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("can't read {file}: {error}"))
}

/// Unasked, TLS is verified in full, and only a server on this machine may do without it.
pub fn connector(
    settings: &HashMap<String, String>,
    is_local: bool,
) -> Result<(SslMode, MakeRustlsConnect), String> {
    let root_file = settings.get("sslrootcert").filter(|file| *file != "system");
    let (mode, checks_chain, checks_name) = match settings.get("sslmode").map(String::as_str) {
        None if is_local => (SslMode::Prefer, true, true),
        None | Some("verify-full") => (SslMode::Require, true, true),
        Some("verify-ca") => (SslMode::Require, true, false),
        Some("require") => (SslMode::Require, root_file.is_some(), false),
        Some("allow" | "prefer") => (SslMode::Prefer, false, false),
        Some("disable") => (SslMode::Disable, false, false),
        Some(_) => {
            return Err(
                "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full".to_owned()
            );
        }
    };
    let mut roots = checks_chain.then(RootCertStore::empty);
    if let Some(roots) = &mut roots {
        let system = || Ok(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(root_file.map_or_else(system, |file| certificates(file))?);
    }
    #[allow(deprecated, reason = "the other provider adds minutes to the build")]
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match (settings.get("sslcert"), settings.get("sslkey")) {
        (Some(chain), Some(key)) => {
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|_| format!("can't read a key from {key}"))?;
            builder.with_client_auth_cert(certificates(chain)?, key).map_err(|error| error.to_string())?
        }
        (None, None) => builder.with_no_client_auth(),
        _ => return Err("`sslcert` and `sslkey` go together".to_owned()),
    };
    Ok((mode, MakeRustlsConnect::new(config)))
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let own = ParsedCertificate::try_from(own)?;
            verify_server_cert_signed_by_trust_anchor(&own, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&own, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
