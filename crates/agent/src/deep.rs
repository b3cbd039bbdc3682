//! Paths of any length. A guest can nest folders under `/out` far past what one system call takes.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// Leaves room within `PATH_MAX` for two more names.
const LONGEST: usize = 3_500;

/// A short path, which holds while this value lives.
#[derive(Debug)]
pub struct Near {
    path: PathBuf,
    _folder: Option<File>,
}

impl Deref for Near {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// Opens as many of the folders on the way to `path` as it takes.
pub fn reach(path: &Path) -> io::Result<Near> {
    let (mut near, mut folder) = (PathBuf::new(), None);
    for name in path.components() {
        if near.as_os_str().len() > LONGEST {
            let opened = File::open(&near)?;
            near = format!("/proc/self/fd/{}", opened.as_raw_fd()).into();
            folder = Some(opened);
        }
        near.push(name);
    }
    Ok(Near {
        path: near,
        _folder: folder,
    })
}

pub fn open(path: &Path) -> io::Result<File> {
    File::open(&*reach(path)?)
}
