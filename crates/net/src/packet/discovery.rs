//! ARP and IPv6 neighbour discovery, as one kind of message.

use std::net::{IpAddr, Ipv6Addr};

use super::ip::write_address;
use super::{
    ETHERNET_HEADER, Envelope, Packet, TYPE_ARP, TYPE_IPV6, array, ether_type, macs, set_macs,
    write_ethernet,
};
use crate::Mac;

/// Ethernet, IPv4, the lengths of their addresses, and the high byte of the operation.
const ARP_PREFIX: [u8; 7] = [0, 1, 8, 0, 6, 4, 0];
const ARP_REQUEST: u8 = 1;
const ARP_REPLY: u8 = 2;

const SOLICITATION: u8 = 135;
const ADVERTISEMENT: u8 = 136;
/// Proves that no router has passed the message on.
const ON_LINK_HOP_LIMIT: u8 = 255;
const SOURCE_MAC_OPTION: [u8; 2] = [1, 1];
const TARGET_MAC_OPTION: [u8; 2] = [2, 1];
const ROUTER_AND_OVERRIDE: u8 = 0xa0;
const SOLICITED: u8 = 0x40;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);
const SOLICITED_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0);

/// "`mac` has `claims`", perhaps followed by "who has `asks`?".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Discovery {
    pub mac: Mac,
    /// Unspecified in a probe for a duplicate address.
    pub claims: IpAddr,
    /// Absent in an answer and in a gratuitous request.
    pub asks: Option<IpAddr>,
}

impl Discovery {
    pub fn parse(frame: &[u8]) -> Option<Self> {
        match ether_type(frame)? {
            TYPE_ARP => Self::parse_arp(&frame[ETHERNET_HEADER..]),
            TYPE_IPV6 => Self::in_packet(&Packet::parse(frame)?, frame),
            _ => None,
        }
    }

    fn parse_arp(message: &[u8]) -> Option<Self> {
        let operation = *message.strip_prefix(&ARP_PREFIX)?.first()?;
        let claims = IpAddr::from(array::<4>(message, 14)?);
        let target = IpAddr::from(array::<4>(message, 24)?);
        Some(Self {
            mac: Mac(array(message, 8)?),
            claims,
            asks: (operation == ARP_REQUEST && target != claims).then_some(target),
        })
    }

    pub fn in_packet(packet: &Packet, frame: &[u8]) -> Option<Self> {
        let on_link = packet.hop_limit == ON_LINK_HOP_LIMIT && !packet.is_fragment;
        if !(on_link && packet.source.is_ipv6() && packet.is_icmp()) {
            return None;
        }
        let message = packet.payload(frame);
        let target = IpAddr::from(array::<16>(message, 8)?);
        let (claims, asks) = match message[0] {
            SOLICITATION => (packet.source, Some(target)),
            ADVERTISEMENT => (target, None),
            _ => return None,
        };
        let (_, mac) = macs(frame);
        Some(Self { mac, claims, asks })
    }

    /// Writes a frame in which `mac`, which has `own`, asks who has `target`.
    pub fn write_question(out: &mut Vec<u8>, mac: Mac, own: IpAddr, target: IpAddr) {
        let to = match target {
            IpAddr::V4(_) => {
                write_arp(out, ARP_REQUEST, [(mac, own), (Mac([0; 6]), target)]);
                Mac::BROADCAST
            }
            IpAddr::V6(target) => {
                let group = SOLICITED_NODES | Ipv6Addr::from_bits(target.to_bits() & 0xff_ffff);
                let body = [&[0; 4][..], &target.octets(), &SOURCE_MAC_OPTION, &mac.0];
                on_link(own, group.into()).write_icmp(out, [SOLICITATION, 0], &body);
                Mac::of_group(group)
            }
        };
        set_macs(out, to, mac);
    }

    /// Writes a frame in which a router's `mac` answers that it has `own`.
    pub fn write_answer(&self, out: &mut Vec<u8>, mac: Mac, own: IpAddr) {
        let mut to = self.mac;
        match own {
            IpAddr::V4(_) => write_arp(out, ARP_REPLY, [(mac, own), (to, self.claims)]),
            IpAddr::V6(target) => {
                let (mut flags, mut asker) = (ROUTER_AND_OVERRIDE | SOLICITED, self.claims);
                if asker.is_unspecified() {
                    (flags, asker) = (ROUTER_AND_OVERRIDE, ALL_NODES.into());
                    to = Mac::of_group(ALL_NODES);
                }
                let body = [
                    &[flags, 0, 0, 0][..],
                    &target.octets(),
                    &TARGET_MAC_OPTION,
                    &mac.0,
                ];
                on_link(own, asker).write_icmp(out, [ADVERTISEMENT, 0], &body);
            }
        }
        set_macs(out, to, mac);
    }
}

fn write_arp(out: &mut Vec<u8>, operation: u8, sender_and_target: [(Mac, IpAddr); 2]) {
    write_ethernet(out, TYPE_ARP);
    out.extend(ARP_PREFIX);
    out.push(operation);
    for (mac, ip) in sender_and_target {
        out.extend(mac.0);
        write_address(out, ip);
    }
}

fn on_link(source: IpAddr, destination: IpAddr) -> Envelope {
    Envelope {
        source,
        destination,
        hop_limit: ON_LINK_HOP_LIMIT,
        traffic_class: 0,
        identification: 0,
    }
}
