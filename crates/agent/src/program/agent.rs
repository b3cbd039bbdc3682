//! The life of PID 1: a template's set-up, a host's set-up, then waiting for things to do.

use std::convert::Infallible;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use netlapse_agent::relay::Relay;
use netlapse_agent::{Change, Common, Harm, Host, Manner, Order, Provision, Report, Root};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, Rlimit};

use crate::changes::Changes;
use crate::charges::Charges;
use crate::commands::Commands;
use crate::environment::Environment;
use crate::failure::{Context, Failure, Result};
use crate::kernel::Control;
use crate::names::NameServer;
use crate::processes::Processes;
use crate::spawn::Children;
use crate::volumes::{self, server::Server};
use crate::{corruption, etc, files, journals, mounts, network, root, rsh, storage, sysctl};

const OPEN_FILES: Rlimit = Rlimit {
    current: Some(1024),
    maximum: Some(1 << 20),
};

pub fn main() -> Result<Infallible> {
    if std::process::id() != 1 {
        let cause = "this program runs only as PID 1 of a netlapse guest";
        return Err(Failure::broken(cause));
    }
    let mut control = Control::open()?;
    let Err(failure) = run(&mut control);
    control.send(&Report::Failed {
        cause: failure.cause,
        scenario_at_fault: failure.scenario_at_fault,
    })?;
    // Ending would panic the kernel, which would bury the cause.
    loop {
        std::thread::park();
    }
}

fn run(control: &mut Control) -> Result<Infallible> {
    keep_last_words()?;
    let Order::Prepare(common) = control.next_order()? else {
        return Err(out_of_turn());
    };
    let children = boot(&common.root)?;
    let folder = prepare(common)?;
    control.lead_to_folder();
    // Each clone would copy the heap that held all hosts' names.
    // SAFETY: it only gives back what is free.
    unsafe { libc::malloc_trim(0) };
    control.send(&Report::Prepared)?;

    let (provision, order) = match control.next_order()? {
        Order::Provide(provision) => (provision, control.next_order()?),
        order => (Provision::default(), order),
    };
    let Order::Configure(host) = order else {
        return Err(out_of_turn());
    };
    let mut duties = configure(control, *host, &provision, &folder)?;
    let rsh = rsh::server::listen().or_broken("listen for netlapse-rsh")?;
    control.send(&Report::Configured)?;

    loop {
        serve(control, &children, &rsh, &mut duties)?;
    }
}

/// What a host that is set up looks after.
struct Duties {
    processes: Processes,
    charges: Charges,
    commands: Commands,
    changes: Changes,
    relay: Relay,
    volumes: Option<Server>,
    names: Option<NameServer>,
}

fn out_of_turn() -> Failure {
    Failure::broken("the agent was given an order out of turn")
}

/// Should the agent panic, its last words reach the kernel log.
fn keep_last_words() -> Result<()> {
    if let Ok(log) = std::fs::File::options().write(true).open("/dev/kmsg") {
        rustix::stdio::dup2_stderr(log).or_broken("write to the kernel log")?;
    }
    Ok(())
}

/// Does what depends only on the root. The kernel never picks PID 1 when it runs out of memory,
/// so there is no OOM score to set, and none for children to inherit.
fn boot(root: &Root) -> Result<Children> {
    root::build(root)?;
    etc::write_defaults()?;
    sysctl::set_defaults()?;
    rustix::process::setrlimit(Resource::Nofile, OPEN_FILES).or_broken("limit open files")?;
    Children::watch().or_broken("watch for ending processes")
}

fn prepare(common: Common) -> Result<PathBuf> {
    root::show_folder(&common.folder, &common.root)?;
    etc::write_common(&common)?;
    journals::open_history()?;
    Ok(common.folder)
}

