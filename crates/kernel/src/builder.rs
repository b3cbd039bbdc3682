//! Decides where the kernel comes from, and shares builds through the cache.

use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};
use std::{env, fs};

use netlapse_cache::path_from;

use crate::compile::compile;
use crate::download::{Wanted, download};
use crate::error::{Doing, Error, Result};
use crate::last_tree::LastTree;
use crate::signature::Site;
use crate::unpack::{release_of, unpack};
use crate::workshop::{LOCK, Workshop};
use crate::{Kernel, Named, Observer, PREFERRED_RELEASE, Recipe, SERIES, missing_tools};

/// The user's choices.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// A ready-built kernel to use instead of the cache's.
    pub ready: Option<PathBuf>,
    /// A source tarball or folder to use instead of a download.
    pub source: Option<PathBuf>,
    /// A mirror of kernel.org's folder of tarballs.
    pub mirror: Option<String>,
    pub cache: Option<PathBuf>,
}

impl Settings {
    /// Reads the `NETLAPSE_*` variables. An empty one counts as unset.
    pub fn from_env() -> Self {
        let source = path_from("NETLAPSE_KERNEL_SOURCE");
        Self {
            ready: path_from("NETLAPSE_KERNEL").or_else(|| shipped().filter(|_| source.is_none())),
            source,
            mirror: path_from("NETLAPSE_KERNEL_MIRROR").map(|url| url.display().to_string()),
            cache: netlapse_cache::folder(),
        }
    }
}

/// The kernel that lies beside this program, as in a wheel.
fn shipped() -> Option<PathBuf> {
    let kernel = env::current_exe().ok()?.with_file_name("vmlinux");
    kernel.is_file().then_some(kernel)
}

/// Makes the kernel of one recipe.
#[derive(Debug, Clone)]
pub struct Builder {
    pub settings: Settings,
    pub recipe: Recipe,
}

impl Builder {
    /// The builder of netlapse's own kernel, set up by the environment.
    pub fn from_env() -> Self {
        Self {
            settings: Settings::from_env(),
            recipe: Recipe::embedded(),
        }
    }

    /// The builder of this kernel with a user's options and patches.
    #[must_use]
    pub fn changed(mut self, options: Named, patches: impl IntoIterator<Item = Named>) -> Self {
        self.settings.ready = None;
        self.recipe = self.recipe.changed(options, patches);
        self
    }

    /// The kernel, if it needs no build.
    pub fn find(&self) -> Result<Option<Kernel>> {
        match &self.settings.ready {
            Some(path) => Kernel::inspect(path).map(Some),
            None => Ok(Kernel::from_entry(&self.entry(&self.source_name()?)?)),
        }
    }

    /// The kernel, built first if need be.
    pub fn obtain(&self, observer: &mut dyn Observer) -> Result<Kernel> {
        if let Some(kernel) = self.find()? {
            return Ok(kernel);
        }
        require_tools()?;
        let mut shop = Workshop::open(&self.cache()?, observer)?;
        // Whoever held the lock may have built it.
        if let Some(kernel) = self.find()? {
            return Ok(kernel);
        }
        shop.clear_log()?;
        let source = match &self.settings.source {
            Some(source) => source.clone(),
            None => self.stock_source(&mut shop)?,
        };
        let origin = fingerprint(&source).doing("read the kernel source", &source)?;
        let tree = LastTree::new(&self.cache()?, origin);
        tree.begin(|path| self.unpack(&mut shop, &source, path))?;
        self.note_release(&tree.path())?;
        let built = compile(&mut shop, &self.recipe, &tree.path());
        if let Ok(_) | Err(Error::Step { .. } | Error::Config(..)) = built {
            tree.end()?;
        }
        let kernel = built.map_err(|error| match error {
            Error::Step { .. } | Error::Config(..) if self.recipe.options.is_some() => {
                Error::Changes(Box::new(error))
            }
            error => error,
        })?;
        kernel.into_entry(&shop.scratch, &self.entry(&self.source_name()?)?)
    }

