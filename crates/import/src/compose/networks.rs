//! Networks as switches, and the names that each container can look up.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use netlapse_scenario::foreign::{Value, check_alias};

use super::order::target_of;
use super::{Project, Service, entries, flag, items, key, nested};
use crate::Result;
use crate::draft::{Draft, veth};
use crate::input::scalar;
use crate::notes::Notes;
use crate::subnet::{self, Subnet};
use crate::yaml::Map;

const KEYS: &[&str] = &[
    "name",
    "driver",
    "ipam",
    "internal",
    "external",
    "attachable",
    "enable_ipv6",
];
const FIXED: [&str; 2] = ["ipv4_address", "ipv6_address"];

struct Network {
    switch: String,
    /// IPv4 first.
    subnets: Vec<Subnet>,
    is_internal: bool,
}

/// A container on a network.
struct Endpoint {
    network: usize,
    addresses: Vec<IpAddr>,
    names: Vec<String>,
}

pub struct Networks {
    /// By service and container: what it adds to its host, and its `/etc/hosts` if it needs its own.
    hosts: Vec<Vec<(Map, Option<String>)>>,
}

/// A network's name, and the service's settings for it.
type Wish<'a> = (&'a str, Value);

pub(super) fn build(project: &Project, draft: &mut Draft, notes: &mut Notes) -> Result<Networks> {
    let wishes = project.services.iter().map(|it| wishes(project, it, notes));
    let wishes = wishes.collect::<Result<Vec<_>>>()?;
    let mut used = BTreeMap::new();
    for (name, value) in wishes.iter().flatten() {
        let defined = match project.defined("networks", name, value) {
            Err(_) if *name == "default" => None,
            found => Some(found?),
        };
        used.insert(*name, defined);
    }
    let mut networks = define(project, &used, draft, notes)?;
    let position = |name: &str| used.keys().position(|it| *it == name).unwrap_or_default();

    // Fixed addresses come first, so that none is handed to another.
    let mut fixed = BTreeMap::new();
    for (index, (name, value)) in
        (wishes.iter().enumerate()).flat_map(|(i, all)| all.iter().map(move |it| (i, it)))
    {
        notes.drop_other_keys(
            value,
            "services' networks",
            &["aliases", "priority", FIXED[0], FIXED[1]],
        )?;
        let subnets = &mut networks[position(name)].subnets;
        for (family, value) in (0..)
            .zip(FIXED)
            .filter_map(|(i, it)| Some((i, key(value, it)?)))
        {
            let subnet: Option<&mut Subnet> = subnets.get_mut(family);
            let subnet =
                subnet.ok_or_else(|| value.error(format!("`{name}` needs `enable_ipv6`")))?;
            fixed.insert((index, position(name), family), subnet.reserve(value)?);
        }
    }
    let mut endpoints = Vec::new();
    for (index, service) in project.services.iter().enumerate() {
        let mut containers = Vec::new();
        for container in &service.containers {
            let mut own = Vec::new();
            for (name, value) in &wishes[index] {
                let (network, mut addresses) = (position(name), Vec::new());
                let Network {
                    switch, subnets, ..
                } = &mut networks[network];
                for (family, subnet) in subnets.iter_mut().enumerate() {
                    let wanted = fixed.remove(&(index, network, family));
                    addresses.push(wanted.map_or_else(|| subnet.hand_out(service.keys), Ok)?);
                }
                let written = subnets
                    .iter()
                    .zip(&addresses)
                    .map(|(it, address)| it.with_length(*address));
                draft.plug(&container.host, switch, written.collect(), veth());
                let mut names = vec![
                    service.name.to_owned(),
                    container.name.clone(),
                    container.host.clone(),
                ];
                for alias in items(value, "aliases")
                    .iter()
                    .chain(key(service.keys, "hostname"))
                {
                    names.push(scalar(alias)?.to_owned());
                }
                own.push(Endpoint {
                    network,
                    addresses,
                    names: fit(names, notes),
                });
            }
            containers.push(own);
        }
        endpoints.push(containers);
    }
    for network in &networks {
        draft.gateway(&network.switch, &network.subnets, veth());
    }
    if !networks.is_empty() {
        notes.say("guessed 10us and 10Gbit for every link");
    }
    let mut hosts = Vec::new();
    for (service, containers) in project.services.iter().zip(&endpoints) {
        let mut all = Vec::new();
        for (container, own) in service.containers.iter().zip(containers) {
            let extra = extra_names(project, service, own, &endpoints, &networks, notes)?;
            let is_scoped = networks.len() > 1 || !extra.is_empty();
            let table = is_scoped
                .then(|| table(own, &endpoints, &extra))
                .filter(|_| !own.is_empty() || !extra.is_empty());
            all.push((keys(&container.host, own, &networks), table));
        }
        hosts.push(all);
    }
    Ok(Networks { hosts })
}

