//! Reads container images, and unpacks them for guests without root.
//!
//! `store` finds the files of a layout or an archive, `pull` fetches those of a registry, and
//! `manifest` picks one image among them.
//! `layer` applies each layer to a `tree` in memory, and writes only contents to disk, under
//! numbers. So no name or link in an image ever reaches this machine's file system. The tree then
//! becomes the `index` that the guest kernel mounts, in an entry of the `cache`.

mod budget;
mod cache;
mod index;
mod layer;
mod manifest;
mod pax;
mod pull;
mod reference;
mod store;
mod stream;
mod tree;

use std::path::{self, Path, PathBuf};
use std::sync::OnceLock;

use netlapse_units::Size;

use manifest::Manifest;
pub use manifest::{Config, Healthcheck};
pub use reference::{Reference, SCHEME};
use store::Store;
pub use store::is_bare_root;

static LISTENER: OnceLock<fn(&str)> = OnceLock::new();

/// Names who hears how a pull is getting on, and other things that a user should know.
pub fn report_to(listener: fn(&str)) {
    LISTENER.get_or_init(|| listener);
}

fn report(line: &str) {
    LISTENER.get().inspect(|listener| listener(line));
}

/// How large an image's layers may be once decompressed, unless the scenario says otherwise.
pub const DEFAULT_LIMIT: Size = Size::from_bytes(16 << 30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The image is at fault.
    #[error("{0}")]
    Refused(String),
    /// This machine is, as when the cache's disk is full.
    #[error("{0}")]
    Machine(String),
    #[error("interrupted")]
    Interrupted,
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn within(self, context: impl std::fmt::Display) -> Self {
        match self {
            Self::Refused(why) => Self::Refused(format!("{context}: {why}")),
            Self::Machine(why) => Self::Machine(format!("{context}: {why}")),
            Self::Interrupted => self,
        }
    }
}

fn refused(why: impl ToString) -> Error {
    Error::Refused(why.to_string())
}

/// What a scenario asks for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    /// Absolute, without symbolic links. Or [`SCHEME`] and the name of a registry's image, which
    /// in an [`Image`] is written in full and has its digest.
    pub path: PathBuf,
    /// Picks one of several images.
    pub name: Option<String>,
    pub limit: Size,
}

/// A root for hosts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    pub source: Source,
    /// Where it is unpacked, or is to be. A plain folder is used as it is.
    pub unpacked: Option<PathBuf>,
}

enum Origin {
    Store(Store),
    /// With its digest.
    Registry(Reference),
}

impl Source {
    /// Reads and checks all but the layers. It writes nothing.
    pub fn open(mut self, cache: Option<&Path>) -> Result<(Image, Config)> {
        let Some((origin, manifest)) = self.read(cache).map_err(|it| self.blame(it))? else {
            let (source, unpacked) = (self, None);
            return Ok((Image { source, unpacked }, Config::default()));
        };
        if let Origin::Registry(pinned) = origin {
            self.path = format!("{SCHEME}{pinned}").into();
        }
        let cache = cache.and_then(|cache| path::absolute(cache).ok());
        let none = "there is no cache folder to unpack images in: set NETLAPSE_CACHE";
        let cache = cache.ok_or_else(|| Error::Machine(none.to_owned()))?;
        let unpacked = Some(cache.join("images").join(cache::key(&manifest)));
        let source = self;
        Ok((Image { source, unpacked }, manifest.config))
    }

    /// `None` unless the image is a registry's.
    fn reference(&self) -> Option<Result<Reference>> {
        let name = self.path.to_str()?.strip_prefix(SCHEME)?;
        Some(Reference::parse(name))
    }

    /// `None` for a plain folder.
    fn read(&self, cache: Option<&Path>) -> Result<Option<(Origin, Manifest)>> {
        if let Some(reference) = self.reference() {
            if self.name.is_some() {
                return Err(refused(
                    "it is one image of a registry, so it has no `name`",
                ));
            }
            let (pinned, manifest) = pull::resolve(&reference?, cache)?;
            return Ok(Some((Origin::Registry(pinned), manifest)));
        }
        match (Store::open(&self.path, self.limit)?, self.name.as_deref()) {
            (Some(store), name) => {
                let manifest = Manifest::find(&store, name)?;
                Ok(Some((Origin::Store(store), manifest)))
            }
            (None, None) => Ok(None),
            (None, Some(_)) => Err(refused("it is a plain folder, so it has no `name`")),
        }
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("image {}", self.path.display()))
    }
}

impl Image {
    /// Where each file that only its owner may read is unpacked, with its path in the image.
    pub fn private_files(&self) -> Vec<(PathBuf, PathBuf)> {
        let entry = self.unpacked.as_deref();
        entry.and_then(cache::private_files).unwrap_or_default()
    }

    /// The folder that guests mount.
    pub fn root(&self) -> &Path {
        self.unpacked.as_ref().unwrap_or(&self.source.path)
    }

    /// For a registry's image, its full name with its digest.
    pub fn pulled_name(&self) -> Option<String> {
        Some(self.source.reference()?.ok()?.to_string())
    }

    /// Unpacks the image unless the cache has it. `interrupted` is asked many times a second.
    pub fn unpack(&self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        let done = match &self.unpacked {
            Some(entry) => self.obtain(entry, interrupted),
            None if self.source.path.is_dir() => Ok(()),
            None => Err(refused("the folder is gone")),
        };
        done.map_err(|error| self.source.blame(error))
    }

    fn obtain(&self, entry: &Path, interrupted: &dyn Fn() -> bool) -> Result<()> {
        let index = cache::obtain(&self.source, entry, interrupted)?;
        if index::has_filled_folder(&index, "out") {
            report(&format!(
                "note: the host's output folder, /out, covers the files that image {} has there",
                self.source.path.display()
            ));
        }
        let reference = self.source.reference().transpose()?;
        reference.map_or(Ok(()), |it| pull::remember(&it, cache::folder_of(entry)))
    }
}
