//! Hashes of contents, remembered between runs.

use std::fmt;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};

/// The cache is a sparse table with one place for each file, so that it is never read whole and
/// never grows. A slot is a hash, and a check that ties it to its file and finds a torn write.
const SLOTS: u64 = 1 << 16;
const SLOT_SIZE: u64 = 64;

/// A smaller file is hashed faster than it is looked up.
const LEAST_REMEMBERED: u64 = 16 << 10;

/// A file that is younger may change again without its times showing it.
const SETTLED: Duration = Duration::from_secs(2);

/// Without it, every run hashes afresh.
static CACHE: LazyLock<Option<File>> = LazyLock::new(|| {
    let path = cache_path()?;
    fs::create_dir_all(path.parent()?).ok()?;
    let mut options = File::options();
    options.read(true).write(true).create(true);
    options.open(path).ok()
});

pub(crate) fn cache_path() -> Option<PathBuf> {
    path::absolute(netlapse_cache::folder()?.join("hashes")).ok()
}

/// BLAKE3.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hash([u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }
}

impl From<blake3::Hash> for Hash {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&blake3::Hash::from(self.0).to_hex())
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for Hash {
    type Error = blake3::HexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        blake3::Hash::from_hex(text).map(Into::into)
    }
}

/// What changes whenever a file's contents do. Times are nanoseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
    pub inode: u64,
}

impl Stamp {
    pub fn of(facts: &Metadata) -> Self {
        let nanos = |whole: i64, part| whole.wrapping_mul(1_000_000_000).wrapping_add(part);
        Self {
            size: facts.len(),
            modified: nanos(facts.mtime(), facts.mtime_nsec()),
            changed: nanos(facts.ctime(), facts.ctime_nsec()),
            inode: facts.ino(),
        }
    }

    fn is_settled(self) -> bool {
        let changed = UNIX_EPOCH + Duration::from_nanos(self.changed.try_into().unwrap_or(0));
        changed.elapsed().is_ok_and(|age| age > SETTLED)
    }
}

/// Opens a regular file, and does not wait on anything else that has taken its place.
pub(crate) fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    match file.metadata()? {
        facts if facts.is_file() => Ok((file, facts)),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

pub fn hash_file(path: &Path) -> io::Result<Hash> {
    Ok(hash_and_stamp(path, &|| false)?.0)
}

/// Fails with [`ErrorKind::Interrupted`] once it `gives_up`.
pub(crate) fn hash_and_stamp(
    path: &Path,
    gives_up: &dyn Fn() -> bool,
) -> io::Result<(Hash, Stamp)> {
    let (file, facts) = open_regular(path)?;
    let stamp = Stamp::of(&facts);
    let key = format!("{} {stamp:?}", facts.dev());
    let check = |hash: &[u8]| Hash::of(&[key.as_bytes(), hash].concat()).0;
    let slot = u64::from_le_bytes(check(&[]).as_chunks().0[0]) % SLOTS * SLOT_SIZE;
    let cache = (stamp.size >= LEAST_REMEMBERED).then(|| CACHE.as_ref());
    let (cache, mut known) = (cache.flatten(), [[0; 32]; 2]);
    if cache.is_some_and(|it| it.read_exact_at(known.as_flattened_mut(), slot).is_ok())
        && known[1] == check(&known[0])
    {
        return Ok((Hash(known[0]), stamp));
    }

    const STEP: u64 = 64 << 20;
    let (mut hasher, is_settled) = (blake3::Hasher::new(), stamp.is_settled());
    for _ in 0..=stamp.size / STEP {
        if hasher.count() > 0 && gives_up() {
            return Err(ErrorKind::Interrupted.into());
        }
        hasher.update_reader((&file).take(STEP))?;
    }
    if Stamp::of(&file.metadata()?) != stamp {
        return Err(io::Error::other("it is being written to"));
    }
    let hash = Hash::from(hasher.finalize());
    if let Some(cache) = cache.filter(|_| is_settled) {
        // A cache that cannot be written only costs time.
        let _ = cache.write_all_at([hash.0, check(&hash.0)].as_flattened(), slot);
    }
    Ok((hash, stamp))
}
