//! Checks a pack, and unpacks it into the cache.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use netlapse_units::Size;

use super::format::{
    Error, HEADER_SIZE, Header, INDEX_LIMIT, LIMIT, LIMIT_VARIABLE, MOST_MEMBERS, Member,
    RECIPE_MEMBER, contents_path, copy,
};
use crate::hashes::{hash_file, open_regular};
use crate::machine::MARKER;
use crate::manifest::{FILE, Manifest};
use crate::name::Name;

/// No member's name is longer.
const LONGEST_NAME: usize = 255;

/// A pack, unpacked.
#[derive(Debug)]
pub struct Pack {
    /// It has a file for each member.
    pub folder: PathBuf,
    pub manifest: Manifest,
}

impl Pack {
    /// Writes nothing unless the whole pack is sound, and `vet` takes its recipe.
    pub fn open(path: &Path, vet: &dyn Fn(&[u8]) -> Result<(), String>) -> Result<Self, Error> {
        let refused = |why| Error::Refused(format!("cannot use {}: {why}", path.display()));
        let mut archive = Archive::open(path).map_err(|it| refused(it.to_string()))?;
        let packs = netlapse_cache::folder().and_then(|it| path::absolute(it.join("packs")).ok());
        let none = "there is no cache folder to unpack in: set NETLAPSE_CACHE";
        let packs = packs.ok_or_else(|| Error::Machine(none.to_owned()))?;
        let folder = packs.join(archive.header.checksum.to_string());
        if !archive.is_in(&folder) {
            let recipe = archive.check().map_err(|it| refused(it.to_string()))?;
            vet(&recipe).map_err(refused)?;
            archive.unpack(&packs, &folder).map_err(|why| {
                Error::Machine(format!("cannot unpack into {}: {why}", packs.display()))
            })?;
        }
        Self::unpacked(&folder).map_err(|it| refused(it.to_string()))
    }

    /// One that has been opened before.
    pub fn unpacked(folder: &Path) -> io::Result<Self> {
        let gone = format!(
            "its pack is no longer in {}; run that again",
            folder.display()
        );
        let mut manifest = Manifest::read(folder)?.ok_or(io::Error::other(gone))?;
        let folder = folder.canonicalize()?;
        manifest.origin.pack = Some(Name::new(&folder));
        Ok(Self { folder, manifest })
    }
}

/// A pack whose checksums and index are sound.
pub(super) struct Archive {
    file: File,
    header: Header,
    members: Vec<Member>,
}

fn refuse<T>(why: impl Into<String>) -> io::Result<T> {
    Err(io::Error::other(why.into()))
}

impl Archive {
    pub fn open(path: &Path) -> io::Result<Self> {
        let ((mut file, facts), mut header) = (open_regular(path)?, [0; HEADER_SIZE]);
        if file.read_exact(&mut header).is_err() {
            return refuse("it is cut short");
        }
        let header = Header::decode(&header).map_err(io::Error::other)?;
        let index_size = u64::from(header.index_size);
        let size = header
            .body_size
            .saturating_add(HEADER_SIZE as u64 + index_size);
        if facts.len() != size {
            let how = if facts.len() < size {
                "cut short"
            } else {
                "too long"
            };
            return refuse(format!(
                "it is {how}: it has {} bytes, not {size}",
                facts.len()
            ));
        }
        let mut index = Vec::new();
        let stored = zstd::Decoder::new((&file).take(index_size))?;
        let read = stored.take(INDEX_LIMIT.bytes() + 1).read_to_end(&mut index);
        if index.len() as u64 > INDEX_LIMIT.bytes() {
            return refuse(format!(
                "its index is larger than the limit of {INDEX_LIMIT}"
            ));
        }
        let members = read.and_then(|_| Ok(serde_json::from_slice(&index)?));
        let members: Vec<_> =
            members.or_else(|why| refuse(format!("its index is damaged: {why}")))?;
        check_index(&members)?;
        file.seek(SeekFrom::Start(HEADER_SIZE as u64))?;
        if blake3::Hasher::new().update_reader(&file)?.finalize() != header.checksum {
            return refuse("it is damaged: its checksum does not match");
        }
        Ok(Self {
            file,
            header,
            members,
        })
    }

