//! The wire formats that switches and routers read and write.
//!
//! Parsing checks every length, because guests may send any bytes, and the IPv4 header's checksum.

mod discovery;
mod flow;
mod fragment;
mod icmp;
mod ip;
mod pause;
mod stamp;

pub(crate) use discovery::Discovery;
pub use flow::carried;
pub(crate) use flow::{Conversation, code_point, flow_hash};
pub(crate) use flow::{is_ecn_capable, is_l4s, is_marked, mark_congestion};
pub(crate) use fragment::{fragment_ranges, write_fragment};
pub(crate) use icmp::{Problem, is_echo_request, may_report, write_echo_reply, write_error};
pub(crate) use ip::{Envelope, Packet, UDP, decrement_hop_limit};
pub(crate) use pause::Pause;
pub(crate) use stamp::Stamp;

use crate::Mac;

pub(crate) const ETHERNET_HEADER: usize = 14;
const VLAN_TAG: usize = 4;

const TYPE_IPV4: u16 = 0x0800;
const TYPE_ARP: u16 = 0x0806;
const TYPE_VLAN: u16 = 0x8100;
const TYPE_IPV6: u16 = 0x86dd;
const TYPE_OUTER_VLAN: u16 = 0x88a8;

fn array<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    array(bytes, at).map(u16::from_be_bytes)
}

fn set_word(bytes: &mut [u8], at: usize, value: u16) {
    bytes[at..at + 2].copy_from_slice(&value.to_be_bytes());
}

/// A length that came from a 16-bit field, or is less than one that did.
fn length_field(length: usize) -> u16 {
    u16::try_from(length).expect("the length fits its field")
}

fn ether_type(frame: &[u8]) -> Option<u16> {
    word(frame, 12)
}

/// What counts against the MTU, which one VLAN tag does not. `None` without a whole header.
pub(crate) fn payload_size(frame: &[u8]) -> Option<usize> {
    let tagged = matches!(ether_type(frame)?, TYPE_VLAN | TYPE_OUTER_VLAN);
    let header = ETHERNET_HEADER + if tagged { VLAN_TAG } else { 0 };
    frame.len().checked_sub(header)
}

/// The destination and the source of a frame that has crossed a link.
pub(crate) fn macs(frame: &[u8]) -> (Mac, Mac) {
    let mac = |at| Mac(array(frame, at).expect("links carry only whole headers"));
    (mac(0), mac(6))
}

pub(crate) fn set_macs(frame: &mut [u8], destination: Mac, source: Mac) {
    frame[..6].copy_from_slice(&destination.0);
    frame[6..12].copy_from_slice(&source.0);
}

/// Starts a frame whose addresses are set when it is sent.
fn write_ethernet(out: &mut Vec<u8>, ether_type: u16) {
    out.extend([0; 12]);
    out.extend(ether_type.to_be_bytes());
}

/// The Internet checksum of parts, of which only the last may have an odd length.
fn checksum(parts: &[&[u8]]) -> u16 {
    let mut sum = 0u64;
    for part in parts {
        let (pairs, odd) = part.as_chunks::<2>();
        let words = pairs.iter().map(|&pair| u16::from_be_bytes(pair));
        sum += words.map(u64::from).sum::<u64>();
        sum += odd.first().map_or(0, |&byte| u64::from(byte) << 8);
    }
    loop {
        match u16::try_from(sum) {
            Ok(folded) => return !folded,
            Err(_) => sum = (sum & 0xffff) + (sum >> 16),
        }
    }
}
