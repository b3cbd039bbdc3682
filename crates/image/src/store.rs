//! The files of a layout, whether it is a folder or a tar archive.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use netlapse_units::Size;

use crate::budget::{Budget, unreadable};
use crate::stream::{BUFFER, Compression};
use crate::{Result, refused};

pub const DOCKER_MANIFEST: &str = "manifest.json";
pub const OCI_INDEX: &str = "index.json";

pub const DOCUMENT_BYTES: u64 = 16 << 20;
const MOST_MEMBERS: usize = 100_000;
const MOST_LINKS: usize = 8;

pub struct Store {
    path: PathBuf,
    /// `None` for a folder.
    archive: Option<Archive>,
}

struct Archive {
    compression: Compression,
    members: BTreeMap<PathBuf, Member>,
}

enum Member {
    At {
        offset: u64,
        size: u64,
    },
    /// A document of a compressed archive, kept to save a pass over all of it.
    Held(Vec<u8>),
    /// `docker save` stores a repeated layer so.
    Link(PathBuf),
}

/// Whether a path is a folder of plain files, which has no settings.
pub fn is_bare_root(path: &Path) -> bool {
    let has = |name| path.join(name).exists();
    let is_layout = has("oci-layout") || (has(OCI_INDEX) && has("blobs"));
    path.is_dir() && !is_layout && !has(DOCKER_MANIFEST)
}

impl Store {
    /// `None` for a plain folder.
    pub fn open(path: &Path, limit: Size) -> Result<Option<Self>> {
        if is_bare_root(path) {
            return Ok(None);
        }
        let archive = (!path.is_dir()).then(|| Archive::scan(path, limit));
        let archive = archive.transpose()?;
        let path = path.to_owned();
        Ok(Some(Self { path, archive }))
    }

    pub fn has(&self, name: &str) -> bool {
        match (inside(Path::new(name)), &self.archive) {
            (Err(_), _) => false,
            (Ok(name), Some(archive)) => archive.members.contains_key(&name),
            (Ok(name), None) => self.path.join(name).exists(),
        }
    }

    pub fn read(&self, name: &str) -> Result<Box<dyn Read + '_>> {
        let mut name = inside(Path::new(name))?;
        let Some(archive) = &self.archive else {
            return Ok(Box::new(open_file(&self.path.join(name))?));
        };
        for _ in 0..MOST_LINKS {
            match archive.members.get(&name) {
                None => break,
                Some(Member::Link(target)) => name = inside(target)?,
                Some(Member::Held(bytes)) => return Ok(Box::new(&bytes[..])),
                Some(&Member::At { offset, size }) => {
                    let rest = archive.skip_to(open_file(&self.path)?, offset);
                    return Ok(Box::new(rest.map_err(unreadable)?.take(size)));
                }
            }
        }
        Err(refused("it is missing from the archive"))
    }

    pub fn document(&self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut input = self.read(name)?.take(DOCUMENT_BYTES + 1);
        input.read_to_end(&mut bytes).map_err(refused)?;
        if bytes.len() as u64 > DOCUMENT_BYTES {
            return Err(refused("it is larger than 16MiB"));
        }
        Ok(bytes)
    }
}

impl Archive {
    fn scan(path: &Path, limit: Size) -> Result<Self> {
        let mut input = BufReader::new(open_file(path)?);
        let compression = Compression::of(&mut input).map_err(refused)?;
        let members = BTreeMap::new();
        let mut this = Self {
            compression,
            members,
        };
        if compression == Compression::None {
            let mut archive = tar::Archive::new(input);
            for entry in archive.entries_with_seek().map_err(unreadable)? {
                this.note(&mut entry.map_err(unreadable)?, &mut 0)?;
            }
        } else {
            let budget = Budget::new(limit, &|| false);
            let input = budget.meter(compression.undo(input).map_err(refused)?);
            let mut room = 4 * DOCUMENT_BYTES;
            budget.walk(input, |entry, _| this.note(entry, &mut room))?;
        }
        Ok(this)
    }

    /// Holds a small member in memory while there is `room`.
    fn note(&mut self, entry: &mut tar::Entry<'_, impl Read>, room: &mut u64) -> Result<()> {
        let name = inside(&entry.path().map_err(unreadable)?)?;
        let (kind, size) = (entry.header().entry_type(), entry.size());
        let member = match entry.link_name().map_err(unreadable)? {
            Some(target) if kind.is_symlink() => Member::Link(name.with_file_name(&*target)),
            Some(target) if kind.is_hard_link() => Member::Link(target.into_owned()),
            _ if !kind.is_file() => return Ok(()),
            _ if size < (*room).min(1 << 20) => {
                *room -= size;
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes).map_err(unreadable)?;
                Member::Held(bytes)
            }
            _ => {
                let offset = entry.raw_file_position();
                Member::At { offset, size }
            }
        };
        self.members.insert(name, member);
        if self.members.len() > MOST_MEMBERS {
            let why = format_args!("the archive has more than {MOST_MEMBERS} members");
            return Err(refused(why));
        }
        Ok(())
    }

    fn skip_to(&self, mut file: File, offset: u64) -> io::Result<Box<dyn Read>> {
        if self.compression == Compression::None {
            file.seek(SeekFrom::Start(offset))?;
            return Ok(Box::new(file));
        }
        let file = BufReader::with_capacity(BUFFER, file);
        let mut input = self.compression.undo(file)?;
        io::copy(&mut (&mut input).take(offset), &mut io::sink())?;
        Ok(input)
    }
}

/// Opening a pipe would hang.
fn open_file(path: &Path) -> Result<File> {
    if !path.metadata().map_err(refused)?.is_file() {
        return Err(refused("it is not a regular file"));
    }
    File::open(path).map_err(refused)
}

/// The name without `.`, `..` or a leading slash.
fn inside(name: &Path) -> Result<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in name.components() {
        match part {
            Component::Normal(part) => tidy.push(part),
            Component::ParentDir if !tidy.pop() => {
                return Err(refused(format_args!("{name:?} climbs out of the image")));
            }
            _ => {}
        }
    }
    Ok(tidy)
}
