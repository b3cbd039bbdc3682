//! One repository of a registry: its manifests and blobs.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};

use ureq::http::Uri;

use super::auth::{Challenge, Login};
use super::http::{self, Answer, Client, Failure, header};
use crate::reference::{DEFAULT_REGISTRY, Reference, is_registry};
use crate::stream::{BUFFER, Digest, Hashing};
use crate::{Error, Result, refused};

/// Names a registry that stands in for the default one.
const MIRROR: &str = "NETLAPSE_REGISTRY";
const MOST_REDIRECTS: usize = 10;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

pub struct Registry {
    client: Client,
    /// The host and port.
    server: String,
    /// Its name in Docker's settings.
    key: String,
    repository: String,
    /// It is on this machine and has no TLS, which Docker allows too.
    is_plain: AtomicBool,
    /// Looked up only once the registry asks.
    login: OnceLock<Login>,
    authorization: Mutex<Option<String>>,
}

impl Registry {
    pub fn of(image: &Reference) -> Result<Self> {
        let mirror = env::var(MIRROR).ok().filter(|it| !it.is_empty());
        let (server, key) = match (image.registry.as_str(), mirror) {
            (DEFAULT_REGISTRY, Some(mirror)) if is_registry(&mirror) => (mirror.clone(), mirror),
            (DEFAULT_REGISTRY, Some(_)) => {
                return Err(refused(format_args!("{MIRROR} must be HOST or HOST:PORT")));
            }
            (name @ DEFAULT_REGISTRY, None) => (
                format!("registry-1.{name}"),
                format!("https://index.{name}/v1/"),
            ),
            (name, _) => (name.to_owned(), name.to_owned()),
        };
        Ok(Self {
            client: Client::new(&server),
            server,
            key,
            repository: image.repository.clone(),
            is_plain: AtomicBool::new(false),
            login: OnceLock::new(),
            authorization: Mutex::default(),
        })
    }

    /// By tag or digest.
    pub fn manifest(&self, which: &str) -> Result<Vec<u8>> {
        http::persist(|_| {
            let answer = self.get(&format!("manifests/{which}"), ("accept", MANIFEST_TYPES))?;
            let stated =
                header(&answer, "docker-content-digest").and_then(|it| Digest::parse(it).ok());
            // A signed manifest of schema 1 has the digest of only a part of itself.
            let is_signed = header(&answer, "content-type").is_some_and(|it| it.ends_with("jws"));
            let bytes = http::document(answer)?;
            if let Some(stated) = stated.filter(|_| !is_signed) {
                stated.check(&Digest::of(&bytes))?;
            }
            Ok(bytes)
        })
    }

    /// A small blob.
    pub fn document(&self, digest: &Digest) -> Result<Vec<u8>> {
        http::persist(|_| http::document(self.get(&format!("blobs/{digest}"), ("accept", "*/*"))?))
    }

    /// Fills an empty file, and leaves it at its start. A download that is cut off goes on from
    /// where it was. `progress` hears how many bytes are there, and says whether to go on.
    pub fn blob(
        &self,
        digest: &Digest,
        size: u64,
        file: &mut File,
        progress: &dyn Fn(u64) -> bool,
    ) -> Result<()> {
        let failed =
            |error: io::Error| Error::Machine(format!("cannot write to the cache: {error}"));
        let (mut have, mut most, mut buffer) = (0, 0, vec![0; BUFFER]);
        http::persist(|advanced| {
            let range = format!("bytes={have}-");
            let wish = if have > 0 {
                ("range", range.as_str())
            } else {
                ("accept", "*/*")
            };
            let answer = self.get(&format!("blobs/{digest}"), wish)?;
            if answer.status() != 206 {
                have = 0;
                file.rewind().map_err(failed)?;
            }
            let mut body = answer.into_body().into_reader();
            while have < size {
                let count = match body.read(&mut buffer) {
                    Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
                    outcome => outcome,
                };
                let count = count.map_err(|error| http::cut_off(&error))?;
                file.write_all(&buffer[..count]).map_err(failed)?;
                have += count as u64;
                *advanced |= have > most;
                most = most.max(have);
                if !progress(have) {
                    return Err(Error::Interrupted.into());
                }
            }
            Ok(())
        })?;
        let found = file.rewind().and_then(|()| Hashing::new(&*file).finish());
        digest.check(&found.map_err(failed)?)?;
        file.rewind().map_err(failed)
    }

