//! Requests and rejections as bytes.

use std::net::IpAddr;
use std::os::fd::RawFd;
use std::{fmt, io};

use libc::{
    IFA_ADDRESS, IFA_BROADCAST, IFA_LOCAL, IFLA_NET_NS_FD, IFLA_TXQLEN, RT_SCOPE_LINK,
    RT_SCOPE_UNIVERSE, RT_TABLE_MAIN, RTA_DST, RTA_GATEWAY, RTA_OIF, RTM_DELROUTE, RTM_NEWADDR,
    RTM_NEWQDISC, RTM_NEWROUTE, RTM_NEWTFILTER, RTM_SETLINK, RTN_UNICAST, RTPROT_BOOT, TCA_KIND,
    TCA_OPTIONS,
};
use netlapse_agent::{Address, Classes, Queue};

use super::classes;
use crate::failure::explain;

// libc lacks these, or gives them wider types than their fields have.
const AF_INET: u8 = 2;
const AF_INET6: u8 = 10;
const IFA_F_NODAD: u8 = 2;
const IFF_UP: u32 = 1;
const NLM_F_REQUEST: u16 = 0x001;
const NLM_F_REPLACE: u16 = 0x100;
const NLM_F_CREATE: u16 = 0x400;
const NLMSG_ERROR: u16 = 2;
const NLMSGERR_ATTR_MSG: u16 = 1;
const TC_H_ROOT: u32 = u32::MAX;
const ETH_P_ALL: u16 = 3;
pub(super) const NESTED: u16 = 0x8000;

