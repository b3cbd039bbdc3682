//! The user's Docker credentials, and the answer to a registry's challenge.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufReader;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use docker_credential::{CredentialRetrievalError, DockerCredential, get_credential_from_reader};
use ureq::http::Uri;

use super::http::{self, Client, Failure};
use crate::refused;

/// A `WWW-Authenticate` header.
#[derive(Debug, PartialEq, Eq)]
pub struct Challenge {
    is_bearer: bool,
    /// By their names in lower case.
    parameters: HashMap<String, String>,
}

pub struct Login {
    credential: Option<DockerCredential>,
    /// What to say if the registry refuses us.
    pub advice: String,
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.split_once(' ').unwrap_or((header, ""));
        let is_bearer = scheme.eq_ignore_ascii_case("bearer");
        let mut parameters = HashMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let value;
            (value, rest) = match after.trim_start().strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            let name = name.trim_matches([' ', ',']).to_ascii_lowercase();
            parameters.entry(name).or_insert(value.trim().to_owned());
        }
        (is_bearer || scheme.eq_ignore_ascii_case("basic")).then_some(Self {
            is_bearer,
            parameters,
        })
    }
}

impl Login {
    /// `key` is the registry's name in Docker's settings. Credentials that cannot be had do not
    /// stand in the way of a public image.
    pub fn find(key: &str) -> Self {
        let path = http::docker_folder()
            .unwrap_or_default()
            .join("config.json");
        let file = File::open(&path).map_err(|_| CredentialRetrievalError::ConfigNotFound);
        let found = file.and_then(|it| get_credential_from_reader(BufReader::new(it), key));
        let path = path.display();
        let advice = match &found {
            Ok(_) => format!("check the name, and your credentials in {path}"),
            Err(
                CredentialRetrievalError::ConfigNotFound
                | CredentialRetrievalError::NoCredentialConfigured,
            ) => "check the name, or log in with `docker login`".to_owned(),
            // What it printed may be a secret.
            Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
                format!("{helper} gave no credentials: log in with `docker login`")
            }
            Err(cause) => format!("the credentials of {path} cannot be used: {cause}"),
        };
        let credential = found.ok();
        Self { credential, advice }
    }

    /// The value for `Authorization`, if we can get one. `is_fit` judges the token service's address.
    pub fn answer(
        &self,
        client: &Client,
        challenge: &Challenge,
        repository: &str,
        is_fit: impl Fn(&Uri) -> bool,
    ) -> Result<Option<String>, Failure> {
        let basic = match &self.credential {
            Some(DockerCredential::UsernamePassword(user, password)) => Some(format!(
                "Basic {}",
                STANDARD.encode(format!("{user}:{password}"))
            )),
            _ => None,
        };
        if !challenge.is_bearer {
            return Ok(basic);
        }
        let realm = challenge
            .parameters
            .get("realm")
            .and_then(|it| it.parse().ok());
        let realm = realm.filter(is_fit);
        let realm = realm.ok_or_else(|| refused("the registry names no token service with TLS"))?;
        let scope = format!("repository:{repository}:pull");
        let mut fields = vec![("scope", scope.as_str())];
        fields.extend(
            challenge
                .parameters
                .get("service")
                .map(|it| ("service", it.as_str())),
        );
        let answer = if let Some(DockerCredential::IdentityToken(token)) = &self.credential {
            let grant = [("grant_type", "refresh_token"), ("client_id", "netlapse")];
            fields.extend(grant.into_iter().chain([("refresh_token", token.as_str())]));
            client.post(&realm, &fields)?
        } else {
            let header = basic.as_deref().map(|it| ("authorization", it));
            client.get(&realm, &fields, header.as_slice())?
        };
        if !answer.status().is_success() {
            return Ok(None);
        }
        let grant: serde_json::Value =
            serde_json::from_slice(&http::document(answer)?).unwrap_or_default();
        let tokens = ["token", "access_token"].map(|key| grant[key].as_str());
        let is_token = |it: &&str| !it.is_empty() && it.chars().all(|c| c.is_ascii_graphic());
        let token = tokens.into_iter().flatten().find(is_token);
        let token = token.ok_or_else(|| refused("the registry's token service gives no token"))?;
        Ok(Some(format!("Bearer {token}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_has_quoted_and_bare_parameters() {
        let header = r#"bearer scope="repository:a:pull,push", Realm="https://t/?a=b",service=s"#;
        let Challenge { parameters, .. } = Challenge::parse(header).unwrap();
        let values = ["scope", "realm", "service"].map(|it| &*parameters[it]);
        assert_eq!(values, ["repository:a:pull,push", "https://t/?a=b", "s"]);
        assert!(!Challenge::parse("Basic").unwrap().is_bearer);
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