    /// Builds in `folder/linux`, which is kept, so that the next build redoes only what changed.
    pub fn build_in_tree(&self, folder: &Path, observer: &mut dyn Observer) -> Result<Kernel> {
        require_tools()?;
        let folder = path::absolute(folder).doing("find", folder)?;
        let occupied = folder.read_dir().is_ok_and(|mut all| all.next().is_some());
        if occupied && !folder.join(LOCK).exists() {
            return Err(Error::ForeignTree(folder));
        }
        let mut shop = Workshop::open(&folder, observer)?;
        shop.clear_log()?;
        let tree = folder.join("linux");
        if !tree.exists() {
            let source = match &self.settings.source {
                Some(source) => source.clone(),
                None if same_file(&self.cache()?, &folder) => self.stock_source(&mut shop)?,
                // The download belongs to the cache, under the cache's lock.
                None => self.stock_source(&mut Workshop::open(&self.cache()?, shop.observer)?)?,
            };
            self.unpack(&mut shop, &source, &tree)?;
            self.note_release(&tree)?;
        }
        compile(&mut shop, &self.recipe, &tree)
    }

    /// The cache folder, which may not exist yet.
    pub fn cache(&self) -> Result<PathBuf> {
        let cache = self.settings.cache.as_ref().ok_or(Error::NoCache)?;
        path::absolute(cache).doing("find", cache)
    }

    fn entry(&self, source: &str) -> Result<PathBuf> {
        let key = self.recipe.cache_key(source);
        Ok(self.cache()?.join(format!("kernel-{key}")))
    }

    /// Tells apart the sources that a build may use.
    fn source_name(&self) -> Result<String> {
        match &self.settings.source {
            Some(source) => fingerprint(source).doing("read the kernel source", source),
            None => Ok(self.kept_release()?.unwrap_or(PREFERRED_RELEASE.to_owned())),
        }
    }

    /// The file that names the release in the downloaded tarball.
    fn release_file(&self) -> Result<PathBuf> {
        Ok(self.cache()?.join(format!("linux-{SERIES}.release")))
    }

    fn kept_release(&self) -> Result<Option<String>> {
        Ok(fs::read_to_string(self.release_file()?).ok())
    }

    /// The downloaded tarball. It stays in the cache, until the preferred release can replace it.
    fn stock_source(&self, shop: &mut Workshop) -> Result<PathBuf> {
        let kept = self.cache()?.join(format!("linux-{SERIES}.tar.xz"));
        let is_other = self
            .kept_release()?
            .is_some_and(|it| it != PREFERRED_RELEASE);
        // A user's changes go on the release that the stock kernel has.
        if kept.exists() && !(is_other && self.recipe.options.is_none()) {
            return Ok(kept);
        }
        let site = Site::kernel_org(self.settings.mirror.as_deref());
        let tarball = match download(shop, &site, Wanted::Preferred) {
            Err(Error::NoSource(_)) if kept.exists() => return Ok(kept),
            Err(Error::NoSource(_)) => download(shop, &site, Wanted::Newest)?,
            other => other?,
        };
        let _ = fs::remove_file(self.release_file()?);
        fs::rename(tarball, &kept).doing("create", &kept)?;
        Ok(kept)
    }

    fn unpack(&self, shop: &mut Workshop, source: &Path, tree: &Path) -> Result<()> {
        let result = unpack(shop, source, tree);
        // A damaged download must not fail every later build too.
        if let (None, Err(Error::BadSource { .. })) = (&self.settings.source, &result) {
            let _ = fs::remove_file(source);
        }
        result
    }

    /// For a tree that is from the source as it is now.
    fn note_release(&self, tree: &Path) -> Result<()> {
        let (None, Ok(release)) = (&self.settings.source, release_of(tree)) else {
            return Ok(());
        };
        let file = self.release_file()?;
        fs::write(&file, release).doing("write", &file)
    }
}

fn require_tools() -> Result<()> {
    match missing_tools() {
        missing if missing.is_empty() => Ok(()),
        missing => Err(Error::MissingTools(missing)),
    }
}

fn same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// Tells one source from another without reading it: a tarball by its size and time, a folder by
/// those of its top Makefile, which holds the version.
fn fingerprint(source: &Path) -> std::io::Result<String> {
    let source = source.canonicalize()?;
    let stamp = source
        .join("Makefile")
        .metadata()
        .or_else(|_| source.metadata())?;
    let (size, seconds, nanoseconds) = (stamp.len(), stamp.mtime(), stamp.mtime_nsec());
    Ok(format!("{source:?} {size} {seconds}.{nanoseconds}"))
}
