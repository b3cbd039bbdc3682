//! The UDP packets of background traffic.

use std::net::IpAddr;

use netlapse_units::Time;
use xxhash_rust::xxh3::xxh3_64;

use super::ip::UDP;
use super::ip::{DONT_FRAGMENT, V4_HEADER, V6_HEADER, seal_v4_header};
use super::{ETHERNET_HEADER, Envelope, Packet, array, checksum, length_field, set_word, word};

const UDP_HEADER: usize = 8;
const DISCARD_PORT: u16 = 9;
const FIRST_SOURCE_PORT: usize = 1024;

/// What a packet says of itself. A hash beside it tells it from real traffic, and shows damage.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    /// An index into [`netlapse_scenario::Scenario::traffic`].
    pub stream: usize,
    pub sent: Time,
    /// Of the frame.
    pub size: usize,
}

impl Stamp {
    pub fn read(frame: &[u8]) -> Option<Self> {
        let header = Packet::parse(frame).filter(|it| it.protocol == UDP && it.is_first)?;
        let datagram = header.payload(frame);
        let text: [u8; 16] = array(datagram, UDP_HEADER)?;
        let stamp = Self {
            stream: word(&text, 8)?.into(),
            sent: Time::from_nanos(u64::from_be_bytes(array(&text, 0)?)),
            size: frame.len(),
        };
        (word(datagram, 2)? == DISCARD_PORT && stamp.text() == text).then_some(stamp)
    }

    /// Writes a frame that may not be fragmented.
    pub fn write(&self, out: &mut Vec<u8>, envelope: &Envelope) {
        let is_v4 = matches!(envelope.source, IpAddr::V4(_));
        let start = ETHERNET_HEADER + if is_v4 { V4_HEADER } else { V6_HEADER };
        let length = length_field(self.size - start);
        let addresses = envelope.write_header(out, UDP, length.into());
        if is_v4 {
            set_word(out, ETHERNET_HEADER + 6, DONT_FRAGMENT);
            seal_v4_header(&mut out[ETHERNET_HEADER..]);
        }
        let [from, to] = self.ports();
        out.extend([from, to, length, 0].map(u16::to_be_bytes).as_flattened());
        out.extend(self.text());
        // The padding is zeros, which add nothing. To UDP, a sum of zero means none.
        let sum = checksum(&[&length.to_be_bytes(), &[0, UDP], &out[addresses..]]);
        set_word(out, start + 6, if sum == 0 { u16::MAX } else { sum });
        out.resize(self.size, 0);
    }

    /// The sender's and the receiver's.
    pub fn ports(&self) -> [u16; 2] {
        [length_field(FIRST_SOURCE_PORT + self.stream), DISCARD_PORT]
    }

    fn text(&self) -> [u8; 16] {
        let mut text = [0; 16];
        text[..8].copy_from_slice(&self.sent.as_nanos().to_be_bytes());
        set_word(&mut text, 8, length_field(self.stream));
        let hash = xxh3_64(&text).to_be_bytes();
        text[10..].copy_from_slice(&hash[..6]);
        text
    }
}
