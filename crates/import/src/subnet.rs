//! A Docker network's subnet, and the addresses that it hands out.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;
use netlapse_scenario::foreign::Value;

use crate::Result;

pub struct Subnet {
    pub net: IpNet,
    pub gateway: IpAddr,
    taken: HashSet<IpAddr>,
    /// Those that have not been looked at yet.
    pool: ipnet::IpAddrRange,
}

impl Subnet {
    /// Docker keeps the first address for its gateway, and hands out those of `range` in order.
    pub fn new(net: IpNet, gateway: Option<&Value>, range: Option<&Value>) -> Result<Self> {
        let net = net.trunc();
        let first = net.hosts().find(|it| *it != net.network());
        let mut this = Self {
            net,
            gateway: first.unwrap_or(net.addr()),
            taken: HashSet::from([net.network(), net.broadcast()]),
            pool: net.hosts(),
        };
        if let Some(value) = range {
            let range = parse(value)?;
            if !net.contains(&range) {
                return Err(value.error(format!("this lies outside {net}")));
            }
            this.pool = match (range.network(), range.broadcast()) {
                (IpAddr::V4(a), IpAddr::V4(b)) => ipnet::Ipv4AddrRange::new(a, b).into(),
                _ => range.hosts(),
            };
        }
        match gateway {
            Some(value) => this.gateway = this.reserve(value)?,
            None => drop(this.taken.insert(this.gateway)),
        }
        Ok(this)
    }

    pub fn reserve(&mut self, value: &Value) -> Result<IpAddr> {
        let parsed = value.as_text().and_then(|it| it.parse().ok());
        let address = parsed.filter(|it: &IpAddr| self.net.contains(it));
        let address =
            address.ok_or_else(|| value.expected(format_args!("an address in {}", self.net)))?;
        match self.taken.insert(address) {
            true => Ok(address),
            false => Err(value.error(format!("{address} is taken"))),
        }
    }

    /// The next free address. `user` is what needs it.
    pub fn hand_out(&mut self, user: &Value) -> Result<IpAddr> {
        let free = self.pool.find(|it| !self.taken.contains(it));
        free.ok_or_else(|| user.error(format!("{} has no address left for this", self.net)))
    }

    /// As an interface has it.
    pub fn with_length(&self, address: IpAddr) -> String {
        format!("{address}/{}", self.net.prefix_len())
    }
}

pub fn parse(value: &Value) -> Result<IpNet> {
    let parsed = value.as_text().and_then(|it| it.parse().ok());
    parsed.ok_or_else(|| value.expected("a subnet, such as `172.20.20.0/24`"))
}
