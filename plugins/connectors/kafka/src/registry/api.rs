//! The two requests that a reader makes of a Confluent schema registry.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jsonmill_sdk::{Error, Result, declare_secret};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

/// The host can't stop the job during a request.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The `error_code` of a 404 for an id that the registry lacks. Any other 404 speaks of a wrong address.
const SCHEMA_NOT_FOUND: u32 = 40403;

#[derive(Deserialize)]
pub struct RegisteredSchema {
    pub schema: String,
    /// The registry leaves out `AVRO`.
    #[serde(rename = "schemaType")]
    pub schema_type: Option<String>,
    pub references: Option<Vec<SchemaReference>>,
}

/// Another schema, whose named types this one uses.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
pub struct SchemaReference {
    pub subject: String,
    pub version: i32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    error_code: u32,
    message: String,
}

pub struct RegistryApi {
    agent: Agent,
    /// Without the login.
    address: Url,
    authorization: Option<String>,
}

impl RegistryApi {
    /// A user and password in the URL are sent as basic authentication.
    pub fn new(url: &str) -> Result<RegistryApi> {
        // The message doesn't show the URL: in a malformed one, the password may not be known for what it is.
        let invalid =
            || Error::option("registry", "`registry` must be a URL such as `http://localhost:8081`");
        let mut address = Url::parse(url).map_err(|_| invalid())?;
        if !matches!(address.scheme(), "http" | "https") {
            return Err(invalid());
        }
        if address.query().is_some() || address.fragment().is_some() || address.path().contains('@') {
            let problem =
                "in `registry`, a `/`, `?` or `#` of the password must be written `%2F`, `%3F` or `%23`";
            return Err(Error::option("registry", problem));
        }

        let mut authorization = None;
        if !address.username().is_empty() || address.password().is_some() {
            let user = percent_decode_str(address.username()).decode_utf8_lossy();
            let password = percent_decode_str(address.password().unwrap_or_default()).decode_utf8_lossy();
            let token = BASE64_STANDARD.encode(format!("{user}:{password}"));
            declare_secret(&token);
            // Without a password, the user's name is the credential.
            declare_secret(if password.is_empty() { &user } else { &password });
            authorization = Some(format!("Basic {token}"));
            address.set_password(None).and_then(|()| address.set_username("")).map_err(|()| invalid())?;
        }

        let config = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            // It is reached as the brokers are, which know no proxy.
            .proxy(None)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build());
        Ok(RegistryApi { agent: config.build().into(), address, authorization })
    }

    /// `None` if the registry says that it has none of this id.
    pub fn schema_by_id(&self, id: u32) -> Result<Option<RegisteredSchema>> {
        self.get(&["schemas", "ids", &id.to_string()], None)
    }

    pub fn referenced_schema(&self, reference: &SchemaReference) -> Result<RegisteredSchema> {
        let SchemaReference { subject, version } = reference;
        // Old messages may need a version that has since been deleted, which the registry then only hides.
        let found =
            self.get(&["subjects", subject, "versions", &version.to_string()], Some("deleted=true"))?;
        found
            .ok_or_else(|| Error::fail(format!("the schema registry lacks version {version} of `{subject}`")))
    }

    fn get(&self, segments: &[&str], query: Option<&str>) -> Result<Option<RegisteredSchema>> {
        let mut url = self.address.clone();
        // Every web address can have a path.
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url.set_query(query);
        self.request(&url).map_err(|error| error.context(format!("the schema registry at {url}")))
    }

    fn request(&self, url: &Url) -> Result<Option<RegisteredSchema>> {
        let mut request = self
            .agent
            .get(url.as_str())
            .header("accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let mut response = request.call().map_err(Error::transient)?;
        let body = response.body_mut().read_to_vec().map_err(Error::transient)?;
        let status = response.status();
        if status.is_success() {
            // A gateway may answer with a page of its own while the registry is down.
            let unreadable = |error| Error::transient(format!("its answer is no schema ({error})"));
            return serde_json::from_slice(&body).map(Some).map_err(unreadable);
        }

        let refusal: Refusal = serde_json::from_slice(&body).unwrap_or_default();
        // The message isn't cut, since the host couldn't then recognise a secret that it quotes.
        let problem = format!("it answered {status} {}", refusal.message);
        let problem = problem.trim_end();
        match status.as_u16() {
            404 if refusal.error_code == SCHEMA_NOT_FOUND => Ok(None),
            408 | 429 | 500.. => {
                let wait =
                    response.headers().get("retry-after").and_then(|wait| wait.to_str().ok()?.parse().ok());
                Err(Error::fail(problem).retry_after(wait.unwrap_or(0)))
            }
            401 if self.authorization.is_none() => Err(Error::fail(format!(
                "{problem}; a login goes in `registry`, as `https://KEY:SECRET@HOST`"
            ))),
            _ => Err(Error::fail(problem)),
        }
    }
}
