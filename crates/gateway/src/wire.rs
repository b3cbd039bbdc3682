//! Ethernet frames to and from a TAP device or a VXLAN tunnel (RFC 7348).

use std::fs::File;
use std::io::{self, IoSlice, Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use rustix::event::{PollFd, PollFlags};
use rustix::net::SocketAddrAny;

use crate::{Tally, bind_udp, offload, ready};

const TUN: &str = "/dev/net/tun";
const ETHERNET_HEADER: usize = 14;
const VXLAN_HEADER: usize = 8;
const HAS_VNI: u8 = 0x08;

/// The most frames taken at once, so that a flood cannot stop time. They fill a fast link for a step.
const MOST_FRAMES: usize = 1024;

/// The most datagrams that Linux cuts from one write, and their bytes.
const MOST_SEGMENTS: usize = 64;
const MOST_SEGMENTED: usize = 65_000;

pub enum Wire {
    Tap(File),
    Vxlan {
        socket: UdpSocket,
        remote: SocketAddr,
        vni: u32,
    },
}

/// The start of Linux's `struct ifreq`, and room for the rest.
#[repr(C, align(8))]
#[derive(Default)]
struct Request {
    name: [u8; 16],
    flags: libc::c_int,
    rest: [u8; 20],
}

impl Wire {
    /// Attaches to the device, or makes one that lasts as long as the run.
    pub fn tap(name: &str) -> io::Result<(Self, String)> {
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK);
        let file = (options.open(TUN))
            .map_err(|error| io::Error::other(format!("cannot open {TUN}: {error}")))?;
        let mut request = Request {
            flags: libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR,
            ..Request::default()
        };
        request.name[..name.len()].copy_from_slice(name.as_bytes());
        // SAFETY: the request is as large as the `ifreq` that the kernel reads and writes.
        if unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &mut request) } == 0 {
            // An earlier user of the device may have left another size.
            let lead = libc::c_int::try_from(offload::LEAD).expect("it is small");
            // SAFETY: the request reads an `int`.
            if unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETVNETHDRSZ, &lead) } == 0 {
                offer(
                    &file,
                    libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6,
                );
                return Ok((Self::Tap(file), name.to_owned()));
            }
        }
        let error = io::Error::last_os_error();
        let mend = match error.raw_os_error() {
            Some(libc::EPERM) => {
                format!("; root can make it yours: ip tuntap add {name} mode tap user $USER")
            }
            Some(libc::EINVAL) => "; a device of another kind has that name".to_owned(),
            _ => String::new(),
        };
        Err(io::Error::other(format!(
            "cannot attach to the TAP device {name}: {error}{mend}"
        )))
    }

    pub fn vxlan(vni: u32, listen: SocketAddr, remote: SocketAddr) -> io::Result<(Self, String)> {
        let (socket, at) = bind_udp(listen)?;
        Ok((
            Self::Vxlan {
                socket,
                remote,
                vni,
            },
            at,
        ))
    }

    pub fn source(&self) -> PollFd<'_> {
        match self {
            Self::Tap(file) => PollFd::new(file, PollFlags::IN),
            Self::Vxlan { socket, .. } => PollFd::new(socket, PollFlags::IN),
        }
    }

    pub fn read(
        &self,
        buffer: &mut [u8],
        tally: &mut Tally,
        out: &mut Vec<Vec<u8>>,
    ) -> io::Result<()> {
        let first = out.len();
        for _ in 0..MOST_FRAMES {
            let taken = match self {
                Self::Tap(file) => {
                    let gone = |error| io::Error::other(format!("its device is gone: {error}"));
                    let size = ready((&*file).read(buffer)).map_err(gone)?;
                    size.map(|size| offload::cut(&buffer[..size], out))
                }
                // A tunnel's end picks its source port by flow, so only the address counts.
                Self::Vxlan {
                    socket,
                    remote,
                    vni,
                } => ready(socket.recv_from(buffer))?.map(|(size, from)| {
                    let frame = unwrap(&buffer[..size], *vni).filter(|_| from.ip() == remote.ip());
                    let frame = frame.filter(|it| it.len() >= ETHERNET_HEADER);
                    frame.map(|it| out.push(it.to_vec()))
                }),
            };
            tally.dropped += u64::from(taken == Some(None));
            if taken.is_none() || out.len() - first >= MOST_FRAMES {
                break;
            }
        }
        tally.bytes_in += out[first..].iter().map(|it| it.len() as u64).sum::<u64>();
        Ok(())
    }

    /// Writes the first of `frames` with one call. Returns how many, and whether they were taken.
    pub fn write(&self, frames: &[Vec<u8>], buffer: &mut Vec<u8>) -> (usize, bool) {
        let (socket, remote, vni) = match self {
            Self::Tap(file) => {
                let count = offload::join(frames, buffer);
                return (count, (&*file).write(buffer).is_ok());
            }
            Self::Vxlan {
                socket,
                remote,
                vni,
            } => (socket, remote, *vni),
        };
        let size = VXLAN_HEADER + frames[0].len();
        let most = (MOST_SEGMENTED / size).clamp(1, MOST_SEGMENTS);
        let alike = frames
            .iter()
            .take(most)
            .take_while(|it| it.len() == frames[0].len());
        buffer.clear();
        alike.for_each(|frame| wrap(frame, vni, buffer));
        // A path or a card may refuse segments, and still take datagrams one by one.
        if buffer.len() > size && send_segments(socket, buffer, size, *remote) {
            return (buffer.len() / size, true);
        }
        (1, socket.send_to(&buffer[..size], remote).is_ok())
    }
}

