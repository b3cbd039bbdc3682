//! Fetches the kernel's source tarball, from Debian or else from kernel.org.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::{Doing, Error, Result};
use crate::signature::{Site, fetch};
use crate::tools::on_path;
use crate::workshop::Workshop;
use crate::{PREFERRED_RELEASE, SERIES};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const SUITE: &str = "trixie-backports";

/// A source-list entry for one of these is taken to be a mirror of Debian itself.
const DEBIAN_SUITES: [&str; 8] = [
    "bookworm",
    "trixie",
    "forky",
    "sid",
    "oldstable",
    "stable",
    "testing",
    "unstable",
];

/// Which release of the series will do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    Preferred,
    Newest,
}

impl Wanted {
    fn name(self) -> &'static str {
        match self {
            Self::Preferred => PREFERRED_RELEASE,
            Self::Newest => SERIES,
        }
    }
}

/// Downloads the tarball into the workshop's scratch folder.
pub(crate) fn download(shop: &mut Workshop, upstream: &Site, wanted: Wanted) -> Result<PathBuf> {
    let mut failures = Vec::new();
    let mirrors = debian_mirrors(shop)?;
    // After the mirrors, `None` stands for kernel.org.
    for mirror in mirrors.iter().map(Some).chain([None]) {
        let attempt = match mirror {
            Some(mirror) => from_debian(shop, mirror, wanted),
            None => from_upstream(shop, upstream, wanted),
        };
        match attempt {
            Ok(_) | Err(Error::Interrupted) => return attempt,
            Err(error) => failures.push(error.to_string()),
        }
    }
    Err(Error::NoSource(failures.join("\n")))
}

