//! IPv4 and IPv6 headers.

use std::net::IpAddr;

use super::{
    ETHERNET_HEADER, TYPE_IPV4, TYPE_IPV6, array, checksum, ether_type, length_field, set_word,
    word, write_ethernet,
};

pub(super) const V4_HEADER: usize = 20;
pub(super) const V6_HEADER: usize = 40;
pub(super) const ICMP_V4: u8 = 1;
pub(super) const TCP: u8 = 6;
pub(crate) const UDP: u8 = 17;
pub(super) const ICMP_V6: u8 = 58;
pub(super) const MORE_FRAGMENTS: u16 = 0x2000;
pub(super) const FRAGMENT_OFFSET: u16 = 0x1fff;
pub(super) const DONT_FRAGMENT: u16 = 0x4000;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const FRAGMENT: u8 = 44;
const DESTINATION_OPTIONS: u8 = 60;

/// The checked header of an IP packet in a frame.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Packet {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub hop_limit: u8,
    /// The DSCP and the ECN field.
    pub traffic_class: u8,
    /// What follows the header and any extension headers.
    pub protocol: u8,
    /// With the IP header, without the Ethernet header or padding.
    pub length: usize,
    pub may_fragment: bool,
    pub is_fragment: bool,
    /// False for a fragment that does not hold the start of the payload.
    pub is_first: bool,
    pub(super) header_length: usize,
}

impl Packet {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        match ether_type(frame)? {
            TYPE_IPV4 => Self::parse_v4(&frame[ETHERNET_HEADER..]),
            TYPE_IPV6 => Self::parse_v6(&frame[ETHERNET_HEADER..]),
            _ => None,
        }
    }

    fn parse_v4(bytes: &[u8]) -> Option<Self> {
        let header: [u8; V4_HEADER] = array(bytes, 0)?;
        let header_length = usize::from(header[0] & 0xf) * 4;
        let (length, fragment) = (usize::from(word(&header, 2)?), word(&header, 6)?);
        let sound = header[0] >> 4 == 4
            && (V4_HEADER..=length).contains(&header_length)
            && length <= bytes.len()
            && checksum(&[&bytes[..header_length]]) == 0;
        sound.then_some(Self {
            source: array::<4>(&header, 12)?.into(),
            destination: array::<4>(&header, 16)?.into(),
            hop_limit: header[8],
            traffic_class: header[1],
            protocol: header[9],
            length,
            may_fragment: fragment & DONT_FRAGMENT == 0,
            is_fragment: fragment & (MORE_FRAGMENTS | FRAGMENT_OFFSET) != 0,
            is_first: fragment & FRAGMENT_OFFSET == 0,
            header_length,
        })
    }

    fn parse_v6(bytes: &[u8]) -> Option<Self> {
        let header: [u8; V6_HEADER] = array(bytes, 0)?;
        let bytes = bytes.get(..V6_HEADER + usize::from(word(&header, 4)?))?;
        let mut packet = Self {
            source: array::<16>(&header, 8)?.into(),
            destination: array::<16>(&header, 24)?.into(),
            hop_limit: header[7],
            traffic_class: header[0] << 4 | header[1] >> 4,
            protocol: header[6],
            length: bytes.len(),
            may_fragment: false,
            is_fragment: false,
            is_first: true,
            header_length: V6_HEADER,
        };
        while packet.is_first
            && let HOP_BY_HOP | ROUTING | FRAGMENT | DESTINATION_OPTIONS = packet.protocol
        {
            let extension: [u8; 8] = array(bytes, packet.header_length)?;
            if packet.protocol == FRAGMENT {
                packet.is_fragment = true;
                packet.is_first = word(&extension, 2)? >> 3 == 0;
            } else {
                packet.header_length += usize::from(extension[1]) * 8;
            }
            packet.header_length += 8;
            packet.protocol = extension[0];
        }
        (header[0] >> 4 == 6 && packet.header_length <= packet.length).then_some(packet)
    }

    pub(super) fn bytes<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        &frame[ETHERNET_HEADER..][..self.length]
    }

    pub(super) fn payload<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        &self.bytes(frame)[self.header_length..]
    }

    /// Whether it carries more than the header of TCP or UDP.
    pub fn has_payload(&self, frame: &[u8]) -> bool {
        let payload = self.payload(frame);
        let header = match self.protocol {
            _ if self.is_fragment => 0,
            TCP => payload.get(12).map_or(0, |it| usize::from(it >> 4) * 4),
            UDP => 8,
            _ => 0,
        };
        payload.len() > header
    }

    /// False if the checksum of a whole ICMP, UDP or TCP message shows damage.
    pub fn is_intact(&self, frame: &[u8]) -> bool {
        let (bytes, message) = (self.bytes(frame), self.payload(frame));
        let is_v4 = self.source.is_ipv4();
        match self.protocol {
            _ if self.is_fragment => true,
            ICMP_V4 if is_v4 => checksum(&[message]) == 0,
            UDP if is_v4 && word(message, 6) == Some(0) => true,
            ICMP_V6 | TCP | UDP => {
                let addresses = &bytes[if is_v4 { 12..V4_HEADER } else { 8..V6_HEADER }];
                let size = length_field(message.len()).to_be_bytes();
                checksum(&[addresses, &size, &[0, self.protocol], message]) == 0
            }
            _ => true,
        }
    }

    pub fn is_icmp(&self) -> bool {
        self.protocol
            == if self.source.is_ipv4() {
                ICMP_V4
            } else {
                ICMP_V6
            }
    }
}