impl Networks {
    pub fn provide(&self, service: usize, container: usize, host: &mut Map, files: &mut Map) {
        let (keys, table) = &self.hosts[service][container];
        host.extend(keys.clone());
        if let Some(table) = table {
            files.put("/etc/hosts", Map::default().with("text", table));
        }
    }
}

/// In the order of the container's interfaces.
fn wishes<'a>(
    project: &Project<'a>,
    service: &Service<'a>,
    notes: &mut Notes,
) -> Result<Vec<Wish<'a>>> {
    let (mut keys, mut is_own) = (service.keys, true);
    match key(keys, "network_mode") {
        Some(mode) if mode.is_word("none") => return Ok(Vec::new()),
        Some(mode) if !mode.is_word("bridge") => {
            let message = "dropped `network_mode`, so these have a network stack of their own";
            notes.about(message, service.name);
            if let Some(other) = scalar(mode)?.strip_prefix("service:") {
                (keys, is_own) = (project.services[project.find(other, mode)?].keys, false);
            }
        }
        _ => {}
    }
    let (blank, mut wishes) = (Value::blank(keys.place), Vec::new());
    for entry in entries(keys, "networks")? {
        let priority = key(&entry.value, "priority").map(|it| it.integer(i32::MIN..=i32::MAX));
        let settings = if is_own { &entry.value } else { &blank };
        wishes.push((
            Reverse(priority.unwrap_or(Ok(0))?),
            &*entry.key,
            settings.clone(),
        ));
    }
    wishes.sort_by_key(|it| (it.0, it.1));
    Ok(match wishes.is_empty() {
        true => vec![("default", blank)],
        false => wishes.into_iter().map(|it| (it.1, it.2)).collect(),
    })
}

fn define(
    project: &Project,
    used: &BTreeMap<&str, Option<&Value>>,
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<Vec<Network>> {
    let pools = |value: Option<&'_ Value>| {
        value
            .and_then(|it| nested(it, &["ipam", "config"]))
            .map(|it| it.items().to_vec())
            .unwrap_or_default()
    };
    let mut taken = Vec::new();
    for pool in used.values().flat_map(|it| pools(*it)) {
        taken.extend(key(&pool, "subnet").map(subnet::parse).transpose()?);
    }
    // Docker's own pools, and then room for more networks than it allows.
    let wide = (18..32).map(|it| (Ipv4Addr::new(172, it, 0, 0), 16));
    let narrow = (0..=u16::MAX)
        .step_by(16)
        .map(|it| (Ipv4Addr::from_bits(10 << 24 | u32::from(it) << 8), 20));
    let free = wide
        .chain(narrow)
        .map(|(base, length)| IpNet::new_assert(base.into(), length));
    let mut free = free.filter(|net| !taken.iter().any(|it| it.contains(net) || net.contains(it)));
    let mut networks = Vec::new();
    for (number, (name, defined)) in (1..=u16::MAX).zip(used) {
        let blank = Value::blank(project.loaded.root.place);
        let value = defined.unwrap_or(&blank);
        notes.drop_other_keys(value, "networks", KEYS)?;
        if key(value, "external").is_some_and(|it| it.as_bool() != Some(false)) {
            notes.about(
                "these external networks have only the project's services",
                name,
            );
        }
        if key(value, "driver").is_some_and(|it| !it.is_word("bridge")) {
            notes.about("took the driver `bridge` for the networks", name);
        }
        let mut stated = [None, None];
        for pool in pools(*defined) {
            if let Some(net) = key(&pool, "subnet").map(subnet::parse).transpose()? {
                let subnet = Subnet::new(net, key(&pool, "gateway"), key(&pool, "ip_range"))?;
                if stated[usize::from(net.addr().is_ipv6())]
                    .replace(subnet)
                    .is_some()
                {
                    notes.about(
                        "kept only the last subnet of each family in the networks",
                        name,
                    );
                }
            }
        }
        let [v4, v6] = stated;
        let mut subnets = match (v4, free.next()) {
            (Some(subnet), _) => vec![subnet],
            (None, Some(net)) => vec![Subnet::new(net, None, None)?],
            (None, None) => return Err(value.error("there is no subnet left for this network")),
        };
        if flag(value, "enable_ipv6", false)? {
            let usual = IpNet::new_assert([0xfd00, 0xd0c, 0, number, 0, 0, 0, 0].into(), 64);
            subnets.push(v6.map_or_else(|| Subnet::new(usual, None, None), Ok)?);
        }
        networks.push(Network {
            switch: draft.switch(name),
            subnets,
            is_internal: flag(value, "internal", false)?,
        });
    }
    Ok(networks)
}

