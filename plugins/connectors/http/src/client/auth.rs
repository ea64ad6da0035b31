//! The option `auth`.

use std::collections::BTreeMap;
use std::time::Duration;

use jsonmill_sdk::{Error, Result, Settings};
use ureq::http::HeaderValue;

use super::credentials::basic_authorization;
use super::oauth::{ClientCredentials, Tokens};
use crate::request::parse_url;

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Auth")]
pub struct Options {
    /// For Basic authentication.
    user: Option<String>,
    /// For Basic authentication. Default: an empty one, as for an API key in `user`.
    password: Option<String>,
    /// For OAuth 2 client credentials: where to get tokens.
    token_url: Option<String>,
    /// For OAuth 2.
    client_id: Option<String>,
    /// For OAuth 2.
    client_secret: Option<String>,
    /// For OAuth 2: what the token is for, with spaces between several.
    scope: Option<String>,
    /// For OAuth 2: more fields of the request for a token, such as `audience`.
    #[serde(default)]
    fields: BTreeMap<String, String>,
}

pub enum Login {
    None,
    Basic(HeaderValue),
    OAuth(Box<Tokens>),
}

fn wrong_form() -> Error {
    Error::option(
        "auth",
        "`auth` takes `user` and `password`, or `token_url`, `client_id`, `client_secret` and `scope`",
    )
}

impl Login {
    pub fn plan(options: Option<Options>, timeout: Duration, settings: &Settings) -> Result<Login> {
        let Some(options) = options else { return Ok(Login::None) };
        if options.user.is_some() || options.password.is_some() {
            return plan_basic(options).map(Login::Basic);
        }
        let token_url = options.token_url.ok_or_else(wrong_form)?;
        let mut fields = options.fields;
        if let Some(scope) = options.scope {
            fields.insert("scope".to_owned(), scope);
        }
        let credentials = ClientCredentials {
            token_url: parse_url("token_url", &token_url).map_err(|error| Error::option("auth", error))?,
            id: options.client_id.ok_or_else(wrong_form)?,
            secret: options.client_secret.ok_or_else(wrong_form)?,
            fields,
        };
        Ok(Login::OAuth(Box::new(Tokens::new(credentials, timeout, settings))))
    }

    /// The header `Authorization` for a request that starts now.
    pub fn authorization(&self) -> Result<Option<HeaderValue>> {
        match self {
            Login::None => Ok(None),
            Login::Basic(header) => Ok(Some(header.clone())),
            Login::OAuth(tokens) => tokens.authorization().map(Some),
        }
    }
}

fn plan_basic(options: Options) -> Result<HeaderValue> {
    let of_oauth = [&options.token_url, &options.client_id, &options.client_secret, &options.scope];
    if of_oauth.iter().any(|option| option.is_some()) || !options.fields.is_empty() {
        return Err(wrong_form());
    }
    let user = options.user.ok_or_else(wrong_form)?;
    if user.contains(':') {
        return Err(Error::option(
            "auth",
            "`user` can't hold a colon, since the server takes the rest for the password",
        ));
    }
    basic_authorization(&user, &options.password.unwrap_or_default())
}
