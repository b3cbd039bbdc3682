//! Answers DNS queries from `/etc/hosts`, at the address where a container finds Docker's server.
//!
//! It knows three kinds of record, which is too little to put a DNS library into every guest for.

use std::fmt::Write;
use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4, UdpSocket};

use rustix::event::{PollFd, PollFlags};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

use crate::etc::{HOSTS, NAME_SERVER};

const HEADER: usize = 12;
/// Every client takes this much, and none is sent to TCP for the rest.
const MOST_BYTES: usize = 512;
const A: u16 = 1;
const PTR: u16 = 12;
const AAAA: u16 = 28;
/// As Docker says of a name that it cannot pass on.
const SERVER_FAILURE: u8 = 2;
/// Between a record's type and its length: the class IN, and Docker's 600 s to live.
const CLASS_AND_LIFE: [u8; 6] = [0, 1, 0, 0, 2, 88];

pub struct NameServer(UdpSocket);

impl NameServer {
    pub fn start() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::INET, SocketType::DGRAM, flags, None)?;
        // A server of the host's own can then still take the port on every address.
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_socket_reuseport(&socket, true)?;
        rustix::net::bind(&socket, &SocketAddrV4::new(NAME_SERVER, 53))?;
        Ok(Self(socket.into()))
    }

    pub fn source(&self) -> PollFd<'_> {
        PollFd::new(&self.0, PollFlags::IN)
    }

    pub fn pump(&self) {
        let mut query = [0; MOST_BYTES];
        while let Ok((length, client)) = self.0.recv_from(&mut query) {
            let hosts = fs::read_to_string(HOSTS).unwrap_or_default();
            if let Some(reply) = reply(&query[..length], &hosts) {
                let _ = self.0.send_to(&reply, client);
            }
        }
    }
}

/// `None` for anything but a plain query with one question.
fn reply(query: &[u8], hosts: &str) -> Option<Vec<u8>> {
    let (header, mut rest) = query.split_first_chunk::<HEADER>()?;
    if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
        return None;
    }
    let mut labels = Vec::new();
    while let (&length @ 1.., after) = rest.split_first()? {
        let label;
        (label, rest) = after.split_at_checked(length.into())?;
        labels.push(String::from_utf8_lossy(label));
    }
    let ([_, kind @ .., _, _], rest) = rest.split_first_chunk::<5>()?;
    let found = records(&labels.join("."), hosts);

    let mut reply = query[..query.len() - rest.len()].to_vec();
    // An answer that repeats the wish for recursion, and offers it.
    reply[2] = 0x80 | header[2] & 1;
    reply[3] = 0x80 | if found.is_empty() { SERVER_FAILURE } else { 0 };
    reply[6..HEADER].fill(0);
    for (_, data) in found.iter().filter(|it| it.0.to_be_bytes() == *kind) {
        // Its name points at the question's.
        let length = [0, data.len().try_into().ok()?];
        let record = [&[0xc0, 12][..], kind, &CLASS_AND_LIFE, &length, data].concat();
        if reply.len() + record.len() <= MOST_BYTES {
            reply.extend(record);
            reply[7] += 1;
        }
    }
    Some(reply)
}

/// Each with its type.
fn records(wanted: &str, hosts: &str) -> Vec<(u16, Vec<u8>)> {
    let record = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace().peekable();
        let address = words.next()?.parse().ok()?;
        let first = *words.peek()?;
        match address {
            _ if wanted.eq_ignore_ascii_case(&reverse_name(address)) => Some((PTR, encode(first)?)),
            _ if !words.any(|it| it.eq_ignore_ascii_case(wanted)) => None,
            IpAddr::V4(address) => Some((A, address.octets().to_vec())),
            IpAddr::V6(address) => Some((AAAA, address.octets().to_vec())),
        }
    };
    hosts.lines().filter_map(record).collect()
}

fn reverse_name(address: IpAddr) -> String {
    match address {
        IpAddr::V4(it) => format!(
            "{}.in-addr.arpa",
            Ipv4Addr::from_bits(it.to_bits().swap_bytes())
        ),
        IpAddr::V6(it) => {
            let mut name = String::new();
            for byte in it.octets().iter().rev() {
                let _ = write!(name, "{:x}.{:x}.", byte & 15, byte >> 4);
            }
            name + "ip6.arpa"
        }
    }
}

fn encode(name: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for label in name.trim_end_matches('.').split('.').chain([""]) {
        bytes.push(label.len().try_into().ok()?);
        bytes.extend(label.as_bytes());
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn query(name: &str, kind: u16) -> Vec<u8> {
        let header = [7, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        [
            &header[..],
            &encode(name).unwrap(),
            &kind.to_be_bytes(),
            &[0, 1],
        ]
        .concat()
    }

    #[test]
    fn a_name_has_the_records_of_its_lines() {
        let many = String::from_iter((0..40).map(|it| format!("10.1.0.{it} many\n")));
        let hosts = many + "10.0.0.2 db Store # old\nfd00::2 db\n";
        let code_and_count = |name: &str, kind| {
            let reply = reply(&query(name, kind), &hosts).unwrap();
            (reply[3] & 15, reply[7])
        };
        assert_eq!(code_and_count("DB", AAAA), (0, 1));
        assert_eq!(code_and_count("store", AAAA), (0, 0));
        assert_eq!(code_and_count("old", A), (SERVER_FAILURE, 0));
        assert_eq!(code_and_count("many", A), (0, 30));
        let reverse = format!("2.{}d.f.ip6.arpa", "0.".repeat(29));
        assert_eq!(code_and_count(&reverse, PTR), (0, 1));
    }

    #[test]
    fn a_query_that_is_cut_short_gets_no_reply() {
        let whole = query("db.test", A);
        assert!((0..whole.len()).all(|length| reply(&whole[..length], "").is_none()));
    }
}
