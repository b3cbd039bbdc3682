//! Echo replies and error messages, in ICMP and ICMPv6.

use super::ip::{V4_HEADER, V6_HEADER};
use super::{Envelope, Packet};

const ICMP_HEADER: usize = 8;
/// An error quotes as much of its cause as fits the packet size that every receiver takes.
const V4_QUOTE: usize = 576 - V4_HEADER - ICMP_HEADER;
const V6_QUOTE: usize = 1280 - V6_HEADER - ICMP_HEADER;

/// Why a router gave up on a packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Problem {
    NoRoute,
    NoNeighbour,
    NoListener,
    HopLimit,
    TooBig { mtu: u32 },
}

impl Problem {
    /// The type and the code, in ICMP and in ICMPv6.
    fn kinds(self) -> ([u8; 2], [u8; 2]) {
        match self {
            Self::NoRoute => ([3, 0], [1, 0]),
            Self::NoNeighbour => ([3, 1], [1, 3]),
            Self::NoListener => ([3, 3], [1, 4]),
            Self::HopLimit => ([11, 0], [3, 0]),
            Self::TooBig { .. } => ([3, 4], [2, 0]),
        }
    }
}

pub(crate) fn is_echo_request(packet: &Packet, frame: &[u8]) -> bool {
    let request = if packet.source.is_ipv4() { 8 } else { 128 };
    let message = packet.payload(frame);
    packet.is_icmp() && !packet.is_fragment && message.len() >= ICMP_HEADER && message[0] == request
}

/// Errors are never about errors, nor about any IPv4 fragment but the first.
pub(crate) fn may_report(packet: &Packet, frame: &[u8]) -> bool {
    if !packet.is_first {
        return packet.source.is_ipv6();
    }
    match packet.payload(frame).first() {
        _ if !packet.is_icmp() => true,
        Some(kind) if packet.source.is_ipv4() => matches!(kind, 0 | 8 | 13..=18),
        Some(kind) => *kind >= 128,
        None => false,
    }
}

pub(crate) fn write_echo_reply(
    out: &mut Vec<u8>,
    envelope: &Envelope,
    request: &Packet,
    frame: &[u8],
) {
    let reply = if request.source.is_ipv4() { 0 } else { 129 };
    let envelope = Envelope {
        traffic_class: request.traffic_class,
        ..*envelope
    };
    envelope.write_icmp(out, [reply, 0], &[&request.payload(frame)[4..]]);
}

pub(crate) fn write_error(
    out: &mut Vec<u8>,
    envelope: &Envelope,
    problem: Problem,
    cause: &Packet,
    frame: &[u8],
) {
    let (kind, most) = match problem.kinds() {
        (kind, _) if cause.source.is_ipv4() => (kind, V4_QUOTE),
        (_, kind) => (kind, V6_QUOTE),
    };
    let detail = match problem {
        Problem::TooBig { mtu } => mtu,
        _ => 0,
    };
    let quote = &cause.bytes(frame)[..cause.length.min(most)];
    envelope.write_icmp(out, kind, &[&detail.to_be_bytes(), quote]);
}