/// The Debian mirrors that this machine's apt is set up to use.
fn debian_mirrors(shop: &mut Workshop) -> Result<Vec<String>> {
    if !on_path("apt-get") || !Path::new(KEYRING).exists() {
        return Ok(Vec::new());
    }
    let mut command = Command::new("apt-get");
    command.args(["indextargets", "--no-release-info", "--format"]);
    command.arg("$(REPO_URI) $(RELEASE) $(COMPONENT)");
    match shop.output("listing apt's mirrors", &mut command) {
        Ok(targets) => Ok(mirrors_among(&targets)),
        Err(Error::Step { .. }) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

fn mirrors_among(targets: &str) -> Vec<String> {
    let mut mirrors = Vec::new();
    for line in targets.lines() {
        if let [uri, suite, "main"] = line.split_whitespace().collect::<Vec<_>>()[..]
            && DEBIAN_SUITES.contains(&suite)
            && !mirrors.iter().any(|known| known == uri)
        {
            mirrors.push(uri.to_owned());
        }
    }
    mirrors
}

fn from_debian(shop: &mut Workshop, mirror: &str, wanted: Wanted) -> Result<PathBuf> {
    let package = format!("linux-source-{SERIES}");
    shop.observer
        .step(&format!("downloading Debian's {package}"));
    let home = shop.scratch.join("apt");
    let config = private_apt(&home, mirror).doing("write", &home)?;
    let apt = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.arg("-qc").arg(&config).args(arguments);
        command.current_dir(home.join("download"));
        command
    };

    shop.run("apt-get update", &mut apt("apt-get", &["update"]))?;
    let offers = shop.output("apt-cache", &mut apt("apt-cache", &["madison", &package]))?;
    let version = debian_version(&offers, wanted)
        .ok_or_else(|| Error::Download(format!("{SUITE} has no Linux {}", wanted.name())))?;
    let wanted = format!("{package}={version}");
    shop.run(
        "apt-get download",
        &mut apt("apt-get", &["download", &wanted]),
    )?;

    let mut extract = Command::new("/bin/sh");
    extract.args(["-c", "dpkg-deb --extract download/*.deb package"]);
    shop.run("dpkg-deb", extract.current_dir(&home))?;
    Ok(home.join(format!("package/usr/src/{package}.tar.xz")))
}

/// Sets up an apt that keeps the machine's proxy settings but none of its state or hooks, and so
/// needs no root and changes nothing outside `home`. Returns its configuration file.
fn private_apt(home: &Path, mirror: &str) -> std::io::Result<PathBuf> {
    crate::workshop::fresh_folder(home)?;
    for folder in [
        "lists/partial",
        "cache/archives/partial",
        "download",
        "empty",
    ] {
        fs::create_dir_all(home.join(folder))?;
    }
    let entry = format!("deb [signed-by={KEYRING}] {mirror} {SUITE} main\n");
    fs::write(home.join("sources.list"), entry)?;
    let folder = home.display();
    let config = format!(
        r#"Dir::Etc::SourceList "{folder}/sources.list";
Dir::Etc::SourceParts "{folder}/empty";
Dir::Etc::Preferences "{folder}/empty/none";
Dir::Etc::PreferencesParts "{folder}/empty";
Dir::State::Lists "{folder}/lists";
Dir::State::Status "/dev/null";
Dir::Cache "{folder}/cache";
APT::Default-Release "";
APT::Update::Error-Mode "any";
Acquire::Languages "none";
Acquire::Retries "3";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"#
    );
    let path = home.join("apt.conf");
    fs::write(&path, config)?;
    Ok(path)
}

/// Picks from the output of `apt-cache madison`, which lists the newest first.
fn debian_version(offers: &str, wanted: Wanted) -> Option<&str> {
    let versions = || {
        offers
            .lines()
            .filter_map(|line| Some(line.split('|').nth(1)?.trim()))
    };
    versions()
        .find(|version| version.split('-').next() == Some(PREFERRED_RELEASE))
        .or_else(|| versions().next().filter(|_| wanted == Wanted::Newest))
}

fn from_upstream(shop: &mut Workshop, site: &Site, wanted: Wanted) -> Result<PathBuf> {
    let (base, release) = (site.base, wanted.name());
    shop.observer
        .step(&format!("downloading Linux {release} from {base}"));
    let sums = site.signed_sums(shop)?;
    let (sum, name) = upstream_tarball(&sums, wanted)
        .ok_or_else(|| Error::Download(format!("{base} lists no Linux {release}")))?;
    let tarball = fetch(shop, &site.url(name), name)?;
    let actual = shop.output("sha256sum", Command::new("sha256sum").arg(&tarball))?;
    if actual.trim_start_matches('\\').split(' ').next() != Some(sum) {
        let why = format!("{base}/{name} does not match its published SHA-256 sum");
        return Err(Error::Download(why));
    }
    Ok(tarball)
}

/// The sum and name of the preferred release, or else of the series' newest.
fn upstream_tarball(sums: &str, wanted: Wanted) -> Option<(&str, &str)> {
    let prefix = format!("linux-{SERIES}.");
    let preferred = format!("linux-{PREFERRED_RELEASE}.tar.xz");
    sums.lines()
        .filter_map(|line| {
            let (sum, name) = line.split_once("  ")?;
            let sublevel = name.strip_prefix(&prefix)?.strip_suffix(".tar.xz")?;
            Some((name == preferred, sublevel.parse::<u32>().ok()?, sum, name))
        })
        .filter(|it| it.0 || wanted == Wanted::Newest)
        .max()
        .map(|(_, _, sum, name)| (sum, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_debian_itself_counts_as_a_mirror() {
        let targets = "file:/security/ bookworm-security main\n\
                       file:/vendor/ bookworm stable\n\
                       file:/debian/ bookworm main\n\
                       file:/debian/ bookworm main\n\
                       file:/ubuntu/ noble main\n";
        assert_eq!(mirrors_among(targets), ["file:/debian/"]);
    }

    #[test]
    fn the_preferred_release_beats_a_newer_one() {
        let newer = "linux-source-7.3 | 7.3.80-1~bpo13+1 | file:/debian Packages\n";
        let both = format!("{newer}linux-source-7.3 | 7.3.8-1~bpo13+1 | file:/debian Packages\n");
        let [only, any] = [Wanted::Preferred, Wanted::Newest];
        assert_eq!(debian_version(&both, any), Some("7.3.8-1~bpo13+1"));
        assert_eq!(debian_version(newer, any), Some("7.3.80-1~bpo13+1"));
        assert_eq!(debian_version(newer, only), None);
        assert_eq!(debian_version("", any), None);

        let others = "a  linux-7.3.9.tar.xz\nb  linux-7.3.10.tar.xz\nc  linux-7.30.1.tar.xz\n";
        let all = format!("{others}d  linux-7.3.8.tar.gz\ne  linux-7.3.8.tar.xz\n");
        assert_eq!(
            upstream_tarball(&all, only),
            Some(("e", "linux-7.3.8.tar.xz"))
        );
        assert_eq!(
            upstream_tarball(others, any),
            Some(("b", "linux-7.3.10.tar.xz"))
        );
        assert_eq!(upstream_tarball(others, only), None);
    }

    struct Silent;

    impl crate::Observer for Silent {
        fn step(&mut self, _: &str) {}
        fn notice(&mut self, _: &str) {}
        fn keep_going(&mut self, _: usize) -> bool {
            true
        }
    }

    #[test]
    fn an_upstream_tarball_must_match_a_sum_that_the_right_key_has_signed() {
        // The key was made for this test, and has signed the sum of "abc".
        const SIGNER: &str = "816767CE77FF30EFFC5D0DB6840A4E4F8287A93D";
        const SUMS: &str = include_str!("../tests/mirror/sha256sums.asc");
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let base = format!("file://{}", root.display());
        let key = include_bytes!("../tests/mirror/autosigner.gpg");
        fs::write(root.join("autosigner.gpg"), key).unwrap();
        let mut observer = Silent;
        let mut shop = Workshop::open(&root.join("cache"), &mut observer).unwrap();
        let mut attempt = |sums: &str, tarball: &str, signer| {
            fs::write(root.join("sha256sums.asc"), sums).unwrap();
            fs::write(root.join("linux-7.3.9.tar.xz"), tarball).unwrap();
            let (base, key_url) = (&*base, &*format!("{base}/no-such-key"));
            let site = Site {
                base,
                key_url,
                signer,
            };
            match from_upstream(&mut shop, &site, Wanted::Newest) {
                Ok(path) => fs::read_to_string(path).unwrap(),
                Err(error) => error.to_string(),
            }
        };

        assert_eq!(attempt(SUMS, "abc", SIGNER), "abc");
        let unsigned_line = format!("0000  linux-7.3.8.tar.xz\n{SUMS}");
        assert_eq!(attempt(&unsigned_line, "abc", SIGNER), "abc");
        assert!(attempt(SUMS, "abd", SIGNER).contains("does not match"));
        assert!(attempt(&SUMS.replace("ba78", "ba79"), "abc", SIGNER).contains("BAD signature"));
        assert!(attempt(SUMS, "abc", Site::kernel_org(None).signer).contains("is not signed by"));
    }
}
