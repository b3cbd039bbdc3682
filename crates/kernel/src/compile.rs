//! Configures and compiles a kernel tree.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use crate::error::{Doing, Error, Result};
use crate::workshop::Workshop;
use crate::{Kernel, Recipe, overlay};

/// What Kbuild would otherwise take from the clock, the user, the machine and git.
const FIXED_ENVIRONMENT: [(&str, &str); 6] = [
    ("KBUILD_BUILD_TIMESTAMP", "Thu Jan  1 00:00:00 UTC 2026"),
    ("KBUILD_BUILD_USER", "netlapse"),
    ("KBUILD_BUILD_HOST", "netlapse"),
    ("KBUILD_BUILD_VERSION", "1"),
    ("LOCALVERSION", ""),
    ("TZ", "UTC"),
];

/// Brings `tree` up to date with the recipe and builds its `vmlinux`.
pub(crate) fn compile(shop: &mut Workshop, recipe: &Recipe, tree: &Path) -> Result<Kernel> {
    shop.observer.step("configuring the guest kernel");
    overlay::apply(shop, recipe, tree)?;
    configure(shop, recipe, tree)?;

    shop.observer.step(match tree.join("vmlinux.a").exists() {
        true => "compiling what has changed in the guest kernel",
        false => "compiling the guest kernel (from scratch, about 10 minutes on two cores)",
    });
    let jobs = thread::available_parallelism().map_or(1, NonZero::get);
    let mut build = make(tree);
    build.arg(format!("-j{jobs}")).arg("vmlinux");
    shop.run("compiling the guest kernel", &mut build)?;
    Kernel::inspect(&tree.join("vmlinux"))
}

fn configure(shop: &mut Workshop, recipe: &Recipe, tree: &Path) -> Result<()> {
    const WANTED: &str = ".netlapse/config";
    let wanted = tree.join(WANTED);
    let ours = String::from_utf8_lossy(recipe.config());
    // A user's option may take others with it, so then only the user's must hold.
    let (name, lines) = match &recipe.options {
        Some((name, lines)) => (&**name, &**lines),
        None => ("kernel/config", &*ours),
    };
    fs::write(&wanted, overridden(&ours, lines)).doing("write", &wanted)?;
    let mut command = make(tree);
    command.arg(format!("KCONFIG_ALLCONFIG={WANTED}"));
    shop.run("configuring the guest kernel", command.arg("allnoconfig"))?;

    // Kconfig drops an option with an unmet dependency or a mistyped name in silence.
    let actual = tree.join(".config");
    let actual = fs::read_to_string(&actual).doing("read", &actual)?;
    let unmet = unmet_lines(lines, &actual);
    if unmet.is_empty() {
        Ok(())
    } else {
        Err(Error::Config(name.to_owned(), unmet))
    }
}

/// The caller's `MAKEFLAGS`, `CFLAGS` and the like must not reach the build.
fn make(tree: &Path) -> Command {
    let mut command = Command::new("make");
    command.env_clear().envs(FIXED_ENVIRONMENT);
    command.envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command.current_dir(tree).arg("ARCH=um");
    command
}

fn overridden(base: &str, lines: &str) -> String {
    let named: BTreeMap<_, _> = lines.lines().filter_map(setting).collect();
    let is_kept = |line: &&str| setting(line).is_some_and(|(name, _)| !named.contains_key(name));
    let all = base.lines().filter(is_kept).chain(lines.lines());
    all.flat_map(|line| [line, "\n"]).collect()
}

fn unmet_lines(wanted: &str, actual: &str) -> Vec<String> {
    let actual: BTreeMap<_, _> = actual.lines().filter_map(setting).collect();
    wanted
        .lines()
        .filter_map(setting)
        .filter_map(|(name, value)| {
            let got = actual.get(name).copied().unwrap_or("n");
            (got != value).then(|| format!("CONFIG_{name}={value} (it is {got})"))
        })
        .collect()
}

fn setting(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    match line.strip_prefix("# CONFIG_") {
        Some(rest) => Some((rest.strip_suffix(" is not set")?, "n")),
        None => line.strip_prefix("CONFIG_")?.split_once('='),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_line_is_checked() {
        let wanted = "# Networking\nCONFIG_A=y\nCONFIG_B=y\n# CONFIG_C is not set\n\
                      # CONFIG_D is not set\nCONFIG_E=n\nCONFIG_HZ=1000\n";
        let actual = "CONFIG_A=y\nCONFIG_C=y\n# CONFIG_E is not set\nCONFIG_HZ=100\n";
        assert_eq!(
            unmet_lines(wanted, actual),
            [
                "CONFIG_B=y (it is n)",
                "CONFIG_C=n (it is y)",
                "CONFIG_HZ=1000 (it is 100)"
            ]
        );
    }
}
