//! The syntax of addresses and routes. Whether they can work is for the network's plan to say.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::keys::keys;
use crate::value::Value;
use crate::{Address, Result, Route};

keys! {
    pub(super) const ROUTE = "a route" {
        /// `default`, a subnet or one address.
        to: text => required,
        /// A neighbour's address.
        via: text => required,
    }
}

/// An address on a link.
pub(super) fn interface(value: &Value) -> Result<Address> {
    let (ip, prefix_len) = prefixed(value)?;
    let Some(prefix_len) = prefix_len else {
        let usual = if ip.is_ipv4() { 24 } else { 64 };
        return Err(value.error(format!(
            "`{ip}` needs its subnet's prefix length: write `{ip}/{usual}`"
        )));
    };
    Ok(Address {
        ip,
        prefix_len,
        place: value.place,
    })
}

pub(super) fn loopback(value: &Value) -> Result<Address> {
    let (ip, prefix_len) = prefixed(value)?;
    Ok(Address {
        ip,
        prefix_len: prefix_len.unwrap_or(bits(ip)),
        place: value.place,
    })
}

pub(super) fn route(value: &Value) -> Result<Route> {
    let fields = ROUTE.read(value)?;
    let (destination, gateway) = (fields.required("to")?, fields.required("via")?);
    let via = match prefixed(gateway)? {
        (via, None) => via,
        (via, Some(_)) => {
            return Err(gateway.error(format!("a gateway has no prefix length: write `{via}`")));
        }
    };
    let (to, prefix_len) = match destination.is_word("default") {
        true => (network(via, 0), Some(0)),
        false => prefixed(destination)?,
    };
    let prefix_len = prefix_len.unwrap_or(bits(to));
    let subnet = network(to, prefix_len);
    if subnet != to {
        let message = format!(
            "`{to}/{prefix_len}` has bits set beyond its prefix: write `{subnet}/{prefix_len}`"
        );
        return Err(destination.error(message));
    }
    if to.is_ipv4() != via.is_ipv4() {
        return Err(value.error("`to` and `via` must both be IPv4 or both IPv6"));
    }
    Ok(Route {
        to,
        prefix_len,
        via,
        place: value.place,
    })
}

/// `ADDRESS` or `ADDRESS/LENGTH`.
fn prefixed(value: &Value) -> Result<(IpAddr, Option<u8>)> {
    let what = "an IP address";
    let mut parts = value.text(what)?.splitn(2, '/');
    let ip = parts
        .next()
        .and_then(|ip| ip.parse().ok())
        .ok_or_else(|| value.expected(what))?;
    let length = parts.next().map(|length| {
        let length = length.parse().ok().filter(|length| *length <= bits(ip));
        length.ok_or_else(|| {
            value.expected(format_args!(
                "a prefix length from 0 to {} after `/`",
                bits(ip)
            ))
        })
    });
    Ok((ip, length.transpose()?))
}

fn bits(ip: IpAddr) -> u8 {
    if ip.is_ipv4() { 32 } else { 128 }
}

fn network(ip: IpAddr, prefix_len: u8) -> IpAddr {
    let length = prefix_len.into();
    match ip {
        IpAddr::V4(ip) => (ip & !Ipv4Addr::from_bits(u32::MAX.unbounded_shr(length))).into(),
        IpAddr::V6(ip) => (ip & !Ipv6Addr::from_bits(u128::MAX.unbounded_shr(length))).into(),
    }
}
