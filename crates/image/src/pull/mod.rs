//! Images of registries, by the OCI distribution specification.
//!
//! `oci-client` would bring an asynchronous runtime into every command, and does not resume a
//! download. So `http` is a thin layer over `ureq`, and `registry` speaks the two calls we need.
//!
//! Reading a scenario fetches only an image's documents, and holds them in memory. The layers come
//! when it is unpacked, into files without names. Only then is its name recorded in the cache, so a
//! pull that fails leaves nothing there.

mod auth;
mod http;
mod registry;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::cache::cannot_write;
use crate::manifest::{Documents, Layer, Manifest, blob_digest, blob_file};
use crate::reference::Reference;
use crate::stream::Digest;
use crate::{Error, Result, refused, report};
use registry::Registry;

/// As many as Docker's.
const DOWNLOADS: usize = 3;
const POLL: Duration = Duration::from_millis(50);
const REPORT_INTERVAL: Duration = Duration::from_secs(3);

/// What this process has fetched and not yet recorded, with the names that it asked for. A tag
/// thus means one image for as long as a command runs.
static FETCHED: Mutex<Vec<(Reference, Record)>> = Mutex::new(Vec::new());

/// What a name stood for when it was pulled.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Record {
    /// Of the index or manifest that the name leads to.
    digest: String,
    /// From that one to the configuration, by their names in a layout.
    documents: BTreeMap<String, String>,
}

/// Asks a registry, and keeps its answers.
struct Asking {
    registry: Registry,
    record: RefCell<Record>,
}

/// The name with its digest, and the image. The registry is asked only if the cache does not know.
pub fn resolve(name: &Reference, cache: Option<&Path>) -> Result<(Reference, Manifest)> {
    let held = fetched()
        .iter()
        .find(|it| it.1.answers(&it.0, name))
        .cloned();
    let stored = || serde_json::from_slice(&fs::read(record_path(name, cache?)).ok()?).ok();
    let known: Option<Record> = held.map(|it| it.1).or_else(stored);
    // A damaged record is as good as none.
    if let Some(Ok(found)) = known.map(|record| record.read(name)) {
        return Ok(found);
    }
    let record = Asking::about(name)?;
    let found = record.read(name)?;
    fetched().push((name.clone(), record));
    Ok(found)
}

/// Records the names by which this process came to an image that is now unpacked.
pub fn remember(pinned: &Reference, cache: &Path) -> Result<()> {
    for (asked, record) in fetched().iter().filter(|it| it.1.answers(&it.0, pinned)) {
        for path in [asked, pinned].map(|name| record_path(name, cache)) {
            let write = || -> io::Result<()> {
                let folder = path.parent().unwrap_or(cache);
                fs::create_dir_all(folder)?;
                let mut draft = tempfile::NamedTempFile::new_in(folder)?;
                draft.write_all(&serde_json::to_vec(record)?)?;
                // Whoever may read the cache may use the record.
                let mode = std::os::unix::fs::PermissionsExt::from_mode(0o644);
                draft.as_file().set_permissions(mode)?;
                draft.persist(&path)?;
                Ok(())
            };
            write().map_err(|error| cannot_write(&path, &error))?;
        }
    }
    Ok(())
}

fn fetched() -> MutexGuard<'static, Vec<(Reference, Record)>> {
    FETCHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Beside a digest, a tag means nothing.
fn record_path(name: &Reference, cache: &Path) -> PathBuf {
    let mut name = name.clone();
    name.tag.take_if(|_| name.digest.is_some());
    cache.join("pulled").join(name.to_string())
}

impl Record {
    /// Whether this, which was fetched for `asked`, is what `name` means.
    fn answers(&self, asked: &Reference, name: &Reference) -> bool {
        let is_beside = (&asked.registry, &asked.repository) == (&name.registry, &name.repository);
        match &name.digest {
            Some(digest) => is_beside && digest.to_string() == self.digest,
            None => asked == name,
        }
    }

    fn read(&self, name: &Reference) -> Result<(Reference, Manifest)> {
        let mut pinned = name.clone();
        let digest = pinned.digest.get_or_insert(Digest::parse(&self.digest)?);
        let manifest = Manifest::below(self, &blob_file(digest), None)?;
        Ok((pinned, manifest))
    }
}

impl Documents for Record {
    fn listing(&self, file: &str) -> Result<Vec<u8>> {
        let text = self.documents.get(file).cloned();
        Ok(text.ok_or_else(|| refused("it is missing"))?.into_bytes())
    }

    fn configuration(&self, file: &str) -> Result<Vec<u8>> {
        self.listing(file)
    }
}

