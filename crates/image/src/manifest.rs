//! From the documents of a layout or an archive to one image's settings and layers.

use std::collections::BTreeMap;

use netlapse_units::Span;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use crate::reference::Reference;
use crate::store::{DOCKER_MANIFEST, OCI_INDEX, Store};
use crate::stream::Digest;
use crate::{Result, refused};

const BLOBS: &str = "blobs/sha256/";
const NAME_KEYS: [&str; 2] = [
    "io.containerd.image.name",
    "org.opencontainers.image.ref.name",
];
/// Marks a signature or an attestation, which is about an image and is none itself.
const SUBJECT_KEY: &str = "io.containerd.manifest.subject";
const MOST_NESTING: usize = 8;

/// How an image wants its programs run. What it leaves open is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Config {
    #[serde(deserialize_with = "or_default")]
    pub entrypoint: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub cmd: Vec<String>,
    /// Each is `NAME=value`.
    #[serde(deserialize_with = "or_default")]
    pub env: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    pub working_dir: String,
    #[serde(deserialize_with = "or_default")]
    pub user: String,
    /// A name, with or without `SIG`, or a number.
    #[serde(deserialize_with = "or_default")]
    pub stop_signal: String,
    #[serde(deserialize_with = "or_default")]
    pub healthcheck: Healthcheck,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Healthcheck {
    /// `CMD` and a program's words, `CMD-SHELL` and a script, or `NONE`.
    #[serde(deserialize_with = "or_default")]
    pub test: Vec<String>,
    /// These are nanoseconds, and zero if they are not set.
    pub interval: u64,
    pub timeout: u64,
    pub start_period: u64,
    pub start_interval: u64,
}

impl Healthcheck {
    /// `None` if it is turned off, or is none that Docker would take.
    pub fn command(&self) -> Option<Vec<String>> {
        match self.test.split_first().filter(|it| !it.1.is_empty())? {
            (kind, words) if kind == "CMD" => Some(words.to_vec()),
            (kind, words) if kind == "CMD-SHELL" => {
                Some([&["/bin/sh".into(), "-c".into()], words].concat())
            }
            _ => None,
        }
    }

    /// The pause before each try until one passes, if the check names any.
    pub fn every(&self) -> Option<Span> {
        match (self.start_period, self.start_interval, self.interval) {
            (0, _, 0) => None,
            (0, _, nanos) | (_, nanos @ 1.., _) => Some(Span::from_nanos(nanos)),
            _ => Some(Span::from_secs(5)),
        }
    }

    pub fn time_limit(&self) -> Span {
        match self.timeout {
            0 => Span::from_secs(30),
            nanos => Span::from_nanos(nanos),
        }
    }
}

pub struct Manifest {
    /// The digest of the configuration, which holds those of the layers.
    pub id: Digest,
    pub config: Config,
    /// The lowest first.
    pub layers: Vec<Layer>,
}

#[derive(Clone)]
pub struct Layer {
    pub file: String,
    /// The digest of the decompressed tar stream.
    pub diff_id: Digest,
    /// As stored; zero if the manifest does not say.
    pub size: u64,
}

/// An image in `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: String,
    #[serde(default, deserialize_with = "or_default")]
    repo_tags: Vec<String>,
    #[serde(deserialize_with = "or_default")]
    layers: Vec<String>,
}

/// An OCI index or manifest.
#[derive(Deserialize)]
struct Listing {
    #[serde(default, deserialize_with = "or_default")]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default, deserialize_with = "or_default")]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    #[serde(default)]
    size: u64,
    platform: Option<Platform>,
    #[serde(default, deserialize_with = "or_default")]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Platform {
    os: Option<String>,
    architecture: Option<String>,
    variant: Option<String>,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    #[serde(default, deserialize_with = "or_default")]
    config: Config,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct RootFs {
    #[serde(default, deserialize_with = "or_default")]
    diff_ids: Vec<String>,
}

/// Go writes `null` for an empty list.
fn or_default<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// Where an image's documents come from. Those that are named after a digest are checked here.
pub trait Documents {
    /// An index or a manifest.
    fn listing(&self, file: &str) -> Result<Vec<u8>>;

