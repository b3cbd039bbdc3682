//! Drives whole builds against a tiny tree that stands in for Linux.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use netlapse_kernel::{Builder, Error, Kernel, Observer, Recipe, Settings};

/// `ROOT/builds` counts compilations, and one does not finish while `ROOT/hold` exists.
const MAKEFILE: &str = "\
VERSION = 7
PATCHLEVEL = 3
SUBLEVEL = 8
allnoconfig:
\tgrep -v IMPOSSIBLE $(KCONFIG_ALLCONFIG) > .config
vmlinux: init/main.c arch/um/netlapse/deep/ours.c
\techo $$$$ >> ROOT/builds; while test -e ROOT/hold; do sleep 0.02; done
\t! grep broken $^
\techo \"Linux version 7.3.$(SUBLEVEL) ($$KBUILD_BUILD_USER$$CARGO_MANIFEST_DIR)\" | cat - $^ > $@
";
const FIRST_PATCH: &str = "--- a/init/main.c\n+++ b/init/main.c\n@@ -1 +1 @@\n-stock\n+first\n";
const SECOND_PATCH: &str = "--- a/init/main.c\n+++ b/init/main.c\n@@ -1 +1 @@\n-first\n+second\n";
const MINE: &str = "--- a/init/main.c\n+++ b/init/main.c\n@@ -1 +1 @@\n-second\n+mine\n";
const OURS: &str = "netlapse/deep/ours.c";

#[derive(Default)]
struct Watcher {
    notices: Vec<String>,
    steps: Option<mpsc::Sender<String>>,
    stop_when_written: Option<PathBuf>,
}

impl Observer for Watcher {
    fn step(&mut self, what: &str) {
        if let Some(steps) = &self.steps {
            steps.send(what.to_owned()).unwrap();
        }
    }

    fn notice(&mut self, text: &str) {
        self.notices.push(text.to_owned());
    }

    fn keep_going(&mut self, _: usize) -> bool {
        let path = self.stop_when_written.as_ref();
        !path.is_some_and(|path| path.metadata().is_ok_and(|file| file.len() > 0))
    }
}

fn fake_linux() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    fs::create_dir_all(root.join("linux/init")).unwrap();
    fs::write(root.join("linux/init/main.c"), "stock\n").unwrap();
    let makefile = MAKEFILE.replace("ROOT", root.to_str().unwrap());
    fs::write(root.join("linux/Makefile"), makefile).unwrap();
    folder
}

fn bare_recipe() -> Recipe {
    Recipe::default()
        .with("config", "CONFIG_NET=y\n")
        .with(OURS, "ours\n")
}

fn builder(root: &Path) -> Builder {
    Builder {
        settings: Settings {
            source: Some(root.join("linux")),
            cache: Some(root.join("cache")),
            ..Settings::default()
        },
        recipe: bare_recipe()
            .with("patches/2.patch", SECOND_PATCH)
            .with("patches/1.patch", FIRST_PATCH),
    }
}

fn changed(root: &Path, name: &'static str, text: &'static str) -> Builder {
    let mut builder = builder(root);
    builder.recipe = builder.recipe.with(name, text);
    builder
}

fn obtain(builder: &Builder) -> Kernel {
    builder.obtain(&mut Watcher::default()).unwrap()
}

fn failure(builder: &Builder) -> String {
    let error = builder.obtain(&mut Watcher::default()).unwrap_err();
    error.to_string()
}

fn text(kernel: &Kernel) -> String {
    fs::read_to_string(&kernel.path).unwrap()
}

/// The process id of each compilation so far.
fn builds(root: &Path) -> Vec<String> {
    let ids = fs::read_to_string(root.join("builds")).unwrap_or_default();
    ids.lines().map(str::to_owned).collect()
}

fn edit_makefile(root: &Path, from: &str, to: &str) {
    let path = root.join("linux/Makefile");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(from, to)).unwrap();
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed().as_secs() < 120, "never happened: {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

fn wait_for_cleanup(root: &Path) {
    let stat = format!("/proc/{}/stat", builds(root)[0]);
    wait_until("the compiler's end", || {
        !fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z "))
    });
    wait_until("the removal of the tree", || {
        !root.join("cache/netlapse-scratch").exists()
    });
}

