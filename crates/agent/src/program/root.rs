//! The guest's mounts: the machine's files or an image's under a private layer, and the usual
//! kernel ones.

use std::ffi::{CStr, CString};
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use netlapse_agent::Root;
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, mount_move, unmount};

use crate::failure::{Context, Failure, Result};
use crate::files::create_afresh;
use crate::{OWN_PATH, each, rsh};

/// Holds a device node for each output stream in use.
pub const OUTPUT_DEVICES: &str = "/dev/output";

pub const OUT: &str = "/out";

/// The folders that lead to the scenario's real path, and nothing else. They cannot be listed.
const WAY: &str = "/.netlapse-way";
/// Where programs keep BPF objects.
const PINNED: &str = "/sys/fs/bpf";

/// Where the guest's root does not show what the machine has.
const COVERED: [&str; 3] = ["/tmp", "/run", "/dev"];

/// Type, place and options. Files in memory cannot be evicted, so a size limit turns a runaway
/// writer into "No space left" rather than a kernel with nothing left to kill.
const MOUNTS: [(&str, &str, &CStr); 8] = [
    ("proc", "/proc", c""),
    ("sysfs", "/sys", c""),
    ("cgroup2", "/sys/fs/cgroup", c""),
    ("devpts", "/dev/pts", c"gid=5,mode=620,ptmxmode=666"),
    ("mqueue", "/dev/mqueue", c""),
    ("tmpfs", "/dev/shm", c"mode=1777,size=75%"),
    ("tmpfs", "/tmp", c"mode=1777,size=75%"),
    ("tmpfs", "/run", c"mode=755,size=75%"),
];

/// What an image need not have, with its mode. An image keeps its own `/tmp` and `/run`, as under
/// Docker: servers count on the folders that were made for them there.
const BASICS: [(&str, u32); 4] = [
    ("/etc", 0o755),
    ("/run", 0o755),
    ("/tmp", 0o1777),
    ("/usr/bin", 0o755),
];

const LINKS: [(&str, &str); 6] = [
    // So that `modprobe` succeeds for what is built in.
    ("/run/modprobe.d/built-in.conf", "/proc/builtin_modules"),
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    (rsh::CLIENT_PATH, OWN_PATH),
];

static IS_IMAGE: AtomicBool = AtomicBool::new(false);

pub fn is_image() -> bool {
    IS_IMAGE.load(Ordering::Relaxed)
}

/// Replaces the read-only root that the kernel gave us.
pub fn build(root: &Root) -> Result<()> {
    switch_root(root).or_broken("make the root writable")?;
    IS_IMAGE.store(*root != Root::Machine, Ordering::Relaxed);
    let basics: &[_] = if is_image() { &BASICS } else { &[] };
    for &(folder, mode) in basics.iter().filter(|it| !Path::new(it.0).is_dir()) {
        fs::create_dir_all(folder)
            .and_then(|()| set_mode(folder, mode))
            .or_refused(format_args!("create {folder} in the image"))?;
    }
    for (kind, place, options) in MOUNTS {
        if basics.iter().any(|basic| basic.0 == place) {
            continue;
        }
        fs::create_dir_all(place)
            .and_then(|()| Ok(mount(kind, place, kind, MountFlags::empty(), options)?))
            .or_broken(format_args!("mount {kind} on {place}"))?;
    }
    if is_image() {
        // By this, systemd and many scripts tell that they run in a container.
        create_afresh(Path::new("/.dockerenv")).or_broken("create /.dockerenv")?;
    }
    // A kernel without BPF has no such folder.
    if Path::new(PINNED).is_dir() {
        mount("bpf", PINNED, "bpf", MountFlags::empty(), c"mode=700").or_broken("mount bpf")?;
    }
    fs::create_dir_all("/run/modprobe.d").or_broken("create /run/modprobe.d")?;
    let each = is_image().then_some((each::PATH, OWN_PATH));
    for (link, target) in LINKS.into_iter().chain(each) {
        let _ = fs::remove_file(link);
        symlink(target, link).or_broken(format_args!("create {link}"))?;
    }
    for (folder, mode) in [(OUT, 0o755), (OUTPUT_DEVICES, 0o755), ("/run/lock", 0o1777)] {
        fs::create_dir_all(folder)
            .and_then(|()| set_mode(folder, mode))
            .or_broken(format_args!("create {folder}"))?;
    }
    Ok(())
}