    /// A good answer, after any logging in and redirects.
    fn get(&self, path: &str, wish: (&str, &str)) -> Result<Answer, Failure> {
        let home = || {
            let scheme = if self.is_plain.load(Relaxed) {
                "http"
            } else {
                "https"
            };
            let text = format!("{scheme}://{}/v2/{}/{path}", self.server, self.repository);
            text.parse::<Uri>().map_err(refused)
        };
        let (mut uri, mut has_logged_in) = (home()?, false);
        for _ in 0..=MOST_REDIRECTS {
            // Blobs often lie with a third party, who must not learn our credentials.
            let own = home()?;
            let is_home = (uri.scheme(), uri.authority()) == (own.scheme(), own.authority());
            let authorization = self.authorization().clone().filter(|_| is_home);
            let mut headers = vec![wish];
            headers.extend(authorization.as_deref().map(|it| ("authorization", it)));
            let answer = match self.client.get(&uri, &[], &headers) {
                Err(Failure::NoTls(_)) if uri.path() == own.path() && http::is_loopback(&own) => {
                    self.is_plain.store(true, Relaxed);
                    uri = home()?;
                    continue;
                }
                outcome => outcome?,
            };
            let (status, server) = (answer.status(), http::server(&uri));
            match status.as_u16() {
                200 | 206 => return Ok(answer),
                301..=303 | 307 | 308 => {
                    let next = header(&answer, "location").and_then(|it| follow(&uri, it));
                    let unfit =
                        || refused(format_args!("{server} redirects to no address with TLS"));
                    uri = next.filter(|it| is_fit(&own, it)).ok_or_else(unfit)?;
                }
                401 if is_home && !has_logged_in && self.log_in(&own, &answer)? => {
                    has_logged_in = true;
                }
                401 | 403 if is_home => {
                    let advice = &self.login().advice;
                    return Err(refused(format_args!("{server} denies access: {advice}")).into());
                }
                404 => return Err(refused(format_args!("{server} does not have it")).into()),
                _ => return Err(refused(format_args!("{server} answers {status}")).into()),
            }
        }
        Err(refused("the registry redirects without end").into())
    }

    /// Whether there is now something to show the registry.
    fn log_in(&self, own: &Uri, answer: &Answer) -> Result<bool, Failure> {
        let mut headers = answer.headers().get_all("www-authenticate").iter();
        let Some(challenge) = headers.find_map(|it| Challenge::parse(it.to_str().ok()?)) else {
            return Ok(false);
        };
        let (login, is_fit) = (self.login(), |realm: &Uri| is_fit(own, realm));
        let proof = login.answer(&self.client, &challenge, &self.repository, is_fit)?;
        Ok(proof.map(|it| self.authorization().replace(it)).is_some())
    }

    fn login(&self) -> &Login {
        self.login.get_or_init(|| Login::find(&self.key))
    }

    fn authorization(&self) -> std::sync::MutexGuard<'_, Option<String>> {
        (self.authorization.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the registry at `own` may send us to `other`. Only this machine needs no TLS.
fn is_fit(own: &Uri, other: &Uri) -> bool {
    match other.scheme_str() {
        Some("https") => true,
        Some("http") => http::is_loopback(own) && http::is_loopback(other),
        _ => false,
    }
}

fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme()?, from.authority()?);
    let whole = match location.split_once('/') {
        Some((first, _)) if first.ends_with(':') => location.to_owned(),
        Some(("", rest)) if rest.starts_with('/') => format!("{scheme}:{location}"),
        Some(("", _)) => format!("{scheme}://{authority}{location}"),
        _ => format!(
            "{scheme}://{authority}{}/{location}",
            from.path().rsplit_once('/')?.0
        ),
    };
    whole.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_be_relative_and_may_not_give_up_tls() {
        let from: Uri = "https://a.test/v2/x?q".parse().unwrap();
        for (location, whole, fits) in [
            ("/b?c=/d", "https://a.test/b?c=/d", true),
            ("b", "https://a.test/v2/b", true),
            ("//b.test/c", "https://b.test/c", true),
            ("http://a.test/b", "http://a.test/b", false),
            ("http://localhost/b", "http://localhost/b", false),
        ] {
            let next = follow(&from, location).unwrap();
            assert_eq!((&*next.to_string(), is_fit(&from, &next)), (whole, fits));
        }
    }
}