fn configure(
    control: &Control,
    host: Host,
    provision: &Provision,
    folder: &Path,
) -> Result<Duties> {
    let mut identity = host.identity;
    identity.seed = host.past.as_ref().map_or(identity.seed, |past| past.seed);
    control.identify(&identity)?;
    root::mount_out(host.out_limit)?;
    if let Some(past) = &host.past {
        storage::adopt_out(control, past)?;
    }
    if let Some(disk) = &host.disk {
        storage::mount_disk(control, disk)?;
    }
    rustix::system::sethostname(host.name.as_bytes()).or_refused("set the host name")?;
    etc::write_identity(&host)?;
    if provision.has_name_server {
        etc::use_own_name_server()?;
    }
    let attachments = mounts::make(&provision.mounts, host.disk.as_ref())?;
    files::install(&host.files)?;
    mounts::seal(&provision.mounts)?;
    let indices = network::configure(control, &host)?;
    volumes::client::start(attachments, &indices)?;
    let served = Some(&provision.volumes).filter(|it| !it.is_empty());
    let names = provision.has_name_server.then(NameServer::start);
    Ok(Duties {
        volumes: served.map(|it| Server::start(it, &indices)).transpose()?,
        names: names.transpose().or_broken("start the name server")?,
        processes: Processes::new(Environment::new(folder, host.env)),
        charges: Charges::default(),
        commands: Commands::default(),
        changes: Changes::new(host.interfaces, indices),
        relay: Relay::default(),
    })
}

/// Sleeps until something happens, and deals with it.
fn serve(
    control: &mut Control,
    children: &Children,
    rsh: &TcpListener,
    duties: &mut Duties,
) -> Result<()> {
    let Duties {
        processes,
        charges,
        commands,
        changes,
        relay,
        volumes,
        names,
    } = duties;
    let timeouts = [
        processes.until_next_probe(),
        charges.until_next(),
        commands.until_next_look(),
    ];
    let timeout = timeouts.into_iter().flatten().min();
    let timeout = timeout.and_then(|wait| Timespec::try_from(wait).ok());
    let mut sources = vec![
        PollFd::new(children, PollFlags::IN),
        PollFd::new(control, PollFlags::IN),
        PollFd::new(rsh, PollFlags::IN),
    ];
    sources.extend(commands.sources().chain(relay.sources()));
    sources.extend(volumes.iter().flat_map(Server::sources));
    sources.extend(names.iter().map(NameServer::source));
    retry_on_intr(|| poll(&mut sources, timeout.as_ref())).or_broken("wait")?;
    let [ended, ordered, called] = [0, 1, 2].map(|it| !sources[it].revents().is_empty());

    if ended {
        for (pid, status) in children.reap() {
            if let Some(report) = processes.ended(pid, status) {
                if let Report::Ended { id, .. } = report {
                    commands.end(id, control)?;
                }
                control.send(&charges.review(report))?;
            }
        }
    }
    let mut pieces = Vec::new();
    if ordered && let Some(order) = control.receive()? {
        match order {
            Order::Start(process) => {
                control.send(&processes.start(*process, &Manner::default(), control))?
            }
            Order::Run(process, manner) => {
                control.send(&charges.start(*process, manner, processes, control))?
            }
            Order::Stop { id, signal } => {
                let end = charges.stop(id, signal, processes);
                end.map_or(Ok(()), |report| control.send(&report))?;
            }
            Order::Signal { id, signal } => processes.signal(id, signal),
            Order::Reseed(seed) => control.reseed(seed)?,
            Order::Change(change) => {
                if let (Some(server), Change::Interface(port, interface)) = (&mut *volumes, &change)
                    && !interface.carrier
                {
                    server.forget(*port);
                }
                changes.apply(control, change)?;
            }
            Order::Harm(Harm::Kill {
                process,
                manner,
                signal,
                restart,
            }) => {
                let revival = restart.map(Duration::from_nanos);
                charges.kill(*process, manner, signal, revival, processes);
            }
            Order::Harm(Harm::Disk(state)) => control.set_disk(state)?,
            Order::Harm(Harm::Corrupt { files, bits }) => corruption::corrupt(&files, bits)?,
            Order::Harm(Harm::Schedule { is_random }) => control.set_schedule(is_random)?,
            Order::HostSdks(library) => processes.add_variables(journals::host_sdks(&library)?),
            Order::Handle(id, handling) => commands.handle(id, handling, processes, control)?,
            Order::Relay(flow, piece) => relay.take(flow, piece, &mut pieces),
            Order::Prepare(_) | Order::Provide(_) | Order::Configure(_) => {
                return Err(out_of_turn());
            }
        }
    }
    relay.pump(&mut pieces);
    for (flow, piece) in pieces {
        control.send(&Report::Relay(flow, piece))?;
    }
    if called {
        rsh::server::accept(rsh, processes.environment());
    }
    volumes.iter_mut().for_each(Server::pump);
    names.iter().for_each(NameServer::pump);
    for report in [processes.probe()?, charges.act(processes, control)].concat() {
        control.send(&charges.review(report))?;
    }
    commands.relay(control)
}