    fn is_in(&self, folder: &Path) -> bool {
        let is_there = |it: &Member| hash_file(&folder.join(it.name.path())).ok() == Some(it.hash);
        folder.is_dir() && self.members.iter().all(is_there)
    }

    fn body(&mut self) -> io::Result<impl Read + use<>> {
        let start = HEADER_SIZE as u64 + u64::from(self.header.index_size);
        self.file.seek(SeekFrom::Start(start))?;
        zstd::Decoder::new(self.file.try_clone()?)
    }

    /// A dry run, as checksums do not show that the body is what the index says. Gives the recipe.
    pub fn check(&mut self) -> io::Result<Vec<u8>> {
        let (mut body, mut manifest, mut recipe) = (self.body()?, Vec::new(), Vec::new());
        for member in &self.members {
            let fits = match member.name.path().to_str() {
                Some(FILE) => copy(&mut body, &mut manifest, member),
                Some(RECIPE_MEMBER) => copy(&mut body, &mut recipe, member),
                _ => copy(&mut body, &mut io::sink(), member),
            };
            if !matches!(fits, Ok(true)) {
                return refuse(format!("its {:?} is damaged", member.name.path()));
            }
        }
        if !matches!(body.read(&mut [0]), Ok(0)) {
            return refuse("it holds more than its index says");
        }
        let manifest =
            Manifest::decode(&manifest).or_else(|why| refuse(format!("{FILE}: {why}")))?;
        let held: BTreeSet<_> = self
            .members
            .iter()
            .map(|it| (it.name.path(), it.hash))
            .collect();
        match manifest
            .read_files()
            .find(|it| !held.contains(&(&contents_path(it.1), it.1)))
        {
            Some((path, _)) => refuse(format!("it lacks the contents of {:?}", path.path())),
            None => Ok(recipe),
        }
    }

    /// The folder appears whole or not at all.
    fn unpack(&mut self, packs: &Path, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(packs)?;
        File::create(packs.join(MARKER))?;
        // Only its owner may enter it, as a pack can hold secrets.
        let (draft, mut body) = (tempfile::tempdir_in(packs)?, self.body()?);
        fs::set_permissions(&draft, Permissions::from_mode(0o700))?;
        for member in &self.members {
            let path = draft.path().join(member.name.path());
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut options = File::options();
            let mut file = options
                .write(true)
                .create_new(true)
                .mode(0o755)
                .open(path)?;
            if !copy(&mut body, &mut file, member)? {
                return refuse("the pack has changed meanwhile");
            }
        }
        // Another run may have been quicker, and be using its copy.
        if folder.exists() && !self.is_in(folder) {
            fs::remove_dir_all(folder)?;
        }
        fs::rename(&draft, folder).or_else(|error| folder.exists().then_some(()).ok_or(error))
    }
}

fn check_index(members: &[Member]) -> io::Result<()> {
    if members.len() > MOST_MEMBERS {
        return refuse(format!(
            "it has more than the limit of {MOST_MEMBERS} files"
        ));
    }
    let mut names = BTreeSet::new();
    for Member { name, size, .. } in members {
        if [FILE, RECIPE_MEMBER].map(Name::new).contains(name) && *size > 4 * INDEX_LIMIT.bytes() {
            return refuse(format!("its {:?} is past the limit of 256MiB", name.path()));
        } else if !name.leads_down() {
            return refuse(format!("the name {:?} leads out of it", name.path()));
        } else if name.bytes().len() > LONGEST_NAME || !names.insert(name.path()) {
            return refuse(format!(
                "the name {:?} is too long, or not unique",
                name.path()
            ));
        }
    }
    if let Some(name) = names
        .iter()
        .find(|it| it.ancestors().skip(1).any(|up| names.contains(up)))
    {
        return refuse(format!("{name:?} lies inside a file"));
    }
    let limit: Size = match std::env::var(LIMIT_VARIABLE) {
        Ok(text) => text
            .parse()
            .or_else(|why| refuse(format!("{LIMIT_VARIABLE}: {why}")))?,
        Err(_) => LIMIT,
    };
    let size = members
        .iter()
        .fold(0, |sum, it| it.size.saturating_add(sum));
    if size > limit.bytes() {
        return refuse(format!(
            "it unpacks to {size} bytes, more than the limit of {limit}; {LIMIT_VARIABLE} raises that"
        ));
    }
    Ok(())
}