#[test]
fn builds_once_for_each_recipe_in_a_clean_environment() {
    let folder = fake_linux();
    let root = folder.path();
    assert_eq!(builder(root).find().unwrap(), None);
    let kernel = obtain(&builder(root));
    assert_eq!(
        text(&kernel),
        "Linux version 7.3.8 (netlapse)\nsecond\nours\n"
    );
    assert_eq!(kernel.release, "7.3.8");
    assert_eq!(kernel, Kernel::inspect(&kernel.path).unwrap());
    assert_eq!(kernel, obtain(&builder(root)));
    assert_eq!(builds(root).len(), 1);
    assert!(!root.join("cache/netlapse-scratch").exists());
    assert_eq!(
        fs::read(root.join("linux/init/main.c")).unwrap(),
        b"stock\n"
    );

    assert_ne!(obtain(&changed(root, OURS, "new\n")).hash, kernel.hash);
    assert_ne!(
        obtain(&changed(root, "config", "CONFIG_A=y\n")).path,
        kernel.path
    );
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let folder = fake_linux();
    let kernel = obtain(&builder(folder.path()));
    fs::write(&kernel.path, "cut").unwrap();
    obtain(&builder(folder.path()));
    assert_eq!(Kernel::inspect(&kernel.path).unwrap(), kernel);
}

#[test]
fn tarballs_give_the_same_kernel_and_a_cut_one_is_refused() {
    let folder = fake_linux();
    let root = folder.path();
    let expected = obtain(&builder(root)).hash;
    for name in ["linux.tar", "linux.tar.gz", "linux.tar.xz"] {
        let mut tar = Command::new("tar");
        tar.args(["-caf", name, "linux"]).current_dir(root);
        assert!(tar.status().unwrap().success());
        let mut builder = builder(root);
        builder.settings.source = Some(root.join(name));
        assert_eq!(obtain(&builder).hash, expected);

        fs::write(root.join(name), &fs::read(root.join(name)).unwrap()[..100]).unwrap();
        let error = failure(&builder);
        assert!(error.contains(name) && error.contains("damaged"), "{error}");
    }
}

#[test]
fn another_release_gets_a_notice_and_another_series_is_refused() {
    let folder = fake_linux();
    let root = folder.path();
    edit_makefile(root, "SUBLEVEL = 8", "SUBLEVEL = 11");
    let mut watcher = Watcher::default();
    assert_eq!(
        builder(root).obtain(&mut watcher).unwrap().release,
        "7.3.11"
    );
    assert!(watcher.notices[0].contains("7.3.11"));

    edit_makefile(root, "PATCHLEVEL = 3", "PATCHLEVEL = 12");
    assert!(failure(&builder(root)).contains("it is Linux 7.12"));
}

#[test]
fn failures_name_their_cause() {
    let folder = fake_linux();
    for (name, text, expected) in [
        (
            "config",
            "CONFIG_A=y\nCONFIG_IMPOSSIBLE=y\n",
            "CONFIG_IMPOSSIBLE=y",
        ),
        (
            "patches/3.patch",
            FIRST_PATCH,
            "applying kernel/patches/3.patch",
        ),
        (OURS, "broken\n", "ours.c:broken"),
    ] {
        let builder = changed(folder.path(), name, text);
        let error = failure(&builder);
        assert!(error.contains(expected), "{error}");
        assert_eq!(builder.find().unwrap(), None);
    }
}

#[test]
fn a_ready_kernel_is_identified_and_nothing_is_built() {
    let folder = fake_linux();
    let image = folder.path().join("image");
    let mut builder = builder(folder.path());
    builder.settings.ready = Some(image.clone());
    fs::write(&image, "Linux version %s\0Linux version 7.3.2-x (a@b)").unwrap();
    assert_eq!(obtain(&builder).release, "7.3.2-x");
    assert!(!folder.path().join("cache").exists());
    fs::write(&image, "something else").unwrap();
    assert!(failure(&builder).contains("not a Linux kernel"));
}

#[test]
fn two_first_builds_share_one_compilation() {
    let folder = fake_linux();
    let root = folder.path();
    fs::write(root.join("hold"), "").unwrap();
    let (steps, seen) = mpsc::channel();
    thread::scope(|scope| {
        let first = scope.spawn(|| obtain(&builder(root)));
        wait_until("the first compilation", || !builds(root).is_empty());
        let second = scope.spawn(|| {
            let mut watcher = Watcher {
                steps: Some(steps),
                ..Watcher::default()
            };
            builder(root).obtain(&mut watcher).unwrap()
        });
        let step = seen.recv();
        fs::remove_file(root.join("hold")).unwrap();
        assert!(step.unwrap().starts_with("waiting"));
        assert_eq!(first.join().unwrap(), second.join().unwrap());
    });
    assert_eq!(builds(root).len(), 1);
}

