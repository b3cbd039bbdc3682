//! The management network, which gives every node its `eth0`, the addresses of its name and its
//! default routes.

use netlapse_scenario::foreign::Value;

use super::node::{Node, Role};
use crate::Result;
use crate::draft::{Draft, veth};
use crate::notes::Notes;
use crate::subnet::{self, Subnet};

const FAMILIES: [(&str, &str); 2] = [("ipv4", "172.20.20.0/24"), ("ipv6", "3fff:172:20:20::/64")];
const KEYS: &[&str] = &[
    "network",
    "ipv4-subnet",
    "ipv4-gw",
    "ipv4-range",
    "ipv6-subnet",
    "ipv6-gw",
    "ipv6-range",
];

/// Returns the name of its switch.
pub fn build(
    config: Option<&Value>,
    nodes: &mut [Node],
    draft: &mut Draft,
    notes: &mut Notes,
) -> Result<String> {
    if let Some(config) = config {
        notes.drop_other_keys(config, "`mgmt`", KEYS)?;
    }
    let key = |family: &str, what: &str| config?.get(&format!("{family}-{what}"));
    let (mut subnets, mut fixed) = (Vec::new(), Vec::new());
    for (family, usual) in FAMILIES {
        // A lab that names only an IPv4 subnet has no other.
        let stated = key(family, "subnet");
        if stated.is_none() && key("ipv4", "subnet").is_some() {
            continue;
        }
        let net = match stated.filter(|it| !it.is_word("auto")) {
            Some(value) => subnet::parse(value)?,
            None => usual.parse().expect("it is a subnet"),
        };
        let mut subnet = Subnet::new(net, key(family, "gw"), key(family, "range"))?;
        let own = nodes.iter().map(|it| it.get(&format!("mgmt-{family}")));
        let own = own.map(|it| it.map(|value| subnet.reserve(value)).transpose());
        fixed.push(own.collect::<Result<Vec<_>>>()?);
        subnets.push(subnet);
    }

    let switch = draft.switch("mgmt");
    for (index, node) in nodes.iter_mut().enumerate() {
        match node.get("network-mode") {
            _ if node.role == Role::Bridge => continue,
            Some(mode) if mode.is_word("none") => continue,
            Some(mode) if !mode.is_word("bridge") => {
                notes.about(
                    "dropped `network-mode`, so these have a network stack of their own",
                    &node.name,
                );
            }
            _ => {}
        }
        let (mut own, place) = (Vec::new(), node.layers[node.layers.len() - 1]);
        for (subnet, fixed) in subnets.iter_mut().zip(&fixed) {
            let address = fixed[index].map_or_else(|| subnet.hand_out(place), Ok)?;
            own.push(subnet.with_length(address));
            node.gateways.push(subnet.gateway);
        }
        draft.plug(&node.name, &switch, own, veth());
        node.interfaces.push("eth0".to_owned());
    }
    draft.gateway(&switch, &subnets, veth());
    Ok(switch)
}
