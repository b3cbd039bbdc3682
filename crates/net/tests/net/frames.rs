//! Frames as hosts send them.

use std::net::{IpAddr, Ipv6Addr};

use etherparse::{
    ArpOperation, Ethernet2Header, Icmpv6Type, NetSlice, PacketBuilder, PacketBuilderStep,
    SlicedPacket, TransportSlice,
};
use netlapse_net::Mac;

/// The addresses of a packet.
#[derive(Debug, Clone, Copy)]
pub struct Heading {
    pub macs: [Mac; 2],
    pub ips: [IpAddr; 2],
    pub hop_limit: u8,
}

impl Heading {
    pub fn hops(self, hop_limit: u8) -> Self {
        Self { hop_limit, ..self }
    }

    fn start(self) -> PacketBuilderStep<etherparse::IpHeaders> {
        let ethernet = PacketBuilder::ethernet2(self.macs[0].0, self.macs[1].0);
        match self.ips {
            [IpAddr::V4(a), IpAddr::V4(b)] => ethernet.ipv4(a.octets(), b.octets(), self.hop_limit),
            [IpAddr::V6(a), IpAddr::V6(b)] => ethernet.ipv6(a.octets(), b.octets(), self.hop_limit),
            _ => panic!("mixed families"),
        }
    }

    /// In IPv4 it forbids fragmentation.
    pub fn udp(self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        let builder = self.start().udp(5000, 33434);
        builder.write(&mut frame, payload).unwrap();
        frame
    }

    pub fn ping(self, payload: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        match self.ips[0] {
            IpAddr::V4(_) => (self.start().icmpv4_echo_request(7, 9)).write(&mut frame, payload),
            IpAddr::V6(_) => (self.start().icmpv6_echo_request(7, 9)).write(&mut frame, payload),
        }
        .unwrap();
        frame
    }

    fn discovery(self, type_u8: u8, target: Ipv6Addr) -> Vec<u8> {
        let kind = Icmpv6Type::Unknown {
            type_u8,
            code_u8: 0,
            bytes5to8: [0; 4],
        };
        let mut frame = Vec::new();
        let builder = self.hops(255).start().icmpv6(kind);
        builder.write(&mut frame, &target.octets()).unwrap();
        frame
    }
}

/// Clears an IPv4 packet's Don't Fragment flag.
pub fn fragmentable(mut frame: Vec<u8>) -> Vec<u8> {
    let (mut header, _) = etherparse::Ipv4Header::from_slice(&frame[14..]).unwrap();
    header.dont_fragment = false;
    header.header_checksum = header.calc_header_checksum();
    frame[14..34].copy_from_slice(&header.to_bytes());
    frame
}

/// Sets the DSCP and the ECN field of an IP packet.
pub fn with_traffic_class(mut frame: Vec<u8>, class: u8) -> Vec<u8> {
    if frame[14] >> 4 == 6 {
        (frame[14], frame[15]) = (0x60 | class >> 4, class << 4);
        return frame;
    }
    frame[15] = class;
    fragmentable(frame)
}

pub fn traffic_class(frame: &[u8]) -> u8 {
    match frame[14] >> 4 {
        6 => frame[14] << 4 | frame[15] >> 4,
        _ => frame[15],
    }
}

/// Whether [`read`] would find the checksums right.
pub fn is_sound(frame: &[u8]) -> bool {
    let Ok(packet) = SlicedPacket::from_ethernet(frame) else {
        return false;
    };
    match (&packet.net, &packet.transport) {
        (Some(NetSlice::Ipv4(ip)), _)
            if ip.header().header_checksum() != ip.header().to_header().calc_header_checksum() =>
        {
            false
        }
        (_, Some(TransportSlice::Icmpv4(icmp))) => {
            icmp.checksum() == icmp.icmp_type().calc_checksum(icmp.payload())
        }
        (Some(NetSlice::Ipv6(ip)), Some(TransportSlice::Icmpv6(icmp))) => {
            icmp.is_checksum_valid(ip.header().source(), ip.header().destination())
        }
        _ => true,
    }
}

/// A frame of `size` bytes that is no IP packet.
pub fn raw(from: Mac, to: Mac, size: usize) -> Vec<u8> {
    let mut frame = [&to.0[..], &from.0, &[0x88, 0xb5]].concat();
    frame.resize(size, 0x5a);
    frame
}