#[test]
fn an_interrupted_build_cleans_up() {
    let folder = fake_linux();
    let root = folder.path();
    fs::write(root.join("hold"), "").unwrap();
    let mut watcher = Watcher {
        stop_when_written: Some(root.join("builds")),
        ..Watcher::default()
    };
    let result = builder(root).obtain(&mut watcher);
    assert!(matches!(result, Err(Error::Interrupted)));
    wait_for_cleanup(root);
}

#[test]
fn a_killed_build_leaves_no_process_and_nothing_in_the_way() {
    // The test runs itself a second time to have a process to kill.
    if let Some(root) = env::var_os("VICTIM_ROOT") {
        obtain(&builder(Path::new(&root)));
        return;
    }
    let folder = fake_linux();
    let root = folder.path();
    fs::write(root.join("hold"), "").unwrap();
    let mut victim = Command::new(env::current_exe().unwrap())
        .arg("a_killed_build")
        .env("VICTIM_ROOT", root)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the compilation", || !builds(root).is_empty());
    victim.kill().unwrap();
    victim.wait().unwrap();
    wait_for_cleanup(root);

    fs::remove_file(root.join("hold")).unwrap();
    // As after a power cut, when nobody cleans up.
    wait_until("the janitor's end", || {
        let lock = fs::File::open(root.join("cache/netlapse.lock")).unwrap();
        rustix::fs::flock(lock, rustix::fs::FlockOperation::NonBlockingLockShared).is_ok()
    });
    fs::create_dir_all(root.join("cache/netlapse-scratch/linux/init")).unwrap();
    assert!(text(&obtain(&builder(root))).ends_with("second\nours\n"));
}

#[test]
fn a_kept_tree_changes_only_what_differs() {
    let folder = fake_linux();
    let root = folder.path();
    let tree = root.join("tree");
    let build = |builder: &Builder| {
        // Makes the result independent of the file system's clock resolution.
        let _ = fs::remove_file(tree.join("linux/vmlinux"));
        text(
            &builder
                .build_in_tree(&tree, &mut Watcher::default())
                .unwrap(),
        )
    };
    let main = tree.join("linux/init/main.c");
    let extra = tree.join("linux/arch/um/netlapse/extra.c");

    assert!(build(&changed(root, "netlapse/extra.c", "")).ends_with("second\nours\n"));
    assert!(extra.exists());
    let long_ago = std::time::UNIX_EPOCH + Duration::from_secs(1000);
    fs::File::open(&main)
        .unwrap()
        .set_modified(long_ago)
        .unwrap();

    assert!(build(&changed(root, OURS, "new\n")).ends_with("second\nnew\n"));
    assert_eq!(main.metadata().unwrap().modified().unwrap(), long_ago);
    assert!(!extra.exists());

    let mut unpatched = builder(root);
    unpatched.recipe = bare_recipe();
    assert!(build(&unpatched).ends_with("stock\nours\n"));

    let foreign = builder(root).build_in_tree(&root.join("linux"), &mut Watcher::default());
    assert!(matches!(foreign, Err(Error::ForeignTree(_))));
}

fn with_changes(root: &Path, options: &str, patch: &str) -> Builder {
    let named = |name: &str, text: &str| (name.to_owned(), text.to_owned());
    builder(root).changed(named("my.config", options), [named("my.patch", patch)])
}

#[test]
fn a_users_kernel_is_built_in_the_last_tree_and_a_failure_leaves_that_whole() {
    let folder = fake_linux();
    let root = folder.path();
    let stock = obtain(&builder(root));
    let tree = root.join("cache/build-tree/linux");
    fs::write(tree.join("object.o"), "").unwrap();

    for (options, patch, expected) in [
        ("", FIRST_PATCH, ["applying my.patch", "Hunk #1 FAILED"]),
        ("CONFIG_IMPOSSIBLE=y\n", MINE, ["my.config", "IMPOSSIBLE=y"]),
        (
            "",
            &MINE.replace("mine", "broken"),
            ["compiling", "main.c:broken"],
        ),
    ] {
        let error = with_changes(root, options, patch).obtain(&mut Watcher::default());
        let error = error.unwrap_err();
        assert!(matches!(error, Error::Changes(_)), "{error}");
        assert!(
            expected.iter().all(|it| error.to_string().contains(it)),
            "{error}"
        );
    }
    let own = obtain(&with_changes(root, "CONFIG_NET=n\n", MINE));
    assert!(text(&own).ends_with("mine\nours\n"));
    assert_eq!(fs::read(tree.join(".config")).unwrap(), b"CONFIG_NET=n\n");
    assert!(tree.join("object.o").exists());
    assert_eq!(builder(root).find().unwrap(), Some(stock.clone()));
    assert_eq!(Kernel::inspect(&stock.path).unwrap(), stock);
}

