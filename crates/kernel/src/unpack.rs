//! Makes a private kernel tree from a tarball or a folder, less what the build never reads.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::symlink;
use std::path::{Component, Path};
use std::process::{Command, Stdio};

use crate::error::{Doing, Error, Result};
use crate::workshop::Workshop;
use crate::{PREFERRED_RELEASE, SERIES};

/// With other architectures, these hold most of the source, and a guest has no use for them.
const UNUSED: [&str; 16] = [
    "Documentation",
    "drivers/accel",
    "drivers/gpu",
    "drivers/iio",
    "drivers/infiniband",
    "drivers/media",
    "drivers/net/ethernet",
    "drivers/net/wireless",
    "drivers/pinctrl",
    "drivers/scsi",
    "drivers/staging",
    "drivers/usb",
    "samples",
    "sound",
    "tools/perf",
    "tools/testing",
];

/// Patches to the network stack often change these as well.
const KEPT: [&str; 3] = [
    "Documentation/netlink",
    "Documentation/networking",
    "tools/testing/selftests/net",
];

/// Unpacks `source` as the new folder `tree`, which appears whole or not at all.
pub(crate) fn unpack(shop: &mut Workshop, source: &Path, tree: &Path) -> Result<()> {
    shop.observer.step("unpacking the kernel source");
    let bad = |why: String| Error::BadSource {
        path: source.to_owned(),
        why,
    };
    let landing = shop.scratch.join("unpacked");
    fs::create_dir(&landing).doing("create", &landing)?;
    if source.is_dir() {
        if source.join(".config").exists() {
            return Err(bad(
                "it has been built in; clean it with `make ARCH=um mrproper`".into(),
            ));
        }
        // Checked before as well as after, so that a wrong folder is not copied first.
        release_of(source).map_err(bad)?;
        copy_folder(shop, source, &landing.join("linux"))?;
    } else {
        extract(shop, source, &landing)?;
    }

    let entries = landing.read_dir().doing("read", &landing)?;
    let [top] = &entries.flatten().map(|e| e.path()).collect::<Vec<_>>()[..] else {
        return Err(bad("it does not hold exactly one folder".into()));
    };
    let release = release_of(top).map_err(bad)?;
    if release != PREFERRED_RELEASE {
        shop.observer.notice(&format!(
            "building Linux {release}; netlapse is tested with {PREFERRED_RELEASE}"
        ));
    }
    fs::rename(top, tree).doing("create", tree)
}

/// Whether the build may read the file at this path in the tree.
pub(crate) fn is_needed(path: &Path) -> bool {
    // Kconfig and Kbuild visit every folder, whatever is switched on.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if ["Kconfig", "Makefile", "Kbuild"]
        .iter()
        .any(|kind| name.contains(kind))
    {
        return true;
    }
    let foreign =
        path.starts_with("arch") && !path.starts_with("arch/um") && !path.starts_with("arch/x86");
    let is_in = |folders: &[&str]| folders.iter().any(|it| path.starts_with(it));
    !foreign && (!is_in(&UNUSED) || is_in(&KEPT))
}

pub(crate) fn release_of(tree: &Path) -> Result<String, String> {
    let makefile = fs::read_to_string(tree.join("Makefile")).unwrap_or_default();
    let field = |name: &str| {
        let value = makefile
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim_start().strip_prefix('='));
        value.map(str::trim).ok_or("it is not a Linux source tree")
    };
    let series = format!("{}.{}", field("VERSION")?, field("PATCHLEVEL")?);
    if series != SERIES {
        return Err(format!("it is Linux {series}, and netlapse needs {SERIES}"));
    }
    Ok(format!("{series}.{}", field("SUBLEVEL")?))
}

fn copy_folder(shop: &mut Workshop, from: &Path, to: &Path) -> Result<()> {
    let mut folders = vec![Path::new("").to_owned()];
    let mut files = 0;
    while let Some(folder) = folders.pop() {
        let (here, there) = (from.join(&folder), to.join(&folder));
        fs::create_dir_all(&there).doing("create", &there)?;
        for entry in here.read_dir().doing("read", &here)? {
            let entry = entry.doing("read", &here)?;
            let (path, name) = (entry.path(), folder.join(entry.file_name()));
            let kind = entry.file_type().doing("read", &path)?;
            // The cache may lie inside the source.
            if name == Path::new(".git") || path == shop.scratch {
                continue;
            } else if kind.is_dir() {
                folders.push(name);
            } else if kind.is_symlink() {
                let link = fs::read_link(&path).and_then(|target| symlink(target, to.join(name)));
                link.doing("copy", &path)?;
            } else if is_needed(&name) {
                fs::copy(&path, to.join(name)).doing("copy", &path)?;
                files += 1;
            }
        }
        shop.check_in(files)?;
    }
    Ok(())
}

fn extract(shop: &mut Workshop, tarball: &Path, to: &Path) -> Result<()> {
    let mut magic = [0; 2];
    let open = || File::open(tarball).doing("read", tarball);
    open()?.read_exact(&mut magic).doing("read", tarball)?;
    let (program, arguments): (_, &[_]) = match magic {
        [0xfd, b'7'] => ("xz", &["--decompress", "--threads=0"]),
        [0x1f, 0x8b] => ("gzip", &["--decompress"]),
        _ => ("cat", &[]),
    };
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(open()?)
        .stdout(Stdio::piped());
    let mut child = shop.spawn(&mut command)?;
    let stream = child.stdout.take().expect("the output is piped");
    let extracted = extract_stream(shop, BufReader::with_capacity(1 << 16, stream), to);
    let status = child.wait().doing("wait for", program)?;

    let why = match extracted {
        Ok(true) if status.success() => return Ok(()),
        Ok(true) => format!("it is damaged ({program}: {status})"),
        Ok(false) => return Err(Error::Interrupted),
        // The tar crate keeps the cause, such as a full disk, behind its own message.
        Err(error) => match std::error::Error::source(&error) {
            Some(cause) => format!("{error}: {cause}"),
            None => format!("it is no tarball, or a damaged one ({})", error.kind()),
        },
    };
    Err(Error::BadSource {
        path: tarball.to_owned(),
        why,
    })
}

/// Returns false if the observer stopped it.
fn extract_stream(shop: &mut Workshop, stream: impl Read, to: &Path) -> io::Result<bool> {
    let mut archive = tar::Archive::new(stream);
    let mut files = 0;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let mut inside = path.components();
        inside.find(|part| matches!(part, Component::Normal(_)));
        if is_needed(inside.as_path()) {
            entry.unpack_in(to)?;
            files += 1;
        }
        if !shop.observer.keep_going(files) {
            return Ok(false);
        }
    }
    // The decompressor checks its sums only at the very end.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unused_folders_keep_only_their_build_files() {
        for needed in [
            "arch/Kconfig",
            "arch/arm/crypto/Kconfig",
            "arch/um/kernel/time.c",
            "arch/x86/tools/relocs.c",
            "drivers/gpu/drm/Makefile",
            "drivers/net/veth.c",
            "include/sound/core.h",
            "tools/include/tools/be_byteshift.h",
        ] {
            assert!(is_needed(Path::new(needed)), "{needed}");
        }
        for unused in ["arch/arm/mm/init.c", "drivers/gpu/drm/drm_drv.c"] {
            assert!(!is_needed(Path::new(unused)), "{unused}");
        }
    }
}