fn arp(operation: u8, macs: [Mac; 2], ips: [IpAddr; 2]) -> Vec<u8> {
    let [IpAddr::V4(a), IpAddr::V4(b)] = ips else {
        panic!("ARP is for IPv4");
    };
    let header = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
    let [from, to] = macs.map(|mac| mac.0);
    [
        &to[..],
        &from,
        &header,
        &from,
        &a.octets(),
        &to,
        &b.octets(),
    ]
    .concat()
}

/// An ARP request or a neighbour solicitation.
pub fn who_has(mac: Mac, own: IpAddr, target: IpAddr) -> Vec<u8> {
    let IpAddr::V6(target) = target else {
        return arp(1, [mac, Mac::BROADCAST], [own, target]);
    };
    let [.., a, b, c] = target.octets();
    let group = [0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, a, b, c];
    let heading = Heading {
        macs: [mac, Mac([0x33, 0x33, 0xff, a, b, c])],
        ips: [own, group.into()],
        hop_limit: 255,
    };
    heading.discovery(135, target)
}

/// An ARP reply or a neighbour advertisement.
pub fn is_at(macs: [Mac; 2], ips: [IpAddr; 2]) -> Vec<u8> {
    let hop_limit = 255;
    let heading = Heading {
        macs,
        ips,
        hop_limit,
    };
    match ips[0] {
        IpAddr::V4(_) => arp(2, macs, ips),
        IpAddr::V6(own) => heading.discovery(136, own),
    }
}

/// What a frame says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Meaning {
    WhoHas {
        asker: IpAddr,
        target: IpAddr,
    },
    IsAt(IpAddr),
    /// `rest` follows the checksum.
    Icmp {
        from: IpAddr,
        kind: [u8; 2],
        rest: Vec<u8>,
    },
    Udp {
        ips: [IpAddr; 2],
        hop_limit: u8,
        payload: Vec<u8>,
    },
    Other,
}

pub fn sender(frame: &[u8]) -> Mac {
    Mac(Ethernet2Header::from_slice(frame).unwrap().0.source)
}

/// Reads a frame, and asserts that its IPv4 and ICMP checksums are right.
pub fn read(frame: &[u8]) -> Meaning {
    let Ok(packet) = SlicedPacket::from_ethernet(frame) else {
        return Meaning::Other;
    };
    let (ips, hop_limit): ([IpAddr; 2], _) = match &packet.net {
        Some(NetSlice::Arp(arp)) => return read_arp(arp),
        Some(NetSlice::Ipv4(ip)) => {
            let header = ip.header().to_header();
            assert_eq!(header.header_checksum, header.calc_header_checksum());
            (
                [header.source, header.destination].map(Into::into),
                header.time_to_live,
            )
        }
        Some(NetSlice::Ipv6(ip)) => {
            let header = ip.header().to_header();
            (
                [header.source, header.destination].map(Into::into),
                header.hop_limit,
            )
        }
        None => return Meaning::Other,
    };
    let message = match (&packet.transport, ips) {
        (Some(TransportSlice::Udp(udp)), _) => {
            let payload = udp.payload().to_vec();
            return Meaning::Udp {
                ips,
                hop_limit,
                payload,
            };
        }
        (Some(TransportSlice::Icmpv4(icmp)), _) => {
            assert_eq!(
                icmp.checksum(),
                icmp.icmp_type().calc_checksum(icmp.payload())
            );
            icmp.slice()
        }
        (Some(TransportSlice::Icmpv6(icmp)), [IpAddr::V6(a), IpAddr::V6(b)]) => {
            assert!(icmp.is_checksum_valid(a.octets(), b.octets()));
            icmp.slice()
        }
        _ => return Meaning::Other,
    };
    let target = || IpAddr::from(<[u8; 16]>::try_from(&message[8..24]).unwrap());
    match message[0] {
        135 => Meaning::WhoHas {
            asker: ips[0],
            target: target(),
        },
        136 => Meaning::IsAt(target()),
        _ => Meaning::Icmp {
            from: ips[0],
            kind: [message[0], message[1]],
            rest: message[4..].to_vec(),
        },
    }
}

fn read_arp(arp: &etherparse::ArpPacketSlice<'_>) -> Meaning {
    let ip = |bytes: &[u8]| IpAddr::from(<[u8; 4]>::try_from(bytes).unwrap());
    let (asker, target) = (
        ip(arp.sender_protocol_addr()),
        ip(arp.target_protocol_addr()),
    );
    match arp.operation() {
        ArpOperation::REQUEST => Meaning::WhoHas { asker, target },
        _ => Meaning::IsAt(asker),
    }
}