/// Takes one hop off a checked packet, given the head of its frame.
pub(crate) fn decrement_hop_limit(head: &mut [u8]) {
    let is_v4 = ether_type(head) == Some(TYPE_IPV4);
    let header = &mut head[ETHERNET_HEADER..];
    if is_v4 {
        header[8] -= 1;
        // RFC 1624: the old sum, plus minus one in the TTL's byte.
        let sum = checksum(&[&[!header[10], !header[11], 0xfe, 0xff]]);
        set_word(header, 10, sum);
    } else {
        header[7] -= 1;
    }
}

pub(super) fn seal_v4_header(header: &mut [u8]) {
    set_word(header, 10, 0);
    let sum = checksum(&[header]);
    set_word(header, 10, sum);
}

/// The IP header of a router's own message. The addresses are of one family.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Envelope {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub hop_limit: u8,
    pub traffic_class: u8,
    /// For IPv4.
    pub identification: u16,
}

impl Envelope {
    /// Starts a frame for a payload of `size` bytes, and returns where the addresses are in it.
    pub(super) fn write_header(&self, out: &mut Vec<u8>, protocol: u8, size: usize) -> usize {
        if self.source.is_ipv4() {
            write_ethernet(out, TYPE_IPV4);
            out.extend([0x45, self.traffic_class]);
            out.extend(length_field(V4_HEADER + size).to_be_bytes());
            out.extend(self.identification.to_be_bytes());
            out.extend([0, 0, self.hop_limit, protocol, 0, 0]);
        } else {
            write_ethernet(out, TYPE_IPV6);
            out.extend([
                0x60 | self.traffic_class >> 4,
                self.traffic_class << 4,
                0,
                0,
            ]);
            out.extend(length_field(size).to_be_bytes());
            out.extend([protocol, self.hop_limit]);
        }
        let addresses = out.len();
        write_address(out, self.source);
        write_address(out, self.destination);
        addresses
    }

    /// Writes a frame with an ICMP or ICMPv6 message; `body` is what follows the checksum.
    pub(super) fn write_icmp(&self, out: &mut Vec<u8>, kind: [u8; 2], body: &[&[u8]]) {
        let size = 4 + body.iter().map(|part| part.len()).sum::<usize>();
        let is_v4 = self.source.is_ipv4();
        let addresses = self.write_header(out, if is_v4 { ICMP_V4 } else { ICMP_V6 }, size);
        let message = out.len();
        out.extend([kind[0], kind[1], 0, 0]);
        body.iter().for_each(|part| out.extend_from_slice(part));
        let sum = if is_v4 {
            seal_v4_header(&mut out[ETHERNET_HEADER..message]);
            checksum(&[&out[message..]])
        } else {
            let size = length_field(size).to_be_bytes();
            checksum(&[&size, &[0, ICMP_V6], &out[addresses..]])
        };
        set_word(out, message + 2, sum);
    }
}

pub(super) fn write_address(out: &mut Vec<u8>, ip: IpAddr) {
    match ip {
        IpAddr::V4(ip) => out.extend(ip.octets()),
        IpAddr::V6(ip) => out.extend(ip.octets()),
    }
}
