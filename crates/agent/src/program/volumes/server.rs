//! The host that holds the volumes, and its connections to the hosts that mount them.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use netlapse_agent::{Root, Volume};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::process::{Resource, Rlimit};

use super::tree::Tree;
use super::wire::{self, BUFFER, Request};
use super::{PORT, addresses};
use crate::failure::{Context, Result};
use crate::mounts::{copy_whole, in_memory};
use crate::netlink::{self, Link, Netlink};
use crate::root::{Stage, set_mode};

const HOME: &str = "/run/netlapse/volumes";

pub struct Server {
    listener: TcpListener,
    folders: Vec<PathBuf>,
    sessions: Vec<Session>,
    buffer: Vec<u8>,
}

/// One mount of one client.
struct Session {
    stream: TcpStream,
    client: IpAddr,
    /// Once the client has said which volume it wants.
    tree: Option<Tree>,
    received: Vec<u8>,
    /// A client that is paused must not hold up the others.
    unsent: Vec<u8>,
}

impl Server {
    /// `links` has each port's index in the kernel.
    pub fn start(volumes: &[Volume], links: &[u32]) -> Result<Self> {
        let requests = (0..=u16::MAX).zip(links).map(|(port, &index)| {
            let name = "a link to a host with volumes";
            netlink::Request::Address(Link { name, index }, addresses(port)[0])
        });
        Netlink::open()?.apply(&Vec::from_iter(requests))?;
        // Each file that a client knows of is held open, and has the mode that the client asked for.
        let most = Some(1 << 20);
        let limit = Rlimit {
            current: most,
            maximum: most,
        };
        rustix::process::setrlimit(Resource::Nofile, limit).or_broken("allow more open files")?;
        let folder = |(index, volume): (usize, &Volume)| {
            let folder = Path::new(HOME).join(index.to_string());
            make(&folder, volume).map(|()| folder)
        };
        let folders = volumes
            .iter()
            .enumerate()
            .map(folder)
            .collect::<io::Result<_>>();
        let folders = folders.or_refused("fill a volume")?;
        rustix::process::umask(Mode::empty());
        let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT));
        let listener = listener.and_then(|it| it.set_nonblocking(true).map(|()| it));
        Ok(Self {
            listener: listener.or_broken("listen for hosts with volumes")?,
            folders,
            sessions: Vec::new(),
            buffer: vec![0; BUFFER],
        })
    }

    pub fn sources(&self) -> impl Iterator<Item = PollFd<'_>> {
        let streams = self.sessions.iter().map(|it| match it.unsent.is_empty() {
            true => PollFd::new(&it.stream, PollFlags::IN),
            false => PollFd::new(&it.stream, PollFlags::IN | PollFlags::OUT),
        });
        streams.chain([PollFd::new(&self.listener, PollFlags::IN)])
    }

    /// The host at this port has crashed, which frees its locks.
    pub fn forget(&mut self, port: u16) {
        let client = addresses(port)[1].ip;
        self.sessions.retain(|it| it.client != client);
    }

    /// Does all that can be done without waiting.
    pub fn pump(&mut self) {
        while let Ok((stream, address)) = self.listener.accept() {
            self.sessions.extend(Session::new(stream, address.ip()));
        }
        let (folders, buffer) = (&self.folders, &mut self.buffer);
        self.sessions
            .retain_mut(|it| it.serve(folders, buffer).is_ok());
        for session in &mut self.sessions {
            if let Some(tree) = &mut session.tree {
                tree.retry_locks(&mut session.unsent);
            }
            // A connection that has broken shows in the next read.
            if !session.unsent.is_empty()
                && let Ok(count) = session.stream.write(&session.unsent)
            {
                session.unsent.drain(..count);
            }
        }
    }
}

impl Session {
    fn new(stream: TcpStream, client: IpAddr) -> io::Result<Self> {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        // Nothing of it may linger until the client boots again.
        rustix::net::sockopt::set_socket_linger(&stream, Some(Duration::ZERO))?;
        Ok(Self {
            stream,
            client,
            tree: None,
            received: Vec::new(),
            unsent: Vec::new(),
        })
    }

    fn serve(&mut self, folders: &[PathBuf], buffer: &mut [u8]) -> io::Result<()> {
        match self.stream.read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            count => self.received.extend(&buffer[..count?]),
        }
        if let (None, Some(&index)) = (&self.tree, self.received.first_chunk()) {
            let folder = folders.get(usize::from(u16::from_ne_bytes(index)));
            self.tree = Some(Tree::open(folder.ok_or(ErrorKind::NotFound)?)?);
            self.received.drain(..2);
        }
        while let Some(tree) = &mut self.tree
            && let Some(message) =
                wire::length(&self.received).and_then(|it| self.received.get(..it))
        {
            tree.serve(Request::parse(message)?, &mut self.unsent);
            self.received.drain(..message.len());
        }
        Ok(())
    }
}

fn make(folder: &Path, volume: &Volume) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    in_memory(folder, volume.size)?;
    set_mode(folder, 0o777)?;
    for (root, path) in &volume.seeds {
        if fs::read_dir(folder)?.next().is_none() {
            Stage::with(|stage| seed(stage, root, path, folder))?;
        }
    }
    Ok(())
}

/// Links on the way to the folder lead where they do in its own root.
fn seed(stage: &mut Stage, root: &Root, path: &Path, target: &Path) -> io::Result<()> {
    let (flags, mode) = (OFlags::PATH | OFlags::DIRECTORY, Mode::empty());
    let root = rustix::fs::open(stage.root(root)?, flags, mode)?;
    match rustix::fs::openat2(root, path, flags, mode, ResolveFlags::IN_ROOT) {
        Ok(found) => copy_whole(
            Path::new(&format!("/proc/self/fd/{}/.", found.as_raw_fd())),
            target,
        ),
        Err(_) => Ok(()),
    }
}
