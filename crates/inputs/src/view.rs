//! Where guests see this machine's folders. No path that they are given tells where those lie.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// The scenario's folder. Each folder above it shows the real one that is as far up.
pub(crate) const HOME: &str = "/_scenario/_7/_6/_5/_4/_3/_2/_1/_0";

/// The folders that lead to the scenario's real path, for guests that do not have those.
pub(crate) const WAY: &str = "/.netlapse-way";

/// Where guests have file systems of their own.
pub(crate) const COVERED: [&str; 6] = ["/dev", "/dev/shm", "/proc", "/run", "/sys", "/tmp"];

const SOURCES: &str = "/.netlapse-source";
const IMAGES: &str = "/.netlapse-image";

/// All paths are the machine's: absolute, and without links.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub folder: PathBuf,
    /// The folders that hold what hosts copy.
    pub sources: Vec<PathBuf>,
    /// The roots of hosts, and then the folders that they mount.
    pub images: Vec<PathBuf>,
}

impl View {
    /// A folder that is also a mount point of the guests can only be shown where it is.
    pub(crate) fn is_moved(&self) -> bool {
        !is_mount(&self.folder) && !self.folder.starts_with("/out")
    }

    /// How guests are to name a path that the scenario has made absolute.
    pub fn shown(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.folder) {
            Ok(rest) if self.is_moved() => below(Path::new(HOME), rest),
            _ => path.to_owned(),
        }
    }

    /// How they reach a file or folder to copy.
    pub fn source(&self, path: &Path) -> PathBuf {
        let known = self
            .sources
            .iter()
            .position(|it| Some(&**it) == path.parent());
        match known.zip(path.file_name()) {
            Some((index, name)) => numbered(SOURCES, index).join(name),
            None => path.to_owned(),
        }
    }

    /// How they reach one of the `images`.
    pub fn image(&self, root: &Path) -> PathBuf {
        let known = self.images.iter().position(|it| it == root);
        known.map_or(root.to_owned(), |index| numbered(IMAGES, index))
    }

    pub(crate) fn shown_sources(&self) -> impl Iterator<Item = PathBuf> {
        (0..self.sources.len()).map(|index| numbered(SOURCES, index))
    }

    /// The scenario's folder and each above it, as guests see them and as they are.
    pub(crate) fn levels(&self) -> impl Iterator<Item = (&Path, &Path)> {
        let shown = Path::new(HOME).ancestors();
        let shown = shown.filter(|it| it.parent().is_some() && self.is_moved());
        let top = std::iter::repeat(Path::new("/"));
        shown.zip(self.folder.ancestors().chain(top))
    }

    /// Each folder of the guests that shows another of the machine's, or nothing. Inner ones lead.
    pub(crate) fn roots(&self) -> Vec<(PathBuf, Option<&Path>)> {
        let mut roots = vec![(WAY.into(), None)];
        for (shown, real) in self.levels() {
            roots.push((shown.to_owned(), (!is_mount(real)).then_some(real)));
        }
        for (top, folders) in [(SOURCES, &self.sources), (IMAGES, &self.images)] {
            let folders = folders.iter().enumerate();
            roots.extend(folders.map(|(index, real)| (numbered(top, index), Some(&**real))));
        }
        roots
    }

    /// Where a guest's path is on the machine, if anywhere.
    pub fn real(&self, path: &Path) -> Option<PathBuf> {
        for (top, folders) in [(SOURCES, &self.sources), (IMAGES, &self.images)] {
            if path.starts_with(top) {
                return split(top, folders, path).map(|(real, rest)| below(real, rest));
            }
        }
        let inside = |(shown, real): (&Path, &Path)| {
            let rest = path.strip_prefix(shown).ok()?;
            Some((!is_mount(real)).then(|| below(real, rest)))
        };
        let level = self.levels().find_map(inside);
        level.unwrap_or_else(|| (!path.starts_with(WAY)).then(|| path.to_owned()))
    }

    /// What a path of `other`, which has the same folder, is in this view. It gains any source or
    /// image that it lacks.
    pub(crate) fn adopt(&mut self, other: &Self, path: &Path) -> PathBuf {
        let own = [(SOURCES, &mut self.sources), (IMAGES, &mut self.images)];
        for ((top, own), theirs) in own.into_iter().zip([&other.sources, &other.images]) {
            if let Some((real, rest)) = split(top, theirs, path) {
                let index = own.iter().position(|it| it == real).unwrap_or(own.len());
                own.extend((index == own.len()).then(|| real.to_owned()));
                return below(&numbered(top, index), rest);
            }
        }
        path.to_owned()
    }

    /// A guest's path as a user knows it: from the scenario's folder, if the guest went from there.
    pub fn relative(&self, path: &Path) -> PathBuf {
        let mut levels = self.levels().enumerate();
        let inside = levels.find_map(|(up, (shown, _))| Some((up, path.strip_prefix(shown).ok()?)));
        match inside {
            Some((0, rest)) if rest.as_os_str().is_empty() => ".".into(),
            Some((up, rest)) => below(&PathBuf::from_iter(vec![".."; up]), rest),
            None => self.real(path).unwrap_or_else(|| path.to_owned()),
        }
    }
}

fn is_mount(folder: &Path) -> bool {
    folder.parent().is_none() || COVERED.iter().any(|it| folder == Path::new(it))
}

fn numbered(top: &str, index: usize) -> PathBuf {
    Path::new(top).join(index.to_string())
}

/// The one of the `folders` that a path under `top` leads into, and the rest of the path.
fn split<'a>(top: &str, folders: &'a [PathBuf], path: &'a Path) -> Option<(&'a Path, &'a Path)> {
    let mut rest = path.strip_prefix(top).ok()?.iter();
    let index: usize = rest.next()?.to_str()?.parse().ok()?;
    Some((folders.get(index)?, rest.as_path()))
}

/// Like `join`, but with no slash at the end if `rest` is empty.
pub(crate) fn below(folder: &Path, rest: &Path) -> PathBuf {
    folder.iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guests_path_leads_back_to_the_machines() {
        let view = View {
            folder: "/tmp/project/lab".into(),
            sources: vec!["/srv".into()],
            images: Vec::new(),
        };
        let real = |path: &Path| view.real(path).map(|it| it.display().to_string());
        let shown = view.shown("/tmp/project/lab/a".as_ref());
        assert_eq!(real(&shown).unwrap(), "/tmp/project/lab/a");
        let up = |count| shown.ancestors().nth(count).unwrap().join("b");
        assert_eq!(real(&up(2)).unwrap(), "/tmp/project/b");
        assert_eq!(view.relative(&up(2)), Path::new("../b"));
        assert_eq!(real(&up(3)), None);
        assert_eq!(real(&view.source("/srv/www".as_ref())).unwrap(), "/srv/www");
        assert_eq!(real("/usr/bin".as_ref()).unwrap(), "/usr/bin");
    }
}