const HEADER: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link<'a> {
    pub name: &'a str,
    pub index: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Request<'a> {
    Up(Link<'a>),
    /// To the network namespace that this file stands for.
    Move(Link<'a>, RawFd),
    /// Sets `txqueuelen`.
    QueueLength(Link<'a>, u32),
    /// With the handle of its parent.
    Qdisc(Link<'a>, u32, Queue),
    Filter(Link<'a>, Classes),
    Address(Link<'a>, Address),
    /// The destination and the gateway, which is the unspecified address if there is none.
    Route(Address, IpAddr, Option<Link<'a>>),
    /// Deletes such a route.
    NoRoute(Address, IpAddr, Option<Link<'a>>),
}

impl<'a> Request<'a> {
    /// Those that give an interface its queue.
    pub fn queue(link: Link<'a>, queue: Queue) -> Vec<Self> {
        let mut requests = vec![Self::Qdisc(link, TC_H_ROOT, queue)];
        if let Queue::Classes(it) = queue {
            let leaves = classes::each(&it).map(|(id, _)| Self::Qdisc(link, id, it.each.into()));
            requests.extend(leaves.chain([Self::Filter(link, it)]));
        }
        requests
    }

    pub fn encode(&self, sequence: u32, out: &mut Vec<u8>) {
        let mut body = Body::default();
        let kind = match *self {
            Self::Up(link) => body.link(link, IFF_UP),
            Self::Move(link, space) => {
                let kind = body.link(link, 0);
                body.attribute(IFLA_NET_NS_FD, &space.to_ne_bytes());
                kind
            }
            Self::QueueLength(link, length) => body.queue_length(link, length),
            Self::Qdisc(link, parent, queue) => body.qdisc(link, parent, queue),
            Self::Filter(link, classes) => body.filter(link, &classes),
            Self::Address(link, address) => body.address(link, address),
            Self::Route(to, via, link) => body.route(to, via, link),
            Self::NoRoute(to, via, link) => {
                body.route(to, via, link);
                RTM_DELROUTE
            }
        };
        let length = u32::try_from(HEADER + body.0.len()).expect("a request is short");
        out.extend(length.to_ne_bytes());
        out.extend(kind.to_ne_bytes());
        out.extend((NLM_F_REQUEST | NLM_F_CREATE | NLM_F_REPLACE).to_ne_bytes());
        out.extend(sequence.to_ne_bytes());
        out.extend([0; 4]);
        out.extend(body.0);
    }
}

/// Completes "cannot ...".
impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Up(link) => write!(f, "bring {} up", link.name),
            Self::Move(link, _) => write!(f, "hide {}", link.name),
            Self::QueueLength(link, _) | Self::Qdisc(link, ..) | Self::Filter(link, _) => {
                write!(f, "set the queue of {}", link.name)
            }
            Self::Address(link, Address { ip, prefix_len }) => {
                write!(f, "give {} the address {ip}/{prefix_len}", link.name)
            }
            Self::Route(Address { ip, prefix_len }, via, _) => {
                write!(f, "add the route to {ip}/{prefix_len} via {via}")
            }
            Self::NoRoute(Address { ip, prefix_len }, via, _) => {
                write!(f, "delete the route to {ip}/{prefix_len} via {via}")
            }
        }
    }
}

/// A request's fixed struct, then its attributes. Each kind of request returns its message type.
#[derive(Default)]
pub(super) struct Body(pub Vec<u8>);

impl Body {
    fn link(&mut self, link: Link, flags_to_set: u32) -> u16 {
        // struct ifinfomsg: family and type, index, flags, and which flags to change.
        self.words(&[0, link.index, flags_to_set, flags_to_set]);
        RTM_SETLINK
    }

    fn queue_length(&mut self, link: Link, length: u32) -> u16 {
        let kind = self.link(link, 0);
        self.attribute(IFLA_TXQLEN, &length.to_ne_bytes());
        kind
    }

    fn qdisc(&mut self, link: Link, parent: u32, queue: Queue) -> u16 {
        let mut handle = 0;
        let fifo = |kind: &'static [u8], limit: u32| (kind, limit.to_ne_bytes().to_vec());
        let (kind, options) = match queue {
            Queue::Packets(packets) => fifo(b"pfifo\0", packets),
            Queue::Bytes(bytes) => fifo(b"bfifo\0", bytes.try_into().unwrap_or(u32::MAX)),
            Queue::Managed(aqm) => super::aqm::encode(aqm),
            Queue::Classes(it) => {
                handle = classes::HANDLE;
                (&b"ets\0"[..], classes::qdisc(&it))
            }
        };
        // struct tcmsg: family, index, handle, parent, info.
        self.words(&[0, link.index, handle, parent, 0]);
        self.attribute(TCA_KIND, kind);
        // The newer qdiscs insist on the flag.
        let flag = if matches!(kind, b"ets\0" | b"dualpi2\0") {
            NESTED
        } else {
            0
        };
        self.attribute(TCA_OPTIONS | flag, &options);
        RTM_NEWQDISC
    }

    fn filter(&mut self, link: Link, classes: &Classes) -> u16 {
        // The last word has the priority and the protocol.
        let info = 1 << 16 | u32::from(ETH_P_ALL.to_be());
        self.words(&[0, link.index, 1, classes::HANDLE, info]);
        self.attribute(TCA_KIND, b"bpf\0");
        self.attribute(TCA_OPTIONS, &classes::filter(classes));
        RTM_NEWTFILTER
    }

    fn address(&mut self, link: Link, Address { ip, prefix_len }: Address) -> u16 {
        // struct ifaddrmsg: family, prefix length, flags, scope, index.
        let flags = if ip.is_ipv6() { IFA_F_NODAD } else { 0 };
        self.0
            .extend([family(ip), prefix_len, flags, RT_SCOPE_UNIVERSE]);
        self.words(&[link.index]);
        self.ip(IFA_LOCAL, ip);
        self.ip(IFA_ADDRESS, ip);
        if let (IpAddr::V4(ip), ..=30) = (ip, prefix_len) {
            let broadcast = ip.to_bits() | u32::MAX >> prefix_len;
            self.attribute(IFA_BROADCAST, &broadcast.to_be_bytes());
        }
        RTM_NEWADDR
    }

    fn route(&mut self, to: Address, via: IpAddr, link: Option<Link>) -> u16 {
        let on_link = via.is_unspecified();
        let scope = if on_link {
            RT_SCOPE_LINK
        } else {
            RT_SCOPE_UNIVERSE
        };
        // struct rtmsg: family, prefix lengths, TOS; table, origin, scope, type; flags.
        self.0.extend([family(to.ip), to.prefix_len, 0, 0]);
        self.0
            .extend([RT_TABLE_MAIN, RTPROT_BOOT, scope, RTN_UNICAST]);
        self.words(&[0]);
        self.ip(RTA_DST, to.ip);
        if !on_link {
            self.ip(RTA_GATEWAY, via);
        }
        if let Some(link) = link {
            self.attribute(RTA_OIF, &link.index.to_ne_bytes());
        }
        RTM_NEWROUTE
    }

    fn words(&mut self, words: &[u32]) {
        self.0
            .extend(words.iter().flat_map(|word| word.to_ne_bytes()));
    }

    fn ip(&mut self, kind: u16, ip: IpAddr) {
        match ip {
            IpAddr::V4(ip) => self.attribute(kind, &ip.octets()),
            IpAddr::V6(ip) => self.attribute(kind, &ip.octets()),
        }
    }

    pub fn attribute(&mut self, kind: u16, value: &[u8]) {
        let length = u16::try_from(4 + value.len()).expect("an attribute is short");
        self.0.extend(length.to_ne_bytes());
        self.0.extend(kind.to_ne_bytes());
        self.0.extend(value);
        self.0.resize(self.0.len().next_multiple_of(4), 0);
    }
}

fn family(ip: IpAddr) -> u8 {
    if ip.is_ipv4() { AF_INET } else { AF_INET6 }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Rejection {
    pub sequence: u32,
    pub reason: String,
}

impl Rejection {
    /// The header is followed by an error number, the whole request, and attributes.
    pub fn decode(message: &[u8]) -> Option<Self> {
        if u16::from_ne_bytes(field(message, 4)?) != NLMSG_ERROR {
            return None;
        }
        let error = i32::from_ne_bytes(field(message, HEADER)?).checked_neg()?;
        let request_length = u32::from_ne_bytes(field(message, HEADER + 4)?) as usize;
        let attributes = message.get(HEADER + 4 + request_length..);
        let reason = attributes.and_then(explanation);
        Some(Self {
            sequence: u32::from_ne_bytes(field(message, 8)?),
            reason: reason.unwrap_or_else(|| explain(io::Error::from_raw_os_error(error))),
        })
    }
}

/// The kernel's own words, which lead the attributes when it has any.
fn explanation(attributes: &[u8]) -> Option<String> {
    let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
    let kind = u16::from_ne_bytes(field(attributes, 2)?);
    let text = String::from_utf8_lossy(attributes.get(4..length)?);
    (kind == NLMSGERR_ATTR_MSG).then(|| text.trim_end_matches('\0').to_owned())
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ETH0: Link = Link {
        name: "eth0",
        index: 2,
    };

    fn address(ip: &str, prefix_len: u8) -> Address {
        let ip = ip.parse().unwrap();
        Address { ip, prefix_len }
    }

    fn encoded(request: Request) -> Vec<u8> {
        let mut bytes = Vec::new();
        request.encode(7, &mut bytes);
        bytes
    }

    /// The message type, and the body in hexadecimal words.
    fn summary(request: Request) -> (u8, String) {
        let bytes = encoded(request);
        assert_eq!(usize::from(bytes[0]), bytes.len());
        assert_eq!(bytes[6..12], [1, 5, 7, 0, 0, 0]);
        let words = bytes[HEADER..].chunks(4);
        let words =
            words.map(|word| format!("{:08x}", u32::from_be_bytes(field(word, 0).unwrap())));
        (bytes[4], words.collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_queue_length_is_set_without_bringing_the_link_up() {
        let body = "00000000 02000000 00000000 00000000 08000d00 c8000000";
        assert_eq!(summary(Request::QueueLength(ETH0, 200)), (19, body.into()));
        let body = "00000000 02000000 01000000 01000000";
        assert_eq!(summary(Request::Up(ETH0)), (19, body.into()));
    }

    #[test]
    fn a_queue_in_bytes_is_a_bfifo_as_large_as_can_be() {
        let body = "00000000 02000000 00000000 ffffffff 00000000 \
                    0a000100 62666966 6f000000 08000200 ffffffff";
        let request = Request::Qdisc(ETH0, TC_H_ROOT, Queue::Bytes(1 << 40));
        assert_eq!(summary(request), (36, body.into()));
    }

    #[test]
    fn only_a_subnet_with_room_has_a_broadcast_address() {
        let body = |length| summary(Request::Address(ETH0, address("10.1.2.4", length))).1;
        let ends = "02000000 08000200 0a010204 08000100 0a010204";
        assert_eq!(body(24), format!("02180000 {ends} 08000400 0a0102ff"));
        assert_eq!(body(31), format!("021f0000 {ends}"));
    }

    #[test]
    fn an_ipv6_address_skips_duplicate_detection() {
        let (kind, body) = summary(Request::Address(ETH0, address("fd00::1", 64)));
        assert_eq!(kind, 20);
        assert!(body.starts_with("0a400200 02000000 14000200 fd000000"));
    }

    #[test]
    fn a_route_has_a_gateway_or_is_on_link() {
        let to = address("224.0.0.0", 4);
        let route = |via: &str, link| summary(Request::Route(to, via.parse().unwrap(), link));
        let via = "02040000 fe030001 00000000 08000100 e0000000 08000500 0a000001";
        assert_eq!(route("10.0.0.1", None), (24, via.into()));
        let on_link = "02040000 fe03fd01 00000000 08000100 e0000000 08000400 02000000";
        assert_eq!(route("0.0.0.0", Some(ETH0)), (24, on_link.into()));
    }

    #[test]
    fn a_rejection_prefers_the_kernels_words_to_its_number() {
        let mut message = vec![0, 0, 0, 0, 2, 0, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0];
        message.extend((-libc::EEXIST).to_ne_bytes());
        message.extend(encoded(Request::Up(ETH0)));
        let rejection = Rejection::decode(&message).unwrap();
        assert_eq!((rejection.sequence, &*rejection.reason), (7, "File exists"));

        message.extend(b"\x09\0\x01\0Nope\0\0\0\0");
        assert_eq!(Rejection::decode(&message).unwrap().reason, "Nope");
        assert_eq!(Rejection::decode(&message[..HEADER]), None);
    }
}