#[test]
fn a_stopped_build_costs_only_what_it_had_written() {
    let folder = fake_linux();
    let root = folder.path();
    obtain(&builder(root));
    let tree = root.join("cache/build-tree/linux");
    fs::write(tree.join("whole.o"), "").unwrap();
    fs::remove_file(tree.join("vmlinux")).unwrap_or_default();
    fs::remove_file(root.join("builds")).unwrap();
    fs::write(root.join("hold"), "").unwrap();
    let mut watcher = Watcher {
        stop_when_written: Some(root.join("builds")),
        ..Watcher::default()
    };
    let own = with_changes(root, "", MINE);
    assert!(matches!(own.obtain(&mut watcher), Err(Error::Interrupted)));

    fs::write(tree.join("vmlinux"), "cut short").unwrap();
    fs::remove_file(root.join("hold")).unwrap();
    assert!(text(&obtain(&own)).ends_with("mine\nours\n"));
    assert!(tree.join("whole.o").exists());

    // As in a cache that was copied after a stop, where every file has changed since.
    let mark = root.join("cache/build-tree/building");
    fs::rename(root.join("cache/build-tree/source"), &mark).unwrap();
    let mark = fs::File::open(mark).unwrap();
    mark.set_modified(std::time::UNIX_EPOCH).unwrap();
    let other = with_changes(root, "CONFIG_B=y\n", MINE);
    assert!(text(&obtain(&other)).ends_with("mine\nours\n"));
    assert!(!tree.join("whole.o").exists());
}

#[test]
fn a_patch_from_git_may_also_change_what_the_tree_lacks() {
    let folder = fake_linux();
    let part =
        |path: &str| format!("diff --git a/{path} b/{path}\n") + &MINE.replace("init/main.c", path);
    let patch = ["Documentation/a.rst", "init/main.c", "sound/b.c"].map(part);
    let plain = MINE.replace("mine", "last").replace("second", "mine");
    let new = "diff --git a/sound/c.c b/sound/c.c\nnew file mode 100644\n\
               --- /dev/null\n+++ b/sound/c.c\n@@ -0,0 +1 @@\n+new\n";
    let patch = format!("{new}{}{plain}", patch.concat());
    let own = obtain(&with_changes(folder.path(), "", &patch));
    assert!(text(&own).ends_with("last\nours\n"));
    let tree = folder.path().join("cache/build-tree/linux");
    assert!(tree.join("sound/c.c").exists());
}

#[test]
fn the_cache_goes_by_the_release_that_was_downloaded() {
    let folder = fake_linux();
    let root = folder.path();
    let mut builder = builder(root);
    builder.settings.source = None;
    fs::create_dir(root.join("cache")).unwrap();
    let build = |release: &str| {
        let mut tar = Command::new("tar");
        tar.args(["-cf", "cache/linux-7.3.tar.xz", "linux"]);
        assert!(tar.current_dir(root).status().unwrap().success());
        let _ = fs::remove_file(root.join("cache/linux-7.3.release"));
        let kernel = obtain(&builder);
        assert_eq!(kernel.release, release);
        assert_eq!(builder.find().unwrap(), Some(kernel));
    };
    edit_makefile(root, "SUBLEVEL = 8", "SUBLEVEL = 11");
    build("7.3.11");
    // As after the same tarball has been downloaded again, so that the tree is kept.
    fs::remove_file(root.join("cache/linux-7.3.release")).unwrap();
    obtain(&builder);
    let noted = fs::read_to_string(root.join("cache/linux-7.3.release"));
    assert_eq!(noted.unwrap(), "7.3.11");
    edit_makefile(root, "SUBLEVEL = 11", "SUBLEVEL = 8");
    build("7.3.8");
}