impl Asking {
    fn about(name: &Reference) -> Result<Record> {
        let (registry, record) = (Registry::of(name)?, RefCell::default());
        let this = Self { registry, record };
        let wanted = name.digest.as_ref().map(Digest::to_string);
        let top = this
            .registry
            .manifest(&wanted.or(name.tag.clone()).unwrap_or_default())?;
        let digest = Digest::of(&top);
        name.digest.iter().try_for_each(|it| it.check(&digest))?;
        let version = serde_json::from_slice::<serde_json::Value>(&top)
            .map(|it| it["schemaVersion"].as_u64());
        if version.is_ok_and(|it| it == Some(1)) {
            return Err(refused(
                "its manifest is of schema 1, which Docker has retired too",
            ));
        }
        let file = blob_file(&digest);
        this.keep(&file, top)?;
        this.record.borrow_mut().digest = digest.to_string();
        Manifest::below(&this, &file, None)?;
        Ok(this.record.into_inner())
    }

    fn keep(&self, file: &str, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let text = String::from_utf8(bytes.clone()).map_err(|_| refused("it is not JSON"))?;
        (self.record.borrow_mut().documents).insert(file.to_owned(), text);
        Ok(bytes)
    }
}

impl Documents for Asking {
    fn listing(&self, file: &str) -> Result<Vec<u8>> {
        let kept = self.record.borrow().listing(file);
        kept.or_else(|_| self.keep(file, self.registry.manifest(&digest_of(file)?.to_string())?))
    }

    fn configuration(&self, file: &str) -> Result<Vec<u8>> {
        self.keep(file, self.registry.document(&digest_of(file)?)?)
    }
}

fn digest_of(file: &str) -> Result<Digest> {
    blob_digest(file).ok_or_else(|| refused("it has no digest"))
}

/// What the threads that download share.
struct Work {
    registry: Registry,
    layers: Vec<Layer>,
    folder: PathBuf,
    next: AtomicUsize,
    /// For each layer, the bytes that have come.
    arrived: Vec<AtomicU64>,
    abandoned: AtomicBool,
}

/// Downloads and checks each layer, into a file that is gone once it is closed.
pub fn layers(
    image: &Reference,
    layers: &[Layer],
    folder: &Path,
    interrupted: &dyn Fn() -> bool,
) -> Result<Vec<File>> {
    let work = Arc::new(Work {
        registry: Registry::of(image)?,
        layers: layers.to_vec(),
        folder: folder.to_owned(),
        next: AtomicUsize::new(0),
        arrived: layers.iter().map(|_| AtomicU64::new(0)).collect(),
        abandoned: AtomicBool::new(false),
    });
    let (sender, receiver) = mpsc::channel();
    // They are not joined, so that an interruption need not wait for a silent server.
    for _ in 0..DOWNLOADS {
        let (work, sender) = (work.clone(), sender.clone());
        let started = thread::Builder::new().spawn(move || {
            let mut indices = std::iter::repeat_with(|| work.next.fetch_add(1, Relaxed));
            while let Some(index) = indices.next().filter(|it| *it < work.layers.len())
                && sender.send((index, work.download(index))).is_ok()
            {}
        });
        started.map_err(|error| Error::Machine(format!("cannot start a thread: {error}")))?;
    }
    let files = work.gather(image, &receiver, interrupted);
    work.abandoned.store(true, Relaxed);
    files
}

impl Work {
    fn download(&self, index: usize) -> Result<File> {
        let layer = &self.layers[index];
        let file = tempfile::tempfile_in(&self.folder);
        let mut file = file.map_err(|error| cannot_write(&self.folder, &error))?;
        let progress = |bytes| {
            self.arrived[index].store(bytes, Relaxed);
            !self.abandoned.load(Relaxed)
        };
        let digest = digest_of(&layer.file)?;
        let done = self
            .registry
            .blob(&digest, layer.size, &mut file, &progress);
        done.map(|()| file)
            .map_err(|error| error.within(layer.title(index)))
    }

    fn gather(
        &self,
        image: &Reference,
        receiver: &mpsc::Receiver<(usize, Result<File>)>,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<Vec<File>> {
        let megabytes = |bytes: u64| format!("{:.1} MB", bytes as f64 / 1e6);
        let total = megabytes(self.layers.iter().map(|it| it.size).sum());
        report(&format!("pulling {image}: {total}"));
        let (mut files, mut reported) = (BTreeMap::new(), Instant::now());
        while files.len() < self.layers.len() {
            if let Ok((index, file)) = receiver.recv_timeout(POLL) {
                files.insert(index, file?);
            }
            if interrupted() {
                return Err(Error::Interrupted);
            }
            if reported.elapsed() >= REPORT_INTERVAL {
                reported = Instant::now();
                let arrived = megabytes(self.arrived.iter().map(|it| it.load(Relaxed)).sum());
                report(&format!("  {arrived} of {total}"));
            }
        }
        Ok(files.into_values().collect())
    }
}
