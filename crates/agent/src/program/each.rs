//! `netlapse-each SEPARATOR WORD...` runs commands one after another, for images with no shell.

use std::ffi::OsString;
use std::process::Command;

use crate::failure::explain;

pub const NAME: &str = "netlapse-each";
pub const PATH: &str = "/usr/bin/netlapse-each";

/// Gives the last one's exit code. One that fails stops nothing.
pub fn main(arguments: &[OsString]) -> u8 {
    let Some((separator, words)) = arguments.split_first() else {
        return 0;
    };
    let commands = words
        .split(|it| it == separator)
        .filter_map(<[_]>::split_first);
    commands.fold(0, |_, (program, rest)| {
        match Command::new(program).args(rest).status() {
            Ok(status) => status
                .code()
                .and_then(|it| it.try_into().ok())
                .unwrap_or(128),
            Err(error) => {
                eprintln!("cannot run {}: {}", program.display(), explain(error));
                127
            }
        }
    })
}
