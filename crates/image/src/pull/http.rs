//! Requests, with TLS, proxies and retries.
//!
//! Messages name a server and never a whole address or an answer's text, as either may hold a secret.

use std::io::{ErrorKind, Read};
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io, thread};

use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, PemItem, TlsConfig, parse_pem};
use ureq::{Agent, Body, Proxy};

use crate::store::DOCUMENT_BYTES;
use crate::{Error, Result, refused};

const TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const SILENCE: Duration = Duration::from_secs(30);

pub type Answer = Response<Body>;

pub enum Failure {
    /// Worth another try, after this pause if the server named one.
    Passing(String, Option<Duration>),
    /// The server does not speak TLS.
    NoTls(String),
    Lasting(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Lasting(error)
    }
}

pub struct Client {
    direct: Agent,
    proxied: Agent,
}

impl Client {
    /// Trusts this machine's authorities, and those that Docker has been given for the registry.
    pub fn new(registry: &str) -> Self {
        let native = rustls_native_certs::load_native_certs().certs;
        let native = native.iter().map(|it| Certificate::from_der(it).to_owned());
        #[allow(deprecated, reason = "the other provider takes minutes to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(native.chain(authorities(registry)).into())
            .build();
        let agent = |proxy| {
            let builder = Agent::config_builder()
                .tls_config(tls.clone())
                .proxy(proxy)
                .user_agent(concat!("netlapse/", env!("CARGO_PKG_VERSION")))
                .http_status_as_error(false)
                .max_redirects(0)
                .timeout_resolve(Some(SILENCE))
                .timeout_connect(Some(SILENCE))
                .timeout_per_read(Some(SILENCE));
            builder.build().new_agent()
        };
        Self {
            direct: agent(None),
            proxied: agent(Proxy::try_from_env()),
        }
    }

    pub fn get(
        &self,
        uri: &Uri,
        query: &[(&str, &str)],
        headers: &[(&str, &str)],
    ) -> Result<Answer, Failure> {
        let request = self.agent(uri).get(uri).query_pairs(query.iter().copied());
        let request =
            (headers.iter()).fold(request, |all, (name, value)| all.header(*name, *value));
        checked(uri, request.call())
    }

    pub fn post(&self, uri: &Uri, form: &[(&str, &str)]) -> Result<Answer, Failure> {
        checked(
            uri,
            self.agent(uri).post(uri).send_form(form.iter().copied()),
        )
    }

    fn agent(&self, uri: &Uri) -> &Agent {
        match is_loopback(uri) {
            true => &self.direct,
            false => &self.proxied,
        }
    }
}

/// The folder of the user's Docker settings.
pub fn docker_folder() -> Option<PathBuf> {
    let named = env::var_os("DOCKER_CONFIG").filter(|it| !it.is_empty());
    (named.map(PathBuf::from)).or_else(|| Some(env::home_dir()?.join(".docker")))
}

fn authorities(registry: &str) -> Vec<Certificate<'static>> {
    let homes = docker_folder().into_iter().chain(["/etc/docker".into()]);
    let listings = homes.filter_map(|it| fs::read_dir(it.join("certs.d").join(registry)).ok());
    let paths = listings.flatten().flatten().map(|it| it.path());
    let mut found = Vec::new();
    for path in paths.filter(|it| it.extension().is_some_and(|it| it == "crt")) {
        for item in parse_pem(&fs::read(path).unwrap_or_default()) {
            if let Ok(PemItem::Certificate(certificate)) = item {
                found.push(certificate);
            }
        }
    }
    found
}

pub fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

/// The host and port.
pub fn server(uri: &Uri) -> String {
    let port = uri.port().map(|port| format!(":{port}"));
    format!(
        "{}{}",
        uri.host().unwrap_or_default(),
        port.unwrap_or_default()
    )
}

pub fn header<'a>(answer: &'a Answer, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

fn checked(uri: &Uri, outcome: Result<Answer, ureq::Error>) -> Result<Answer, Failure> {
    let server = server(uri);
    let error = match outcome {
        Ok(answer) if matches!(answer.status().as_u16(), 408 | 429 | 500..) => {
            let pause = header(&answer, "retry-after").and_then(|it| it.parse().ok());
            let why = format!("{server} answers {}", answer.status());
            return Err(Failure::Passing(why, pause.map(Duration::from_secs)));
        }
        Ok(answer) => return Ok(answer),
        Err(error) => error,
    };
    let tls = match &error {
        ureq::Error::Rustls(cause) => Some(cause),
        ureq::Error::Io(cause) => cause.get_ref().and_then(|it| it.downcast_ref()),
        _ => None,
    };
    Err(match (tls, &error) {
        (Some(rustls::Error::InvalidMessage(_)), _) => {
            Failure::NoTls(format!("{server} does not speak TLS"))
        }
        (Some(cause), _) => Failure::Lasting(Error::Machine(format!(
            "cannot trust {server}: {cause}; SSL_CERT_FILE can name its authority's certificate"
        ))),
        (_, ureq::Error::Io(cause)) => {
            Failure::Passing(format!("cannot reach {server}: {cause}"), None)
        }
        (_, ureq::Error::Timeout(_)) => Failure::Passing(format!("{server} is silent"), None),
        (_, ureq::Error::Protocol(_)) => {
            Failure::Passing(format!("{server} does not speak HTTP"), None)
        }
        (_, ureq::Error::ConnectProxyFailed(_)) => {
            Failure::Passing(format!("the proxy gives no way to {server}"), None)
        }
        _ => Failure::Passing(format!("cannot reach {server}"), None),
    })
}

pub fn cut_off(error: &io::Error) -> Failure {
    let cause = match error.kind() {
        ErrorKind::Other | ErrorKind::TimedOut => "the server fell silent".to_owned(),
        kind => kind.to_string(),
    };
    Failure::Passing(format!("the download was cut off: {cause}"), None)
}

/// A body that is small enough to hold.
pub fn document(answer: Answer) -> Result<Vec<u8>, Failure> {
    let (mut bytes, reader) = (Vec::new(), answer.into_body().into_reader());
    let read = reader.take(DOCUMENT_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| cut_off(&error))? as u64 > DOCUMENT_BYTES {
        return Err(refused("the registry's answer is larger than 16MiB").into());
    }
    Ok(bytes)
}

/// Tries until `attempt` has failed too often in a row. It sets its flag if it got further than ever.
pub fn persist<T>(mut attempt: impl FnMut(&mut bool) -> Result<T, Failure>) -> Result<T> {
    let mut failures = 0;
    loop {
        let mut advanced = false;
        let (why, pause) = match attempt(&mut advanced) {
            Ok(done) => return Ok(done),
            Err(Failure::Lasting(error)) => return Err(error),
            Err(Failure::NoTls(why)) => return Err(Error::Machine(why)),
            Err(Failure::Passing(why, pause)) => (why, pause),
        };
        failures = if advanced { 1 } else { failures + 1 };
        match pause.unwrap_or(FIRST_PAUSE * 2u32.pow(failures - 1)) {
            _ if failures == TRIES => return Err(Error::Machine(format!("{why} ({TRIES} tries)"))),
            pause if pause > LONGEST_PAUSE => {
                let seconds = pause.as_secs();
                return Err(Error::Machine(format!(
                    "{why}, and asks to wait {seconds} s"
                )));
            }
            pause => thread::sleep(pause),
        }
    }
}
