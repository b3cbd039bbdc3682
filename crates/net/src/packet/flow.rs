//! What queues, multipath routers and samples read and write: flows, and congestion marks.

use std::net::{IpAddr, Ipv4Addr};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ip::{TCP, UDP};
use super::{
    ETHERNET_HEADER, Packet, TYPE_IPV4, TYPE_IPV6, array, checksum, ether_type, payload_size,
    set_word, word,
};
use crate::Mac;

const SCTP: u8 = 132;

/// Whom an IP packet is from and for. Pairs have the sender first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Conversation {
    /// Where the frame is addressed to.
    pub mac: Mac,
    pub addresses: [IpAddr; 2],
    pub protocol: u8,
    pub ports: Option<[u16; 2]>,
}

impl Default for Conversation {
    fn default() -> Self {
        Self {
            mac: Mac::default(),
            addresses: [Ipv4Addr::UNSPECIFIED.into(); 2],
            protocol: 0,
            ports: None,
        }
    }
}

impl Conversation {
    #[inline]
    pub fn read(frame: &[u8]) -> Option<Self> {
        let header = Packet::parse(frame)?;
        let has_ports = header.is_first && matches!(header.protocol, TCP | UDP | SCTP);
        let payload = has_ports.then(|| header.payload(frame));
        Some(Self {
            mac: Mac(array(frame, 0)?),
            addresses: [header.source, header.destination],
            protocol: header.protocol,
            ports: payload.and_then(|it| Some([word(it, 0)?, word(it, 2)?])),
        })
    }
}

/// Where a frame's TCP or UDP data goes, and its length. `None` if it has none.
pub fn carried(frame: &[u8]) -> Option<(IpAddr, usize)> {
    let header = Packet::parse(frame).filter(|it| it.is_first)?;
    let payload = header.payload(frame);
    let own = match header.protocol {
        TCP => 4 * usize::from(payload.get(12)? >> 4),
        UDP => 8,
        _ => return None,
    };
    let length = payload.len().checked_sub(own).filter(|&it| it > 0)?;
    Some((header.destination, length))
}

/// A hash of the addresses, the protocol and the ports; of the Ethernet header if it is not IP.
pub(crate) fn flow_hash(frame: &[u8], salt: u64) -> u64 {
    let Some(header) = Packet::parse(frame) else {
        return xxh3_64_with_seed(&frame[..ETHERNET_HEADER.min(frame.len())], salt);
    };
    let octets = |ip| match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let mut key = [0; 37];
    key[..16].copy_from_slice(&octets(header.source));
    key[16..32].copy_from_slice(&octets(header.destination));
    // Only a packet's first fragment shows these, and all its fragments must stay together.
    if !header.is_fragment {
        key[32] = header.protocol;
        if let TCP | UDP | SCTP = header.protocol
            && let Some(ports) = array::<4>(header.payload(frame), 0)
        {
            key[33..].copy_from_slice(&ports);
        }
    }
    xxh3_64_with_seed(&key, salt)
}

/// The ECN field's bits in the second byte of the IP header.
fn ecn_bits(frame: &[u8]) -> u8 {
    match ether_type(frame) {
        Some(TYPE_IPV4) => 0x03,
        _ => 0x30,
    }
}

pub(crate) fn is_ecn_capable(frame: &[u8]) -> bool {
    Packet::parse(frame).is_some() && frame[ETHERNET_HEADER + 1] & ecn_bits(frame) != 0
}

/// The DSCP, also behind a VLAN tag; zero if it is not IP.
pub(crate) fn code_point(frame: &[u8]) -> u16 {
    let read = || {
        let start = frame.len() - payload_size(frame)?;
        match word(frame, start - 2)? {
            TYPE_IPV4 => Some(word(frame, start)? >> 2),
            TYPE_IPV6 => Some(word(frame, start)? >> 6),
            _ => None,
        }
    };
    read().unwrap_or(0) & 63
}

/// Whether it has ECT(1) or CE, as RFC 9331 has it.
pub(crate) fn is_l4s(frame: &[u8]) -> bool {
    Packet::parse(frame).is_some_and(|it| it.traffic_class & 1 == 1)
}

pub(crate) fn is_marked(frame: &[u8]) -> bool {
    is_ecn_capable(frame) && !frame[ETHERNET_HEADER + 1] & ecn_bits(frame) == 0
}

/// Sets Congestion Experienced in a checked packet, given the head of its frame.
pub(crate) fn mark_congestion(head: &mut [u8]) {
    let (is_v4, bits) = (ether_type(head) == Some(TYPE_IPV4), ecn_bits(head));
    let header = &mut head[ETHERNET_HEADER..];
    let added = bits & !header[1];
    header[1] |= bits;
    if is_v4 {
        let sum = checksum(&[&[!header[10], !header[11], 0, added]]);
        set_word(header, 10, sum);
    }
}
