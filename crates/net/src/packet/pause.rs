//! The frames of priority flow control, IEEE 802.1Qbb.

use netlapse_scenario::Class;
use netlapse_units::{Rate, Span};

use super::{ETHERNET_HEADER, ether_type, set_macs, word, write_ethernet};
use crate::Mac;

const TYPE_CONTROL: u16 = 0x8808;
const OPCODE: u16 = 0x0101;
const DESTINATION: Mac = Mac([0x01, 0x80, 0xc2, 0, 0, 1]);
const QUANTUM_BYTES: u64 = 64;

/// Stops one class for the longest time that a frame can ask for, or lets it go on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pause {
    pub class: usize,
    pub is_on: bool,
}

impl Pause {
    pub const SIZE: usize = 60;

    pub fn length(rate: Rate) -> Span {
        rate.time_for(u64::from(u16::MAX) * QUANTUM_BYTES)
    }

    pub fn is_in(frame: &[u8]) -> bool {
        ether_type(frame) == Some(TYPE_CONTROL)
    }

    /// Reads what [`Pause::write`] makes.
    pub fn parse(frame: &[u8]) -> Option<Self> {
        let field = |index| word(frame, ETHERNET_HEADER + 2 * index);
        let class = field(1)?.trailing_zeros() as usize;
        let is_on = field(2 + class)? > 0;
        (Self::is_in(frame) && class < Class::MOST).then_some(Self { class, is_on })
    }

    pub fn write(self, out: &mut Vec<u8>, source: Mac) {
        write_ethernet(out, TYPE_CONTROL);
        set_macs(out, DESTINATION, source);
        let mut fields = [0; 2 + Class::MOST];
        (fields[0], fields[1]) = (OPCODE, 1 << self.class);
        fields[2 + self.class] = if self.is_on { u16::MAX } else { 0 };
        out.extend(fields.map(u16::to_be_bytes).as_flattened());
        out.resize(Self::SIZE, 0);
    }
}
