//! An image's entry in the cache, which appears whole or not at all.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use rustix::fs::{FlockOperation, flock, syncfs};
use rustix::io::Errno;

use crate::budget::Budget;
use crate::layer::Unpacker;
use crate::manifest::Manifest;
use crate::{Error, Origin, Result, Source, index, pull, refused, tree};

const INDEX: &str = "index";
const FILES: &str = "files";
const POLL: Duration = Duration::from_millis(20);

/// The same for every form and copy of an image.
pub fn key(manifest: &Manifest) -> String {
    format!("{}-{}", manifest.id.hex(), index::VERSION)
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::Machine(format!("cannot write {}: {error}", path.display()))
}

/// Returns the entry's index.
pub fn obtain(source: &Source, entry: &Path, interrupted: &dyn Fn() -> bool) -> Result<Vec<u8>> {
    let budget = Budget::new(source.limit, interrupted);
    // The limit holds whether or not an earlier run has unpacked the image.
    let cached = || {
        let index = fs::read(entry.join(INDEX)).ok()?;
        let bytes = index::unpacked_bytes(&index)?;
        let allowed = || budget.allow(bytes).map(|()| index);
        entry.join(FILES).is_dir().then(allowed)
    };
    if let Some(outcome) = cached() {
        return outcome;
    }
    let _lock = Lock::take(entry.with_extension("lock"), interrupted)?;
    // Whoever held the lock may have unpacked it.
    if let Some(outcome) = cached() {
        return outcome;
    }
    let draft = entry.with_extension("partial");
    let publish = || {
        syncfs(File::open(&draft)?)?;
        remove(entry)?;
        fs::rename(&draft, entry)
    };
    let outcome = unpack(source, entry, &draft, &budget, interrupted).and_then(|index| {
        publish().map_err(|error| cannot_write(entry, &error))?;
        Ok(index)
    });
    // If this fails, the next attempt clears it.
    let _ = remove(&draft);
    outcome
}

/// The cache folder that an entry lies in.
pub fn folder_of(entry: &Path) -> &Path {
    entry.ancestors().nth(2).unwrap_or(entry)
}

fn unpack(
    source: &Source,
    entry: &Path,
    draft: &Path,
    budget: &Budget<'_>,
    interrupted: &dyn Fn() -> bool,
) -> Result<Vec<u8>> {
    let cache = folder_of(entry);
    let same = source.read(Some(cache))?;
    let same = same.filter(|(_, it)| entry.ends_with(key(it)));
    let (origin, manifest) = same.ok_or_else(|| refused("it has changed since the run began"))?;
    let downloads = match &origin {
        Origin::Store(_) => Vec::new(),
        Origin::Registry(image) => {
            budget
                .allow((manifest.layers.iter()).fold(0, |sum, it| it.size.saturating_add(sum)))?;
            pull::layers(image, &manifest.layers, cache, interrupted)?
        }
    };
    let (files, failed) = (draft.join(FILES), |error| cannot_write(draft, &error));
    let cleared = remove(draft).and_then(|()| fs::create_dir_all(&files));
    cleared.map_err(failed)?;

    let mut unpacker = Unpacker::new(budget, &files);
    for (index, layer) in manifest.layers.iter().enumerate() {
        let applied = match &origin {
            Origin::Store(store) => {
                (store.read(&layer.file)).and_then(|it| unpacker.apply(it, layer))
            }
            Origin::Registry(_) => unpacker.apply(&downloads[index], layer),
        };
        applied.map_err(|error| error.within(layer.title(index)))?;
    }
    let mut tree = unpacker.tree;
    // Docker makes it too. One that cannot be made fails only the processes that start there.
    let _ = tree.make_folder(manifest.config.working_dir.as_bytes());

    let links = index::count_links(&tree);
    for (id, node) in tree.nodes.iter().enumerate() {
        if links[id] == 0 && node.kind() == tree::FILE {
            fs::remove_file(files.join(id.to_string())).map_err(failed)?;
        }
    }
    let index = index::encode(&tree, &links, budget.spent());
    fs::write(draft.join(INDEX), &index).map_err(failed)?;
    Ok(index)
}

fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Its file goes with it, so that a failure leaves nothing behind.
struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    fn take(path: PathBuf, interrupted: &dyn Fn() -> bool) -> Result<Self> {
        let failed = |error| cannot_write(&path, &error);
        let made = path.parent().map_or(Ok(()), fs::create_dir_all);
        made.map_err(failed)?;
        while !interrupted() {
            let file = File::create(&path).map_err(failed)?;
            match flock(&file, FlockOperation::NonBlockingLockExclusive) {
                // The last holder may have removed it since we opened it.
                Ok(()) if file.metadata().map_err(failed)?.nlink() == 0 => {}
                Ok(()) => return Ok(Self { path, _file: file }),
                Err(Errno::WOULDBLOCK) => sleep(POLL),
                Err(errno) => return Err(failed(errno.into())),
            }
        }
        Err(Error::Interrupted)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Where an entry keeps each file that only its owner may read, with its path in the image.
pub fn private_files(entry: &Path) -> Option<Vec<(PathBuf, PathBuf)>> {
    let index = fs::read(entry.join(INDEX)).ok()?;
    index::unpacked_bytes(&index)?;
    let place = |(id, path): (usize, _)| (entry.join(FILES).join(id.to_string()), path);
    Some(
        index::private_files(&index)?
            .into_iter()
            .map(place)
            .collect(),
    )
}