    fn configuration(&self, file: &str) -> Result<Vec<u8>>;
}

impl Documents for Store {
    fn listing(&self, file: &str) -> Result<Vec<u8>> {
        self.document(file)
    }

    fn configuration(&self, file: &str) -> Result<Vec<u8>> {
        self.document(file)
    }
}

impl Manifest {
    pub fn find(store: &Store, name: Option<&str>) -> Result<Self> {
        let saved = || {
            let (all, _): (Vec<Saved>, _) = document(DOCKER_MANIFEST, |it| store.listing(it))?;
            let saved = choose(all, name, |it| it.repo_tags.clone())?;
            let layers = saved.layers.into_iter().map(|file| (file, 0));
            Self::new(store, &saved.config, layers.collect())?.with_layers_in(store)
        };
        let indexed = || Self::below(store, OCI_INDEX, name)?.with_layers_in(store);
        match (store.has(DOCKER_MANIFEST), store.has(OCI_INDEX)) {
            // The first lists only the platform of the machine that saved it, and fewer names.
            (true, true) => saved().or_else(|first| indexed().map_err(|_| first)),
            (true, false) => saved(),
            (false, true) => indexed(),
            (false, false) => Err(refused(
                "it has no manifest.json or index.json, so it is neither from `docker save` nor \
                 an OCI layout; unpack an archive of plain files, and name the folder",
            )),
        }
    }

    /// The image that an index or a manifest leads to.
    pub fn below(from: &impl Documents, top: &str, mut name: Option<&str>) -> Result<Self> {
        let mut file = top.to_owned();
        for _ in 0..MOST_NESTING {
            let (mut listing, _): (Listing, _) = document(&file, |it| from.listing(it))?;
            if let Some(config) = listing.config {
                let layers = listing.layers.iter().map(|it| Ok((it.file()?, it.size)));
                return Self::new(from, &config.file()?, layers.collect::<Result<_>>()?);
            }
            (listing.manifests).retain(|it| !it.annotations.contains_key(SUBJECT_KEY));
            let is_ours = |it: &Descriptor| it.platform.as_ref().is_none_or(Platform::is_ours);
            let (mut ours, others): (Vec<_>, Vec<_>) =
                listing.manifests.into_iter().partition(is_ours);
            if ours.is_empty() && !others.is_empty() {
                let platforms = others.iter().flat_map(|it| &it.platform);
                return Err(foreign(&Vec::from_iter(platforms.map(Platform::name))));
            }
            // The lowest variant runs on every CPU.
            ours.sort_by_key(|it| it.platform.as_ref().and_then(|it| it.variant.clone()));
            // Below the top, and without a name, what is left are tags or variants of one image.
            let is_one = |it: &Descriptor| it.digest == ours[0].digest;
            if name.is_none() && (file != OCI_INDEX || ours.iter().all(is_one)) {
                ours.truncate(1);
            }
            file = choose(ours, name.take(), Descriptor::names)?.file()?;
        }
        Err(refused("its indexes are nested too deeply"))
    }

    fn new(from: &impl Documents, file: &str, layers: Vec<(String, u64)>) -> Result<Self> {
        let (configuration, id): (Configuration, _) = document(file, |it| from.configuration(it))?;
        let (platform, diff_ids) = (configuration.platform, configuration.rootfs.diff_ids);
        if !platform.is_ours() {
            return Err(foreign(&[platform.name()]));
        }
        if diff_ids.len() != layers.len() {
            let (digests, layers) = (diff_ids.len(), layers.len());
            let why = format_args!("{file} has {digests} digests for {layers} layers");
            return Err(refused(why));
        }
        let layer = |((file, size), diff_id): (_, &String)| {
            let diff_id = Digest::parse(diff_id)?;
            Ok(Layer {
                file,
                diff_id,
                size,
            })
        };
        let layers = layers.into_iter().zip(&diff_ids).map(layer);
        Ok(Self {
            id,
            config: configuration.config,
            layers: layers.collect::<Result<_>>()?,
        })
    }

