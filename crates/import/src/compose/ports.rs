//! Published ports, as gateways that open when the run is paced.

use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;

use netlapse_scenario::foreign::Value;

use super::{Project, items, key};
use crate::Result;
use crate::draft::{Draft, Names};
use crate::input::{required, scalar};
use crate::notes::Notes;
use crate::yaml::Map;

/// Of a scenario.
const MOST_GATEWAYS: usize = 256;
const FORM: &str = "`[ADDRESS:][PUBLISHED:]PORT[/PROTOCOL]`";

struct Published<'a> {
    address: Option<IpAddr>,
    /// Zero takes any that is free.
    outside: RangeInclusive<u16>,
    inside: RangeInclusive<u16>,
    protocol: &'a str,
}

pub(super) fn publish(project: &Project, draft: &mut Draft, notes: &mut Notes) -> Result<()> {
    let (mut gateways, mut names, mut seen) = (Map::default(), Names::default(), HashSet::new());
    for service in project
        .services
        .iter()
        .filter(|it| !it.containers.is_empty())
    {
        let host = &service.containers[0].host;
        let is_cut_off = key(service.keys, "network_mode").is_some_and(|it| it.is_word("none"));
        for item in items(service.keys, "ports") {
            let Published {
                address,
                outside,
                inside,
                protocol,
            } = read(item)?;
            if is_cut_off
                || !matches!(protocol, "tcp" | "udp")
                || seen.len() + inside.len() > MOST_GATEWAYS
            {
                notes.about("dropped some published ports of", service.name);
                continue;
            }
            if service.containers.len() > 1 {
                notes.about("published ports lead to the first replica of", service.name);
            }
            // Docker would listen on every address, which a test has no need of.
            let address = address
                .filter(IpAddr::is_loopback)
                .unwrap_or(Ipv4Addr::LOCALHOST.into());
            for (from, to) in outside.clone().chain(std::iter::repeat(0)).zip(inside) {
                if seen.insert((address, from, protocol, host, to)) {
                    let gateway = Map::default()
                        .with(protocol, SocketAddr::new(address, from))
                        .with("from", host)
                        .with("to", format!("{host}:{to}"))
                        .with("optional", true);
                    gateways.put(&names.unique(&format!("{host}-{to}")), gateway);
                }
            }
            notes.say("published ports are gateways on loopback, which open with `--pace`");
        }
    }
    draft.gateways = gateways;
    Ok(())
}

/// Whether the service says that it listens on a port.
pub fn serves(service: &Value, port: u16) -> bool {
    let mut all = ["ports", "expose"].iter().flat_map(|it| items(service, it));
    all.any(|it| read(it).is_ok_and(|it| it.inside.contains(&port)))
}

fn read(item: &Value) -> Result<Published<'_>> {
    let (address, outside, inside, protocol) = match item.as_text() {
        Some(text) => {
            let (ports, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
            let mut parts = ports.rsplitn(3, ':');
            let (inside, outside) = (parts.next().unwrap_or_default(), parts.next());
            (parts.next(), outside, inside, protocol)
        }
        None => {
            let text = |name| key(item, name).map(scalar).transpose();
            let inside = scalar(required(item, "target")?)?;
            (
                text("host_ip")?,
                text("published")?,
                inside,
                text("protocol")?.unwrap_or("tcp"),
            )
        }
    };
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let range = first
            .parse()
            .ok()
            .zip(last.parse().ok())
            .map(|(a, b): (u16, _)| a..=b);
        range
            .filter(|it| !it.is_empty())
            .ok_or_else(|| item.expected(FORM))
    };
    let (outside, inside) = (
        range(outside.filter(|it| !it.is_empty()).unwrap_or("0"))?,
        range(inside)?,
    );
    if *inside.start() == 0
        || (outside != (0..=0) && inside.len() > 1 && inside.len() != outside.len())
    {
        return Err(item.expected(FORM));
    }
    let address = address
        .filter(|it| !it.is_empty())
        .map(|it| it.trim_matches(['[', ']']).parse());
    Ok(Published {
        address: address.transpose().map_err(|_| item.expected(FORM))?,
        outside,
        inside,
        protocol: ["tcp", "udp"]
            .into_iter()
            .find(|it| it.eq_ignore_ascii_case(protocol))
            .unwrap_or(protocol),
    })
}
