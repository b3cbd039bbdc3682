//! Just enough of rtnetlink to set a host up in a few system calls.
//!
//! `netlink-packet-route` 0.34, used only to encode requests, added 186 KiB to an agent of
//! 1,390 KiB, which every guest holds. It also lacks the options of all our qdiscs but FQ-CoDel.

mod aqm;
mod classes;
mod message;

use std::os::fd::{AsRawFd, OwnedFd};

use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SocketFlags, SocketType};

use crate::failure::{Context, Failure, Result};
use crate::kernel::checked;
use message::Rejection;
pub use message::{Link, Request};

/// Keeps a batch far below the socket's buffer, even for a host with thousands of routes.
const BATCH: usize = 128;

pub struct Netlink(OwnedFd);

impl Netlink {
    pub fn open() -> Result<Self> {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
        let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None);
        let socket = socket.or_broken("open a netlink socket")?;
        let on: libc::c_int = 1;
        // SAFETY: the option's value is an int of 4 bytes, which lives through the call.
        let status = unsafe {
            libc::setsockopt(
                socket.as_raw_fd(),
                libc::SOL_NETLINK,
                libc::NETLINK_EXT_ACK,
                (&raw const on).cast(),
                4,
            )
        };
        checked(status).or_broken("ask netlink to explain its errors")?;
        Ok(Self(socket))
    }

    pub fn link<'a>(&self, name: &'a str) -> Result<Link<'a>> {
        let index = rustix::net::netdevice::name_to_index(&self.0, name);
        let index = index.or_broken(format_args!("find {name}"))?;
        Ok(Link { name, index })
    }

    /// Turns off the card's checking of received checksums, which leaves it to the stack.
    pub fn verify_checksums(&self, name: &str) -> Result<()> {
        // struct ethtool_value: the command ETHTOOL_SRXCSUM, and off.
        let mut value: [u32; 2] = [0x15, 0];
        let mut request = libc::ifreq {
            ifr_name: [0; libc::IFNAMSIZ],
            ifr_ifru: libc::__c_anonymous_ifr_ifru {
                ifru_data: value.as_mut_ptr().cast(),
            },
        };
        for (letter, byte) in request.ifr_name.iter_mut().zip(name.bytes()) {
            *letter = byte.cast_signed();
        }
        // SAFETY: the request and the value that it points to live through the call.
        let status = unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SIOCETHTOOL, &mut request) };
        let action = format_args!("have {name} verify checksums");
        checked(status).map(drop).or_broken(action)
    }

    /// Carries out the requests in order, and names the first that fails.
    pub fn apply(&self, requests: &[Request]) -> Result<()> {
        let mut buffer = Vec::with_capacity(1024);
        for batch in requests.chunks(BATCH) {
            buffer.clear();
            for (sequence, request) in (0..).zip(batch) {
                request.encode(sequence, &mut buffer);
            }
            rustix::io::write(&self.0, &buffer).or_broken("write to netlink")?;
            if let Some(rejection) = self.first_rejection(&mut buffer)? {
                let request = batch.get(rejection.sequence as usize).ok_or_else(garbled)?;
                let cause = format!("cannot {request}: {}", rejection.reason);
                return Err(Failure::refused(cause));
            }
        }
        Ok(())
    }

    /// The kernel deals with a batch while we write it, and answers only what failed.
    fn first_rejection(&self, buffer: &mut Vec<u8>) -> Result<Option<Rejection>> {
        loop {
            buffer.clear();
            match rustix::net::recv(&self.0, spare_capacity(buffer), RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => return Ok(None),
                // Later rejections were dropped, but the first is still there.
                Err(Errno::NOBUFS) => {}
                outcome => {
                    outcome.or_broken("read from netlink")?;
                    return Rejection::decode(buffer).map(Some).ok_or_else(garbled);
                }
            }
        }
    }
}

fn garbled() -> Failure {
    Failure::broken("netlink gave an answer that makes no sense")
}