    fn with_layers_in(self, store: &Store) -> Result<Self> {
        match self.layers.iter().find(|it| !store.has(&it.file)) {
            Some(Layer { file, .. }) => Err(refused(format_args!("the layer {file:?} is missing"))),
            None => Ok(self),
        }
    }
}

fn choose<T>(all: Vec<T>, name: Option<&str>, names: impl Fn(&T) -> Vec<String>) -> Result<T> {
    let known = Vec::from_iter(all.iter().flat_map(&names));
    let why = match (name, all.len()) {
        (_, 0) => return Err(refused("it holds no image")),
        (Some(name), _) => format!("it holds no image named {name:?}"),
        (None, count) => format!("it holds {count} images, so `image` needs a `name`"),
    };
    let only = (all.len() == 1).then_some(0);
    let fit = |it: &T| match name {
        Some(name) => names(it).iter().filter_map(|it| distance(it, name)).min(),
        None => only,
    };
    let fitting = all.into_iter().filter_map(|it| Some((fit(&it)?, it)));
    let found = fitting.min_by_key(|it| it.0).map(|it| it.1);
    found.ok_or_else(|| refused(format_args!("{why}; the names are {known:?}")))
}

/// Zero for two forms of one name, and one if `wanted` leaves out the start of `full`.
fn distance(full: &str, wanted: &str) -> Option<u8> {
    let parsed = |name| Reference::parse(name).ok();
    if full == wanted || parsed(full).is_some_and(|it| Some(it) == parsed(wanted)) {
        return Some(0);
    }
    let forms = [Some(full), full.strip_suffix(":latest")];
    let mut rests = forms.into_iter().filter_map(|it| it?.strip_suffix(wanted));
    rests
        .any(|it| it.is_empty() || it.ends_with('/'))
        .then_some(1)
}

fn foreign(platforms: &[String]) -> crate::Error {
    let platforms = platforms.join(", ");
    refused(format_args!(
        "it is for {platforms}, and guests are linux/amd64"
    ))
}

/// Parses a file, and checks its digest if it is named after one.
fn document<T: DeserializeOwned>(
    file: &str,
    obtain: impl FnOnce(&str) -> Result<Vec<u8>>,
) -> Result<(T, Digest)> {
    let read = || {
        let bytes = obtain(file)?;
        let digest = Digest::of(&bytes);
        let stem = file.trim_start_matches("sha256:").trim_end_matches(".json");
        if let Some(named) = blob_digest(file).or_else(|| Digest::from_hex(stem)) {
            named.check(&digest)?;
        }
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        Ok((serde_json::from_str(&text).map_err(refused)?, digest))
    };
    read().map_err(|error: crate::Error| error.within(file.escape_debug()))
}

pub fn blob_digest(file: &str) -> Option<Digest> {
    Digest::from_hex(file.strip_prefix(BLOBS)?)
}

pub fn blob_file(digest: &Digest) -> String {
    format!("{BLOBS}{}", digest.hex())
}

impl Layer {
    /// For messages.
    pub fn title(&self, index: usize) -> String {
        format!("layer {} ({})", index + 1, self.file.escape_debug())
    }
}

impl Descriptor {
    fn file(&self) -> Result<String> {
        Ok(blob_file(&Digest::parse(&self.digest)?))
    }

    fn names(&self) -> Vec<String> {
        let names = NAME_KEYS
            .iter()
            .filter_map(|key| self.annotations.get(*key));
        names.cloned().collect()
    }
}

impl Platform {
    fn name(&self) -> String {
        let os = self.os.as_deref().filter(|it| !it.is_empty());
        let architecture = self.architecture.as_deref().filter(|it| !it.is_empty());
        let (os, architecture) = (os.unwrap_or("linux"), architecture.unwrap_or("amd64"));
        format!("{os}/{architecture}").escape_debug().to_string()
    }

    fn is_ours(&self) -> bool {
        self.name() == "linux/amd64"
    }
}
