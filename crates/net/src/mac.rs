//! Ethernet addresses.

use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

/// An Ethernet address. It prints as `02:00:00:01:00:00`.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Mac(pub [u8; 6]);

impl Mac {
    pub const BROADCAST: Self = Self([0xff; 6]);

    /// A locally administered address that shows the node's number, from 1, and the port.
    pub(crate) fn of_port(node: usize, port: u16) -> Self {
        let [.., a, b, c] = (node + 1).to_be_bytes();
        let [d, e] = port.to_be_bytes();
        Self([2, a, b, c, d, e])
    }

    pub(crate) fn of_group(group: Ipv6Addr) -> Self {
        let [.., a, b, c, d] = group.octets();
        Self([0x33, 0x33, a, b, c, d])
    }

    /// Whether this is a multicast or the broadcast address.
    pub fn is_group(self) -> bool {
        self.0[0] & 1 != 0
    }

    /// The IPv6 link-local address that Linux derives from this one (modified EUI-64).
    pub fn link_local(self) -> Ipv6Addr {
        let [a, b, c, d, e, f] = self.0;
        let interface = u64::from_be_bytes([a ^ 2, b, c, 0xff, 0xfe, d, e, f]);
        Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(interface))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.map(|byte| format!("{byte:02x}")).join(":"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_shows_its_node_and_port() {
        let mac = Mac::of_port(0x1233, 7);
        assert_eq!(mac.to_string(), "02:00:12:34:00:07");
        assert_eq!(mac.link_local().to_string(), "fe80::12ff:fe34:7");
        assert!(!mac.is_group());
    }
}