fn switch_root(from: &Root) -> io::Result<()> {
    // The stage goes away with the old root.
    let stage = Stage::on("/run")?;
    let root = stage.make("root")?;
    match from {
        Root::Machine => stage.overlay(Path::new("/"), None, &root)?,
        Root::Folder(folder) => stage.image("hostroot", folder, &root)?,
        Root::Unpacked(folder) => stage.image("hostimage", folder, &root)?,
    }
    mount_move("/dev", root.join("dev"))?;
    std::env::set_current_dir(root)?;
    rustix::process::pivot_root(".", ".")?;
    unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

/// Each host has its own folder behind `/out`, so this waits until after cloning.
pub fn mount_out(limit: u64) -> Result<()> {
    let options = CString::new(format!("limit={limit}")).expect("a number holds no NUL");
    mount("hostout", OUT, "hostout", MountFlags::empty(), &*options).or_broken("mount /out")
}

/// Makes the scenario's folder visible, to every user, at the path that the engine has for it.
pub fn show_folder(folder: &Path, root: &Root) -> Result<()> {
    if folder.starts_with(OUT) {
        let cause = "a scenario cannot lie in /out, where guests see their output folder";
        return Err(Failure::refused(cause));
    }
    let in_image = *root != Root::Machine;
    if in_image && folder.parent().is_none() {
        let cause = "a scenario with an image cannot lie in /, as its folder would cover the image";
        return Err(Failure::refused(cause));
    }
    let show = || {
        if in_image || COVERED.iter().any(|covered| folder.starts_with(covered)) {
            Stage::with(|stage| {
                let lower = stage.view(folder)?;
                fs::create_dir_all(folder)?;
                stage.overlay(&lower, None, folder)
            })?;
        }
        allow(folder, 0o055)?;
        let mut parents = folder.ancestors().skip(1);
        parents.try_for_each(|parent| allow(parent, 0o011))
    };
    show().or_broken(format_args!("show {} to the guest", folder.display()))
}

fn allow(path: &Path, access: u32) -> io::Result<()> {
    let mode = fs::metadata(path)?.mode();
    if mode & access == access {
        return Ok(());
    }
    set_mode(path, mode | access)
}

pub fn set_mode(path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o7777))
}

/// A file system in memory for mounts that processes are not meant to see.
pub struct Stage {
    place: &'static str,
    views: Vec<PathBuf>,
}

impl Stage {
    fn on(place: &'static str) -> io::Result<Self> {
        mount("tmpfs", place, "tmpfs", MountFlags::empty(), c"size=75%")?;
        let views = Vec::new();
        Ok(Self { place, views })
    }

    /// Does `work` with a stage, and leaves no trace of it.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<T> {
        const PLACE: &str = "/dev/.stage";
        fs::create_dir(PLACE)?;
        let outcome = work(&mut Self::on(PLACE)?);
        unmount(PLACE, UnmountFlags::DETACH)?;
        fs::remove_dir(PLACE)?;
        outcome
    }

    /// A path that shows one of the machine's folders, untouched by the guest.
    pub fn view(&mut self, folder: &Path) -> io::Result<PathBuf> {
        if let Some(index) = self.views.iter().position(|seen| seen == folder) {
            return Ok(self.path(&index.to_string()));
        }
        let view = self.make(&self.views.len().to_string())?;
        mount(folder, &view, "hostroot", MountFlags::RDONLY, None)?;
        self.views.push(folder.to_owned());
        Ok(view)
    }

    /// A path that shows a root, untouched by the guest. Once for each stage.
    pub fn root(&mut self, root: &Root) -> io::Result<PathBuf> {
        match root {
            Root::Machine => self.view(Path::new("/")),
            Root::Folder(folder) => self.view(folder),
            Root::Unpacked(folder) => {
                let view = self.make("image")?;
                mount(folder, &view, "hostimage", MountFlags::RDONLY, None)?;
                Ok(view)
            }
        }
    }

    /// Shows an image at `target`, with this program in it and a place for `/dev`.
    fn image(&self, kind: &str, folder: &Path, target: &Path) -> io::Result<()> {
        let lower = self.make("image")?;
        mount(folder, &lower, kind, MountFlags::RDONLY, None)?;
        let way = Some(WAY).filter(|it| Path::new(it).is_dir());
        self.overlay(&lower, way, target)?;
        // A link in its place would lead into the old root.
        let _ = fs::remove_file(target.join("dev"));
        fs::create_dir_all(target.join("dev"))?;
        let own = target.join(OWN_PATH.trim_start_matches('/'));
        create_afresh(&own)?;
        Ok(mount_bind(OWN_PATH, own)?)
    }

    /// Shows `lower` at `target`, over any `lowest`, keeping all changes on this stage. Once for
    /// each stage.
    pub fn overlay(&self, lower: &Path, lowest: Option<&str>, target: &Path) -> io::Result<()> {
        let (upper, work) = (self.make("upper")?, self.make("work")?);
        // The overlay's top folder takes after the upper layer's.
        let original = fs::metadata(lower)?;
        chown(&upper, Some(original.uid()), Some(original.gid()))?;
        set_mode(&upper, original.mode())?;
        // `redirect_dir` lets the machine's folders be renamed, `uuid=null` draws no random number,
        // and `xino` gives all files one device number, as `find -xdev` and `du -x` expect.
        let options = format!(
            "lowerdir={}{},upperdir={},workdir={},redirect_dir=on,uuid=null,index=off,xino=on",
            lower.display(),
            lowest.map(|it| format!(":{it}")).unwrap_or_default(),
            upper.display(),
            work.display()
        );
        let options = CString::new(options).map_err(|_| Errno::INVAL)?;
        let flags = MountFlags::empty();
        Ok(mount("overlay", target, "overlay", flags, &*options)?)
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(self.place).join(name)
    }

    fn make(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.path(name);
        fs::create_dir(&path)?;
        Ok(path)
    }
}