/// Without repeats, and without what no resolver would look up.
fn fit(names: Vec<String>, notes: &mut Notes) -> Vec<String> {
    let mut kept = Vec::new();
    for name in names {
        if check_alias(&name, Default::default()).is_err() {
            notes.about("these names do not resolve", name);
        } else if !kept.contains(&name) {
            kept.push(name);
        }
    }
    kept
}

fn keys(host: &str, own: &[Endpoint], networks: &[Network]) -> Map {
    let (mut keys, mut aliases) = (Map::default(), Vec::new());
    for name in own.iter().flat_map(|it| &it.names) {
        if name != host && !aliases.contains(name) {
            aliases.push(name.clone());
        }
    }
    keys.put("aliases", aliases);
    let outward = own
        .iter()
        .map(|it| &networks[it.network])
        .find(|it| !it.is_internal);
    let route = |it: &Subnet| Map::default().with("to", "default").with("via", it.gateway);
    keys.put(
        "routes",
        Vec::from_iter(outward.iter().flat_map(|it| &it.subnets).map(route)),
    );
    keys
}

/// Those of `extra_hosts` and `links`.
fn extra_names(
    project: &Project,
    service: &Service,
    own: &[Endpoint],
    endpoints: &[Vec<Vec<Endpoint>>],
    networks: &[Network],
    notes: &mut Notes,
) -> Result<Vec<(IpAddr, String)>> {
    let mut extra = Vec::new();
    for item in items(service.keys, "extra_hosts") {
        let parts = scalar(item)?.split_once(['=', ':']);
        let (name, address) = parts.ok_or_else(|| item.expected("`NAME=ADDRESS`"))?;
        let address = match address.trim_matches(['[', ']']) {
            "host-gateway" => own
                .first()
                .map(|it| networks[it.network].subnets[0].gateway),
            text => Some(text.parse().map_err(|_| item.expected("`NAME=ADDRESS`"))?),
        };
        extra.extend(address.zip(fit(vec![name.to_owned()], notes).pop()));
    }
    for item in items(service.keys, "links") {
        if let Some((_, alias)) = scalar(item)?.split_once(':') {
            let others = &endpoints[project.find(target_of(item)?, item)?];
            let addresses = others
                .iter()
                .filter_map(|it| shared(own, it).next())
                .flat_map(|it| &it.addresses);
            let alias = fit(vec![alias.to_owned()], notes).pop();
            extra.extend(addresses.filter_map(|it| Some((*it, alias.clone()?))));
        }
    }
    Ok(extra)
}

/// Those of another container's endpoints that one can reach, in the order of its own.
fn shared<'a>(own: &[Endpoint], other: &'a [Endpoint]) -> impl Iterator<Item = &'a Endpoint> {
    own.iter()
        .filter_map(|own| other.iter().find(|it| it.network == own.network))
}

/// A name resolves only on a network that both have, and to the address on the first of those.
fn table(own: &[Endpoint], endpoints: &[Vec<Vec<Endpoint>>], extra: &[(IpAddr, String)]) -> String {
    let mut text = "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n".to_owned();
    for (address, name) in extra {
        let _ = writeln!(text, "{address} {name}");
    }
    for other in endpoints.iter().flatten() {
        let mut seen = Vec::from_iter(extra.iter().map(|it| &*it.1));
        for endpoint in shared(own, other) {
            let names = Vec::from_iter(
                endpoint
                    .names
                    .iter()
                    .map(|it| &**it)
                    .filter(|it| !seen.contains(it)),
            );
            for address in endpoint.addresses.iter().filter(|_| !names.is_empty()) {
                let _ = writeln!(text, "{address} {}", names.join(" "));
            }
            seen.extend(names);
        }
    }
    text
}
