//! The `netlapse` command. It is a library so that `netlapse-mpi` can share it.

mod advise;
mod args;
mod atm;
mod check;
mod commands;
mod control;
mod cosched;
mod doctor;
mod driven;
mod exit;
mod explore;
mod import;
mod memory;
mod progress;
mod radios;
pub mod ranks;
mod run;
mod shell;
mod signals;
mod starters;
mod sweep;
mod terminal;
mod threads;
mod travel;

use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use netlapse_kernel::Builder;

use commands::{Arguments, Command};
use exit::{Failure, Status};
use progress::BuildProgress;

pub fn main() -> ExitCode {
    netlapse_image::report_to(terminal::announce);
    let result = match Arguments::parse().command {
        Command::Start { run, threads } => match (threads.ranks, ranks::Spread::default()) {
            (Some(count), spread) => threads::run(count, &ranks::Command::Start { run, spread }),
            _ => (run.start()).and_then(|it| run::run(&it, &run.settings(), run.common.quiet)),
        },
        Command::GoOn { resume, threads } => match (threads.ranks, ranks::Spread::default()) {
            (Some(count), spread) => threads::run(count, &ranks::Command::GoOn { resume, spread }),
            _ => (resume.start())
                .and_then(|it| run::run(&it, &resume.settings(), resume.common.quiet)),
        },
        Command::Sweep(arguments) => sweep::sweep(arguments),
        Command::Explore(arguments) => explore::explore(&arguments),
        Command::Shell(arguments) => match shell::shell(arguments) {
            Ok(status) => return ExitCode::from(status),
            Err(failure) => Err(failure),
        },
        Command::Control(origin) => control::control(&origin),
        Command::Diff { a, b } => travel::diff(&a, &b),
        Command::Pack(arguments) => travel::pack(arguments),
        Command::Advise(arguments) => advise::advise(arguments),
        Command::Check(input) => check::check(&input),
        Command::Import(arguments) => import::import(&arguments),
        Command::Memory(arguments) => memory::memory(&arguments),
        Command::Cosched(arguments) => match cosched::cosched(&arguments) {
            Ok(status) => return ExitCode::from(status),
            Err(failure) => Err(failure),
        },
        Command::Init { file } => starters::init(&file),
        Command::Schema => starters::schema(),
        Command::Completions { shell } => starters::completions(shell),
        Command::Doctor => doctor::doctor(),
        Command::Kernel { tree } => kernel(tree.as_deref()),
    };
    let status = result.unwrap_or_else(exit::report);
    ExitCode::from(status as u8)
}

fn kernel(tree: Option<&Path>) -> Result<Status, Failure> {
    signals::catch_interruptions();
    let builder = Builder::from_env();
    let kernel = match tree {
        Some(tree) => builder.build_in_tree(tree, &mut BuildProgress::new(false)),
        None => builder.obtain(&mut BuildProgress::new(false)),
    }?;
    terminal::print(&format!("{}\n", kernel.path.display()))?;
    Ok(Status::Success)
}
