//! Where processes record their histories and assertions, and what the Antithesis SDKs look for.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use netlapse_agent::Journal;

use crate::OWN_PATH;
use crate::failure::{Context, Failure, Result};
use crate::files::create_afresh;
use crate::processes::make_output;

pub const STOP_FAULTS: &str = "netlapse-stop-faults";

const HISTORY: &str = "/run/netlapse/history";
const COVERAGE: &str = "/run/netlapse/coverage";
const SDK_FOLDER: &str = "/run/netlapse/antithesis";
const ASSERTIONS: &str = "/run/netlapse/antithesis/sdk.jsonl";
const LIBRARY: &str = "/usr/lib/libvoidstar.so";
const TEST_COMMANDS: &str = "/opt/antithesis/test/v1/*/*";

pub fn open_history() -> Result<()> {
    make_output(HISTORY, Journal::History.stream()).or_broken(format_args!("create {HISTORY}"))
}

/// Tells of the host's test commands, and returns the variables that the platform sets.
pub fn host_sdks(library: &[u8]) -> Result<Vec<(String, String)>> {
    let stop_faults = format!("{SDK_FOLDER}/{STOP_FAULTS}");
    let install = || {
        fs::create_dir_all(SDK_FOLDER)?;
        make_output(ASSERTIONS, Journal::Assertions.stream())?;
        make_output(COVERAGE, Journal::Coverage.stream())?;
        symlink(OWN_PATH, &stop_faults)?;
        // An image of one static program has no such folder.
        fs::create_dir_all("/usr/lib")?;
        create_afresh(Path::new(LIBRARY))?.write_all(library)
    };
    install().or_refused(format_args!("install {LIBRARY} for `assertions`"))?;
    let found = glob::glob(TEST_COMMANDS).expect("the pattern is good");
    for path in found.flatten() {
        if (path.metadata()).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0) {
            tell("netlapse_test_command", &path.to_string_lossy())?;
        }
    }
    let variables = [
        ("ANTITHESIS_OUTPUT_DIR", SDK_FOLDER),
        ("ANTITHESIS_STOP_FAULTS", &stop_faults),
    ];
    Ok(variables.map(|(name, it)| (name.into(), it.into())).into())
}

/// The program behind `$ANTITHESIS_STOP_FAULTS`.
pub fn stop_faults(arguments: Vec<OsString>) -> Result<u8> {
    let is_seconds = |it: &&str| it.chars().all(|it| it.is_ascii_digit() || it == '.');
    let seconds = arguments.first().and_then(|it| it.to_str());
    let seconds = seconds.filter(|it| is_seconds(it) && it.parse::<f64>().is_ok());
    let seconds = seconds.ok_or_else(|| Failure::refused("expected a number of seconds"))?;
    tell("netlapse_stop_faults", seconds).map(|()| 0)
}

fn tell(name: &str, text: &str) -> Result<()> {
    // Rust's escapes are JSON's for these two, and no test command has a control character.
    let text = text.replace('\\', "\\\\").replace('"', "\\\"");
    fs::write(ASSERTIONS, format!("{{\"{name}\": \"{text}\"}}\n"))
        .or_broken(format_args!("write to {ASSERTIONS}"))
}
