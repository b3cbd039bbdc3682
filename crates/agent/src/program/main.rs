//! PID 1 of every guest and, under other names, `netlapse-each` and both ends of `netlapse-rsh`.
//!
//! Thousands of hosts each run a copy, so it does as much as it can before the template guest is
//! cloned, and sleeps without a timer unless a readiness probe is due.

mod agent;
mod changes;
mod charges;
mod commands;
mod corruption;
mod each;
mod environment;
mod etc;
mod failure;
mod files;
mod foreground;
mod journals;
mod kernel;
mod mounts;
mod names;
mod netlink;
mod network;
mod oom;
mod ports;
mod processes;
mod root;
mod rsh;
mod shell;
mod spawn;
mod storage;
mod sysctl;
mod terminal;
mod users;
mod volumes;

use std::path::Path;
use std::process::ExitCode;

/// Where the kernel shows this program.
const OWN_PATH: &str = "/.netlapse-agent";

fn main() -> ExitCode {
    let mut args = std::env::args_os();
    let program = args.next().unwrap_or_default();
    let name = Path::new(&program).file_name().unwrap_or_default();
    let outcome = if name == rsh::CLIENT_NAME {
        rsh::client::main(args.collect())
    } else if name == rsh::SERVER_NAME {
        rsh::server::main()
    } else if name == each::NAME {
        Ok(each::main(&Vec::from_iter(args)))
    } else if name == journals::STOP_FAULTS {
        journals::stop_faults(args.collect())
    } else {
        agent::main().map(|never| match never {})
    };
    ExitCode::from(outcome.unwrap_or_else(|failure| {
        eprintln!("{}: {}", name.display(), failure.cause);
        rsh::FAILED
    }))
}
