//! An image's name, as Docker reads it. `oci-spec` has a parser too, among much that we do not need.

use std::fmt;

use crate::stream::Digest;
use crate::{Result, refused};

/// Marks the name of a registry's image where a path could stand.
pub const SCHEME: &str = "docker://";

/// The registry of a name that gives none.
pub const DEFAULT_REGISTRY: &str = "docker.io";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference {
    /// A host, perhaps with a port.
    pub(crate) registry: String,
    pub(crate) repository: String,
    /// There is this or a digest, or both.
    pub(crate) tag: Option<String>,
    pub(crate) digest: Option<Digest>,
}

impl Reference {
    /// Reads `[REGISTRY/]REPOSITORY[:TAG][@DIGEST]`.
    pub fn parse(text: &str) -> Result<Self> {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) if digest.starts_with("sha256:") => {
                (name, Some(Digest::parse(digest)?))
            }
            Some(_) => return Err(refused("only a sha256 digest can follow `@` in its name")),
            None => (text, None),
        };
        let is_host = |it: &str| {
            it == "localhost" || it.contains(|c: char| ".:".contains(c) || c.is_ascii_uppercase())
        };
        let (registry, rest) = match name.split_once('/').filter(|it| is_host(it.0)) {
            Some((host, rest)) if host.strip_prefix("index.") != Some(DEFAULT_REGISTRY) => {
                (host, rest)
            }
            Some((_, rest)) => (DEFAULT_REGISTRY, rest),
            None => (DEFAULT_REGISTRY, name),
        };
        let (path, tag) = match rest.split_once(':') {
            Some((path, tag)) => (path, Some(tag)),
            None => (rest, digest.is_none().then_some("latest")),
        };
        let why = if !is_registry(registry) {
            "its registry is no host name or address, with or without a port"
        } else if path.len() > 255 || !path.split('/').all(is_component) {
            "a repository's name has lower-case letters and digits, parted by `/`, `-`, `_` or `.`"
        } else if !tag.is_none_or(is_tag) {
            "a tag has up to 128 letters, digits, `_`, `-` and `.`, with no `-` or `.` first"
        } else {
            let is_official = registry == DEFAULT_REGISTRY && !path.contains('/');
            return Ok(Self {
                registry: registry.to_ascii_lowercase(),
                repository: format!("{}{path}", if is_official { "library/" } else { "" }),
                tag: tag.map(str::to_owned),
                digest,
            });
        };
        Err(refused(why))
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|it| write!(f, "@{it}"))
    }
}

pub fn is_registry(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() && !port.starts_with('+') => host,
        _ => text,
    };
    let is_label =
        |it: &str| !it.is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match host.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    }
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint = |it: &str| matches!(it, "." | "_" | "__") || it.chars().all(|c| c == '-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_joint)
}

fn is_tag(text: &str) -> bool {
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    (1..=128).contains(&text.len()) && !text.starts_with(['.', '-']) && text.chars().all(is_fit)
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_are_completed_as_by_docker() {
        let (hub, digest) = (DEFAULT_REGISTRY, Digest::of(b""));
        for (short, full) in [
            ("db".to_owned(), format!("{hub}/library/db:latest")),
            ("db:5000".to_owned(), format!("{hub}/library/db:5000")),
            ("team/db:1".to_owned(), format!("{hub}/team/db:1")),
            (
                format!("index.{hub}/db"),
                format!("{hub}/library/db:latest"),
            ),
            (format!("db@{digest}"), format!("{hub}/library/db@{digest}")),
            ("localhost/db".to_owned(), "localhost/db:latest".to_owned()),
            (
                "[::1]:50/a--b/c".to_owned(),
                "[::1]:50/a--b/c:latest".to_owned(),
            ),
        ] {
            assert_eq!(Reference::parse(&short).unwrap().to_string(), full);
        }
        for bad in [
            "",
            "Db",
            "db:",
            "a/../b",
            "u:p@host/db",
            "db@sha256:1",
            "a b",
            "h:x/db",
        ] {
            assert!(Reference::parse(bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_full_name_reads_back_and_is_a_safe_path(text in "[aab1./:_?-]{1,9}") {
            if let Ok(reference) = Reference::parse(&text) {
                let full = reference.to_string();
                prop_assert_eq!(Reference::parse(&full).unwrap(), reference);
                let mut parts = Path::new(&full).components();
                prop_assert!(parts.all(|it| matches!(it, Component::Normal(_))));
            }
        }
    }
}
