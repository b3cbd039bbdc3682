//! Lays our files and patches over a kernel tree, touching only the files that change.
//!
//! Patches are applied to copies of the original files. So a patch can be edited or dropped
//! between builds, and a header whose patched text stays the same causes no recompilation.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};
use std::process::Command;

use crate::Recipe;
use crate::error::{Doing, Result};
use crate::unpack::is_needed;
use crate::workshop::Workshop;

/// In the tree: the original of every file we replaced, and the list of all we ever wrote.
pub(crate) const RECORDS: &str = ".netlapse";
const ORIGINALS: &str = ".netlapse/originals";
const WRITTEN: &str = ".netlapse/written";

pub(crate) fn apply(shop: &mut Workshop, recipe: &Recipe, tree: &Path) -> Result<()> {
    let patched = recipe.patches().flat_map(|(_, text)| paths_in(text));
    let ours = recipe.sources().map(|(name, _)| name);
    let names = keep_originals(tree, patched.chain(ours)).doing("prepare", tree)?;

    let stage = shop.scratch.join("stage");
    fill_stage(recipe, &names, tree, &stage).doing("write", &stage)?;
    for (name, text) in recipe.patches() {
        let file = shop.scratch.join("patch");
        fs::write(&file, without_unused(text)).doing("write", &file)?;
        let mut patch = Command::new("patch");
        patch.args(["-p1", "--force", "--no-backup-if-mismatch", "--input"]);
        patch.arg(&file).current_dir(&stage);
        shop.run(&format!("applying {name}"), &mut patch)?;
    }

    for name in &names {
        let target = tree.join(name);
        update(&stage.join(name), &target).doing("write", &target)?;
    }
    Ok(())
}

/// Leaves out the parts of a patch from git that change files which the tree lacks on purpose.
fn without_unused(patch: &[u8]) -> Vec<u8> {
    let is_for_needed = |line| paths_in(line).iter().any(|it| is_needed(Path::new(it)));
    let mut lines = patch.split_inclusive(|&it| it == b'\n').peekable();
    let (mut kept, mut is_kept) = (Vec::new(), true);
    while let Some(line) = lines.next() {
        let is_next =
            |next: Option<&&[u8]>, start: &[u8]| next.is_some_and(|it| it.starts_with(start));
        if line.starts_with(b"diff --git ") {
            is_kept = is_for_needed(line) || is_next(lines.peek(), b"new file ");
        } else if line.starts_with(b"--- ") && is_next(lines.peek(), b"+++ ") {
            // A plain part may follow one that was left out.
            is_kept |= is_for_needed(line) || line.starts_with(b"--- /dev/null");
        }
        if is_kept {
            kept.extend(line);
        }
    }
    kept
}

/// The files that a `-p1` patch reads or writes.
fn paths_in(patch: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(patch);
    let mut paths = Vec::new();
    for line in text.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let (["---" | "+++", named @ ..] | ["diff", "--git", named @ ..]) = &words[..] else {
            continue;
        };
        let named = named.iter().filter(|word| **word != "/dev/null");
        for (_, path) in named.filter_map(|word| word.split_once('/')) {
            let mut parts = Path::new(path).components();
            if !path.is_empty() && parts.all(|part| matches!(part, Component::Normal(_))) {
                paths.push(path.to_owned());
            }
        }
    }
    paths
}

/// Saves the original of each file we have not written before. Returns all names, old and new.
fn keep_originals(
    tree: &Path,
    wanted: impl Iterator<Item = String>,
) -> io::Result<BTreeSet<String>> {
    fs::create_dir_all(tree.join(ORIGINALS))?;
    let list = tree.join(WRITTEN);
    let mut names = BTreeSet::new();
    if list.exists() {
        names.extend(fs::read_to_string(&list)?.lines().map(str::to_owned));
    }
    for name in wanted {
        if !names.contains(&name) {
            update(&tree.join(&name), &tree.join(ORIGINALS).join(&name))?;
            names.insert(name);
        }
    }
    let draft = list.with_extension("new");
    fs::write(&draft, Vec::from_iter(names.clone()).join("\n"))?;
    fs::rename(draft, list)?;
    Ok(names)
}

fn fill_stage(
    recipe: &Recipe,
    names: &BTreeSet<String>,
    tree: &Path,
    stage: &Path,
) -> io::Result<()> {
    fs::create_dir_all(stage)?;
    for name in names {
        update(&tree.join(ORIGINALS).join(name), &stage.join(name))?;
    }
    for (name, file) in recipe.sources() {
        let path = stage.join(name);
        create_parent(&path)?;
        fs::write(&path, file.bytes)?;
        let mode = if file.executable { 0o755 } else { 0o644 };
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
    }
    Ok(())
}

/// Makes `to` like `from`, which may be absent. An equal file keeps its time stamp.
fn update(from: &Path, to: &Path) -> io::Result<()> {
    let state = |path: &Path| -> io::Result<_> {
        if path.is_file() {
            Ok(Some((fs::read(path)?, path.metadata()?.permissions())))
        } else {
            Ok(None)
        }
    };
    let (wanted, present) = (state(from)?, state(to)?);
    if wanted == present {
        return Ok(());
    }
    if present.is_some() {
        fs::remove_file(to)?;
    }
    if wanted.is_some() {
        create_parent(to)?;
        fs::copy(from, to)?;
    }
    Ok(())
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
