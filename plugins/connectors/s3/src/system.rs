//! The files, programs and HTTP that reqsign uses. They block, so its futures need no runtime.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use ureq::Agent;
use ureq::config::ConfigBuilder;
use ureq::http::{Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The variables that are set, and not empty.
pub type Variables = HashMap<String, String>;

pub fn variables() -> Variables {
    let mut variables = Variables::new();
    for (name, value) in std::env::vars_os() {
        if let Ok(name) = name.into_string()
            && let Ok(value) = value.into_string()
            && !value.is_empty()
        {
            variables.insert(name, value);
        }
    }
    variables
}

/// What all our clients share. A redirect would carry a token to wherever it points.
pub fn client() -> ConfigBuilder<AgentScope> {
    Agent::config_builder()
        .timeout_connect(Some(Duration::from_secs(10)))
        .http_status_as_error(false)
        .max_redirects(0)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
}

pub fn context(variables: Variables) -> Context {
    let agent = client().timeout_global(Some(Duration::from_secs(30))).build().into();
    let sts_endpoint = variables.get("AWS_ENDPOINT_URL_STS").or(variables.get("AWS_ENDPOINT_URL")).cloned();
    Context::new()
        .with_http_send(Http { agent, sts_endpoint })
        .with_env(StaticEnv { home_dir: std::env::home_dir(), envs: variables })
        .with_file_read(Files)
        .with_command_execute(Programs)
        .with_crypto(RustCryptoProvider::new())
}

/// A metadata service is on this machine's own link: it answers at once, and no proxy can reach it.
pub fn for_metadata(context: Context) -> Context {
    let agent = client().timeout_global(Some(Duration::from_secs(2))).proxy(None).build().into();
    context.with_http_send(Http { agent, sts_endpoint: None })
}

#[derive(Debug)]
struct Files;

impl FileRead for Files {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| Error::config_invalid(format!("{path}: {error}")))
    }
}

#[derive(Debug)]
struct Programs;

impl CommandExecute for Programs {
    /// Standard input may be the job's data. What the program tells the user goes straight to the user.
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let output =
            Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
        let output =
            output.map_err(|error| Error::config_invalid(format!("can't run `{program}`: {error}")))?;
        if !output.status.success() {
            return Err(Error::config_invalid(format!("`{program}` has failed with {}", output.status)));
        }
        Ok(CommandOutput { status: 0, stdout: output.stdout, stderr: Vec::new() })
    }
}

#[derive(Debug)]
struct Http {
    agent: Agent,
    sts_endpoint: Option<String>,
}

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let (mut head, body) = request.into_parts();
        // For a profile's role, reqsign asks Amazon even if the user has named another endpoint.
        if let Some(endpoint) = &self.sts_endpoint
            && is_amazons_sts(&head.uri)
        {
            let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            head.uri = format!("{}/{query}", endpoint.trim_end_matches('/')).parse()?;
        }
        let response = if head.method.is_safe() {
            self.agent.run(Request::from_parts(head, ()))
        } else {
            self.agent.run(Request::from_parts(head, &body[..]))
        };
        let unanswered = |error| Error::unexpected(describe(&error));
        let (head, mut body) = response.map_err(unanswered)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec().map_err(unanswered)?.into()))
    }
}

fn is_amazons_sts(uri: &Uri) -> bool {
    uri.host().is_some_and(|host| host.starts_with("sts.") && host.contains(".amazonaws."))
}

/// It doesn't show the address, which may hold a secret.
pub fn describe(error: &ureq::Error) -> String {
    match error {
        ureq::Error::BadUri(_) => "the address can't be requested".to_owned(),
        _ => error.to_string(),
    }
}

pub fn may_pass(error: &ureq::Error) -> bool {
    match error {
        // rustls reports a bad certificate so.
        ureq::Error::Io(cause) => cause.kind() != ErrorKind::InvalidData,
        ureq::Error::BadUri(_) | ureq::Error::BodyExceedsLimit(_) => false,
        _ => true,
    }
}