/// A device may outlast the run, and its next user may know nothing of long segments.
impl Drop for Wire {
    fn drop(&mut self) {
        if let Self::Tap(file) = self {
            offer(file, 0);
        }
    }
}

/// Tells the real kernel what it may leave to us. A refusal costs only speed.
fn offer(tap: &File, offloads: libc::c_uint) {
    // SAFETY: the request takes a number.
    unsafe {
        libc::ioctl(
            tap.as_raw_fd(),
            libc::TUNSETOFFLOAD,
            libc::c_ulong::from(offloads),
        )
    };
}

/// Sends datagrams of `size` bytes that lie side by side, and returns whether they were taken.
fn send_segments(socket: &UdpSocket, bytes: &[u8], size: usize, to: SocketAddr) -> bool {
    #[repr(C)]
    struct Control(libc::cmsghdr, u16);

    let (to, mut parts) = (SocketAddrAny::from(to), [IoSlice::new(bytes)]);
    // SAFETY: zeros are valid in both. The message points only to what outlives the call, and the
    // control data is a header with its value where the kernel looks for that.
    unsafe {
        let (mut control, mut message): (Control, libc::msghdr) = std::mem::zeroed();
        control.0.cmsg_len = libc::CMSG_LEN(2) as _;
        (control.0.cmsg_level, control.0.cmsg_type) = (libc::SOL_UDP, libc::UDP_SEGMENT);
        control.1 = size.try_into().expect("two of them fit in a datagram");
        (message.msg_name, message.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.addr_len());
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr().cast(), 1);
        message.msg_control = (&raw mut control).cast();
        message.msg_controllen = size_of::<Control>() as _;
        libc::sendmsg(socket.as_raw_fd(), &message, 0) >= 0
    }
}

fn wrap(frame: &[u8], vni: u32, out: &mut Vec<u8>) {
    for part in [&[HAS_VNI, 0, 0, 0], &(vni << 8).to_be_bytes(), frame] {
        out.extend_from_slice(part);
    }
}

/// The frame in a datagram of this network. Reserved bits are ignored, as the RFC asks.
fn unwrap(datagram: &[u8], vni: u32) -> Option<&[u8]> {
    let (&[flags, _, _, _, a, b, c, _], frame) = datagram.split_first_chunk()?;
    (flags & HAS_VNI != 0 && u32::from_be_bytes([0, a, b, c]) == vni).then_some(frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flag_and_the_network_number_count() {
        let mut datagram = Vec::new();
        wrap(b"frame", 0x12_3456, &mut datagram);
        assert_eq!(datagram, b"\x08\0\0\0\x12\x34\x56\0frame");
        for bit in 0..64 {
            let mut flipped = datagram.clone();
            flipped[bit / 8] ^= 0x80 >> (bit % 8);
            let counts = bit == 4 || (32..56).contains(&bit);
            assert_eq!(unwrap(&flipped, 0x12_3456).is_none(), counts, "bit {bit}");
        }
        assert!((0..8).all(|size| unwrap(&datagram[..size], 0x12_3456).is_none()));
    }

    #[test]
    fn a_request_is_an_ifreq() {
        assert_eq!(size_of::<Request>(), size_of::<libc::ifreq>());
    }
}
