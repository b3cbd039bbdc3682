//! `netlapse init`, `schema` and `completions`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::commands::Arguments;
use crate::exit::{Failure, Status};
use crate::terminal::print;

const SCHEMA_FILE: &str = "netlapse.schema.json";
const STARTER: &str = include_str!("starter.yaml");

pub fn init(file: &Path) -> Result<Status, Failure> {
    let (name, schema) = (file.display(), file.with_file_name(SCHEMA_FILE));
    if file.is_dir() || file == schema {
        let example = file.join("scenario.yaml");
        let why = format!(
            "{name} is no name for a scenario; try {}",
            example.display()
        );
        return Err(Status::Usage.because(why));
    }
    let text = format!("# yaml-language-server: $schema={SCHEMA_FILE}\n{STARTER}");
    let write = || {
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        File::create_new(file)?.write_all(text.as_bytes())
    };
    write().map_err(|error| cannot_write(file, &error))?;
    fs::write(&schema, schema_text()).map_err(|error| cannot_write(&schema, &error))?;
    let schema = schema.display();
    print(&format!(
        "wrote {name}, and {schema} for your editor\nnext: netlapse run {name}\n"
    ))?;
    Ok(Status::Success)
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    let path = path.display();
    match error.kind() {
        io::ErrorKind::AlreadyExists => Status::Usage.because(format!(
            "{path} exists already; name another file, as in `netlapse init other.yaml`"
        )),
        _ => Status::Machine.because(format!("cannot write {path}: {error}")),
    }
}

pub fn schema() -> Result<Status, Failure> {
    print(&schema_text()).map(|()| Status::Success)
}

fn schema_text() -> String {
    format!("{:#}\n", netlapse_scenario::json_schema())
}

pub fn completions(shell: Shell) -> Result<Status, Failure> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "netlapse", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Status::Success)
}
