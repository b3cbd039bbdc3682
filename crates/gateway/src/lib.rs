//! The real sockets and devices of a scenario's gateways. See `docs/real-time.md`.
//!
//! Only [`wait`] blocks for long. What is read stays in its [`Gateway`] until the engine takes it, at a
//! virtual time of the engine's choice.

mod offload;
mod ports;
mod wire;
mod writer;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU64;
use std::time::Duration;

use netlapse_agent::relay::{Flow, Piece, Pieces};
use netlapse_net::Plan;
use netlapse_outcome::GatewayOutcome as Tally;
use netlapse_scenario::{Forward, GatewayKind, NodeId, Scenario, Server};
use netlapse_units::Time;
use rustix::event::{PollFd, Timespec, poll};

use ports::Port;
use wire::Wire;
use writer::Writer;

/// The most datagrams or connections taken at once, so that a flood cannot stop time.
const BATCH: usize = 256;

/// A wire that brings this much at once carries a stream, and is left to fill for `MODERATION`. A
/// wake for each frame would cost its sender more than the frame does.
const STREAM_BYTES: u64 = 2500;
const MODERATION: Duration = Duration::from_micros(100);

/// Room for any frame or datagram.
const LARGEST: usize = 66 << 10;

pub struct Gateway {
    pub host: NodeId,
    pub tally: Tally,
    /// For the link of the host that it replaces.
    pub frames: Vec<Vec<u8>>,
    /// For its host's agent.
    pub pieces: Pieces,
    door: Door,
    buffer: Vec<u8>,
    is_streaming: bool,
}

enum Door {
    Port(Port),
    Wire(Writer),
}

impl Gateway {
    /// Opens one of [`Scenario::gateways`]. An address that cannot work is `InvalidInput`.
    pub fn open(scenario: &Scenario, plan: &Plan, index: usize) -> io::Result<Self> {
        let written = &scenario.gateways[index];
        let server = |forward| server(scenario, plan, written.host, forward);
        let with_writer = |(wire, at)| Ok((Door::Wire(Writer::new(wire)?), at));
        let opened = match &written.kind {
            GatewayKind::Tcp(it) => server(it).and_then(|to| Port::tcp(index, it.listen, to)),
            GatewayKind::Udp(it) => server(it).and_then(|to| Port::udp(index, it.listen, to)),
            GatewayKind::Tap(name) => Wire::tap(name).and_then(with_writer),
            &GatewayKind::Vxlan {
                vni,
                listen,
                remote,
            } => Wire::vxlan(vni, listen, remote).and_then(with_writer),
        };
        let (door, at) = opened.map_err(|error| blame(&written.name, &error))?;
        Ok(Self {
            host: written.host,
            tally: Tally {
                name: written.name.clone(),
                kind: written.kind.word().to_owned(),
                at,
                ..Tally::default()
            },
            frames: Vec::new(),
            pieces: Vec::new(),
            door,
            buffer: vec![0; LARGEST],
            is_streaming: false,
        })
    }

    /// Reads some of what has come from the outside. `now` never repeats in a run's history.
    pub fn read(&mut self, now: Time) -> io::Result<()> {
        let (buffer, tally) = (&mut self.buffer[..], &mut self.tally);
        match &mut self.door {
            Door::Port(port) => port.read(now, buffer, tally, &mut self.pieces),
            Door::Wire(writer) => {
                let before = tally.bytes_in;
                let read = writer.wire().read(buffer, tally, &mut self.frames);
                self.is_streaming = tally.bytes_in - before >= STREAM_BYTES;
                read
            }
        }
        .map_err(|error| blame(&self.tally.name, &error))
    }

    /// Takes a frame that has reached the host that it replaces, until [`Gateway::flush`].
    pub fn write_frame(&mut self, frame: &[u8]) {
        if let Door::Wire(writer) = &mut self.door {
            writer.frames.push(frame.to_vec());
            if writer.frames.len() >= BATCH {
                writer.flush();
            }
        }
    }

    /// Passes on the frames that it has taken.
    pub fn flush(&mut self) {
        if let Door::Wire(writer) = &mut self.door {
            writer.flush();
        }
    }

    /// Completes the tally, at the end of a run.
    pub fn finish(&mut self) {
        if let Door::Wire(writer) = &mut self.door {
            writer.finish(&mut self.tally);
        }
    }

    /// Passes on what its host's agent sent.
    pub fn write_piece(&mut self, flow: Flow, piece: Piece) {
        if let Door::Port(port) = &mut self.door {
            port.write(flow, piece, &mut self.tally, &mut self.pieces);
        }
    }

    /// Ends every flow on both sides, for when one side has lost its halves.
    pub fn reset(&mut self) {
        if let Door::Port(port) = &mut self.door {
            self.pieces = vec![port.reset()];
        }
    }
}

/// Makes the calling thread's waits end on time, and not up to 50 us later.
pub fn wake_promptly() {
    // A refusal costs only precision.
    let _ = rustix::thread::set_current_timer_slack(NonZeroU64::new(1));
}

/// Sleeps until one of the gateways has something to do, for at most `timeout`.
pub fn wait<'g>(gateways: impl Iterator<Item = &'g Gateway>, mut timeout: Duration) {
    let mut sources: Vec<PollFd<'_>> = Vec::new();
    for gateway in gateways {
        match &gateway.door {
            Door::Port(port) => sources.extend(port.sources()),
            Door::Wire(_) if gateway.is_streaming => timeout = timeout.min(MODERATION),
            Door::Wire(writer) => sources.push(writer.wire().source()),
        }
    }
    // After a signal, the caller finds that it is early and waits again.
    let _ = poll(&mut sources, Timespec::try_from(timeout).ok().as_ref());
}

fn server(scenario: &Scenario, plan: &Plan, from: NodeId, it: &Forward) -> io::Result<SocketAddr> {
    let ip = match it.to {
        Server::Address(ip) => ip,
        Server::Host(host) => match plan.addresses_of_name(host).first() {
            Some(&ip) => ip,
            None if host == from => Ipv4Addr::LOCALHOST.into(),
            None => {
                let why = format!("`{}` has no address", scenario.nodes[host].name);
                return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
            }
        },
    };
    Ok(SocketAddr::new(ip, it.port))
}

fn blame(name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("gateway {name}: {error}"))
}

fn cannot_listen(address: SocketAddr) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot listen on {address}: {error}"))
}

/// A UDP socket that never blocks, with its address.
fn bind_udp(address: SocketAddr) -> io::Result<(std::net::UdpSocket, String)> {
    let socket = std::net::UdpSocket::bind(address).map_err(cannot_listen(address))?;
    socket.set_nonblocking(true)?;
    // Bursts arrive while guests take their turns. The machine may grant less.
    rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4 << 20)?;
    let at = socket.local_addr()?.to_string();
    Ok((socket, at))
}

/// `None` if there is nothing to read yet.
fn ready<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        read => read.map(Some),
    }
}
