//! Reads the variables and the profile: where the service is, and where the credentials come from.
//!
//! One source of credentials is chosen, by what is set and never by what works. A chain that went on after a failure
//! would have the job write as someone else.

use futures_executor::block_on;
use jsonmill_sdk::{Error, Result};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, DefaultCredentialProvider,
    ECSCredentialProvider, EnvCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
    Profile, SharedConfig,
};
use reqsign_core::Context;
use ureq::http::Uri;

use crate::credentials::{Source, SourceKind};
use crate::system::{self, Variables};

const DEFAULT_REGION: &str = "us-east-1";
/// The name of our sessions in the account's audit log.
const SESSION_NAME: &str = "jsonmill";
/// A profile has credentials if it has one of these.
const CREDENTIAL_KEYS: [&str; 6] = [
    "aws_access_key_id",
    "aws_secret_access_key",
    "role_arn",
    "credential_process",
    "sso_session",
    "sso_start_url",
];

pub struct Settings {
    /// Unless it is Amazon's. It has no `/` at its end.
    pub endpoint: Option<String>,
    pub region: String,
    /// Without one, requests are anonymous.
    pub source: Option<Source>,
    pub context: Context,
}

/// It becomes a part of a host's name.
pub fn is_region(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_')
}

fn first_of<'a>(variables: &'a Variables, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| variables.get(*name)).map(String::as_str)
}

fn has_any(profile: &Profile, keys: &[&str]) -> bool {
    keys.iter().any(|key| profile.get(key).is_some())
}

impl Settings {
    /// It asks no server.
    pub fn read() -> Result<Settings> {
        let mut variables = system::variables();
        let profile = profile(&variables)?;
        let region = first_of(&variables, &["AWS_REGION", "AWS_DEFAULT_REGION"])
            .or(profile.as_ref().and_then(Profile::region))
            .unwrap_or(DEFAULT_REGION)
            .to_owned();
        if !is_region(&region) {
            return Err(Error::fail(format!("{} can't name a region", Error::excerpt(&region))));
        }
        let endpoint = endpoint(&variables, profile.as_ref())?;
        let source = source(&variables, profile.as_ref())?;

        // reqsign looks for these there.
        variables.insert("AWS_REGION".to_owned(), region.clone());
        if let Some(endpoint) = profile.as_ref().and_then(Profile::endpoint_url) {
            variables.insert("AWS_ENDPOINT_URL".to_owned(), endpoint.to_owned());
        }
        let mut context = system::context(variables);
        if source.as_ref().is_some_and(|source| source.kind == SourceKind::Metadata) {
            context = system::for_metadata(context);
        }
        Ok(Settings { endpoint, region, source, context })
    }
}

/// The one that is named. Else the default one, unless the variables give credentials.
fn profile(variables: &Variables) -> Result<Option<Profile>> {
    let is_named = variables.contains_key("AWS_PROFILE");
    if !is_named && first_of(variables, &["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"]).is_some() {
        return Ok(None);
    }
    let profile = block_on(SharedConfig::new().load(&system::context(variables.clone())))
        .map_err(|error| Error::fail(format!("can't read the profiles in ~/.aws: {error}")))?;
    let exists =
        has_any(&profile, &CREDENTIAL_KEYS) || has_any(&profile, &["region", "endpoint_url", "output"]);
    if is_named && !exists {
        return Err(Error::fail(format!(
            "AWS_PROFILE names the profile `{}`, which neither ~/.aws/config nor ~/.aws/credentials has",
            profile.name()
        )));
    }
    Ok(Some(profile))
}

fn endpoint(variables: &Variables, profile: Option<&Profile>) -> Result<Option<String>> {
    let mut spelled = first_of(variables, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    if spelled.is_none()
        && let Some(profile) = profile
    {
        // To go on would send its requests to a server that it may not mean.
        if profile.get("services").is_some() {
            return Err(Error::fail(format!(
                "the profile `{}` has `services`, which is not read; set AWS_ENDPOINT_URL_S3",
                profile.name()
            )));
        }
        spelled = profile.endpoint_url();
    }
    let Some(spelled) = spelled else { return Ok(None) };
    // Messages show the endpoint, so it must hold no password.
    let is_plain = !spelled.contains(['@', '?', '#']);
    let is_web_address =
        spelled.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    if !is_plain || !is_web_address {
        return Err(Error::fail(
            "AWS_ENDPOINT_URL, or the profile's `endpoint_url`, must be an address such as https://s3.example.com",
        ));
    }
    Ok(Some(spelled.trim_end_matches('/').to_owned()))
}

/// Whether both are set. One alone is a mistake.
fn has_pair(variables: &Variables, first: &str, second: &str) -> Result<bool> {
    match (variables.contains_key(first), variables.contains_key(second)) {
        (true, false) => Err(Error::fail(format!("{first} is set, but {second} is not"))),
        (false, true) => Err(Error::fail(format!("{second} is set, but {first} is not"))),
        (has_both, _) => Ok(has_both),
    }
}

fn source(variables: &Variables, profile: Option<&Profile>) -> Result<Option<Source>> {
    if has_pair(variables, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")? {
        return Ok(Some(Source::new(SourceKind::Variables, "the variables", EnvCredentialProvider::new())));
    }
    if let Some(profile) = profile
        && (variables.contains_key("AWS_PROFILE") || has_any(profile, &CREDENTIAL_KEYS))
    {
        return Ok(Some(source_of_profile(profile)));
    }
    // Other tools read AWS_ROLE_ARN too, so by itself it means nothing here.
    if variables.contains_key("AWS_WEB_IDENTITY_TOKEN_FILE")
        && has_pair(variables, "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN")?
    {
        let provider = web_identity(first_of(variables, &["AWS_ROLE_SESSION_NAME"]));
        return Ok(Some(Source::new(SourceKind::Issuer, "the web identity", provider)));
    }
    if first_of(variables, &["JSONMILL_S3_INSTANCE_CREDENTIALS"]) != Some("1") {
        return Ok(None);
    }
    let container = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI"];
    if first_of(variables, &container).is_some() {
        return Ok(Some(Source::new(SourceKind::Metadata, "the container", ECSCredentialProvider::new())));
    }
    Ok(Some(Source::new(SourceKind::Metadata, "the instance", IMDSv2CredentialProvider::new())))
}

fn web_identity(session_name: Option<&str>) -> WebIdentity {
    let session_name = session_name.unwrap_or(SESSION_NAME).to_owned();
    WebIdentity::new().with_regional_sts_endpoint().with_role_session_name(session_name)
}

fn source_of_profile(profile: &Profile) -> Source {
    let name = format!("the profile `{}`", profile.name());
    if let Some(role) = profile.get("role_arn")
        && let Some(token_file) = profile.get("web_identity_token_file")
    {
        let provider = web_identity(profile.get("role_session_name"));
        let provider = provider.with_role_arn(role).with_web_identity_token_file(token_file);
        return Source::new(SourceKind::Issuer, &name, provider);
    }
    if let Some(command) = profile.get("credential_process")
        && !has_any(profile, &["role_arn", "aws_access_key_id"])
    {
        return Source::new(
            SourceKind::Program,
            &name,
            ProcessCredentialProvider::new().with_command(command),
        );
    }
    // This leaves its keys, its role and single sign-on.
    let provider =
        DefaultCredentialProvider::builder().no_env().no_web_identity().no_process().no_ecs().no_imds();
    Source::new(SourceKind::Issuer, &name, provider.build())
}
