//! Mounts volumes, and carries their requests to the server and its answers back.
//!
//! That is done by threads, as the agent's own waits while a child starts, perhaps in a volume.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use rustix::mount::{MountFlags, mount};

use super::wire::{self, BUFFER, CHUNK, Request};
use super::{PORT, addresses};
use crate::failure::{Context, Failure, Result};
use crate::kernel::checked;
use crate::netlink::{self, Link, Netlink};

const STACK: usize = 64 << 10;

pub struct Attachment {
    device: File,
    volume: u16,
    /// The ports of the link, here and at the server.
    ports: [u16; 2],
}

impl Attachment {
    pub fn new(path: &Path, volume: u16, ports: [u16; 2], is_read_only: bool) -> io::Result<Self> {
        let device = File::options().read(true).write(true).open("/dev/fuse");
        let device = device.map_err(|_| io::Error::other("the guest kernel lacks FUSE"))?;
        let options = CString::new(format!(
            "fd={},rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions,max_read={CHUNK}",
            device.as_raw_fd()
        ))?;
        let flags = if is_read_only {
            MountFlags::RDONLY
        } else {
            MountFlags::empty()
        };
        mount("volume", path, "fuse", flags, &*options)?;
        Ok(Self {
            device,
            volume,
            ports,
        })
    }

    /// No frame travels before time zero, so it connects only for the first real request.
    fn carry(self, server: IpAddr) -> io::Result<()> {
        let (mut buffer, mut greeting) = (vec![0; BUFFER], Vec::new());
        let count = self.receive(&mut buffer)?;
        let unique = Request::parse(&buffer[..count])?.unique;
        wire::answer(unique, Ok(wire::greeting()), &mut greeting);
        (&self.device).write_all(&greeting)?;

        let mut count = self.receive(&mut buffer)?;
        let mut stream = TcpStream::connect((server, PORT))?;
        stream.set_nodelay(true)?;
        stream.write_all(&self.volume.to_ne_bytes())?;
        let (answers, device) = (stream.try_clone()?, self.device.try_clone()?);
        spawn(move || deliver(answers, &device))?;
        loop {
            stream.write_all(&buffer[..count])?;
            count = self.receive(&mut buffer)?;
        }
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::retry_on_intr(|| {
            rustix::io::read(&self.device, &mut *buffer)
        })?)
    }
}

fn deliver(stream: TcpStream, mut device: &File) -> io::Result<()> {
    let (mut stream, mut buffer) = (BufReader::new(stream), vec![0; BUFFER]);
    loop {
        stream.read_exact(&mut buffer[..4])?;
        let length = wire::length(&buffer).unwrap_or_default().clamp(4, BUFFER);
        stream.read_exact(&mut buffer[4..length])?;
        // Whoever asked may have been killed since.
        let _ = device.write(&buffer[..length]);
    }
}

fn spawn(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    let logged = || work().inspect_err(|error| eprintln!("a volume has ended: {error}"));
    thread::Builder::new()
        .stack_size(STACK)
        .spawn(logged)
        .map(drop)
}

/// Moves the link into a network namespace of its own, out of reach of the host's firewall and
/// routes, and serves the mounts from there. `links` has each port's index in the kernel.
pub fn start(attachments: Vec<Attachment>, links: &[u32]) -> Result<()> {
    let Some([port, peer]) = attachments.first().map(|it| it.ports) else {
        return Ok(());
    };
    let index = links.get(usize::from(port)).copied();
    let index = index.ok_or_else(|| Failure::broken("the link to the volumes does not exist"))?;
    let (outside, (sender, receiver)) = (Netlink::open()?, mpsc::channel());
    let inside = move || -> Result<()> {
        // SAFETY: this passes only a number, and parts no memory or files from the other threads.
        checked(unsafe { libc::unshare(libc::CLONE_NEWNET) }).or_broken("make a namespace")?;
        let space = File::open("/proc/thread-self/ns/net").or_broken("open a namespace")?;
        let (name, [server, own]) = ("the link to the volumes", addresses(peer));
        let link = Link { name, index };
        outside.apply(&[netlink::Request::Move(link, space.as_fd().as_raw_fd())])?;
        Netlink::open()?.apply(&[
            netlink::Request::Up(link),
            netlink::Request::Address(link, own),
        ])?;
        let mut all = attachments.into_iter();
        all.try_for_each(|it| spawn(move || it.carry(server.ip)))
            .or_broken("start a thread")
    };
    spawn(move || sender.send(inside()).map_err(io::Error::other)).or_broken("start a thread")?;
    receiver.recv().map_err(Failure::broken)?
}
