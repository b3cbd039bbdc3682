//! Makes a host's interfaces behave like a container's, and gives them the lab's names.

use super::node::Node;
use crate::input::quoted;
use crate::notes::Notes;
use crate::yaml::Map;

const INTERFACE_BYTES: usize = 15;

/// The sysctls in which a container differs from a host of ours.
pub fn settings(node: &Node) -> Map {
    let mut sysctl = Map::default()
        // A veth has an IPv6 link-local address, on which unnumbered BGP and OSPFv3 rely.
        .with("net.ipv6.conf.all.disable_ipv6", 0)
        // A container takes this from its machine, where Docker turns it on. IPv6 starts afresh.
        .with("net.ipv4.ip_forward", 1)
        .with("net.ipv6.conf.all.forwarding", 0)
        .with("net.ipv4.conf.all.send_redirects", 1)
        // No limit. Setting `all` would not reach the interfaces that exist.
        .with("net.ipv6.conf.default.router_solicitations", -1);
    for index in node.links().filter(|it| !node.without_ipv6.contains(it)) {
        sysctl.set(
            &format!("net.ipv6.conf.eth{index}.router_solicitations"),
            -1,
        );
    }
    sysctl
}

/// A script that makes the bridges inside a node. `br0|sw` is `br0` there.
pub fn bridging(node: &Node) -> Option<String> {
    let mut script = String::new();
    for (name, ports) in &node.bridges {
        let name = quoted(name.split('|').next().unwrap_or(name));
        script += &format!("ip link add name {name} type bridge\nip link set dev {name} up\n");
        for port in ports {
            script += &format!("ip link set dev eth{port} master {name}\n");
        }
    }
    (!script.is_empty()).then(|| format!("set -e\n{script}"))
}

/// A script that gives the interfaces the lab's names. It takes two steps, as names may swap.
pub fn renaming(node: &Node, notes: &mut Notes) -> Option<String> {
    let (mut away, mut back) = (String::new(), String::new());
    for (index, name) in node.interfaces.iter().enumerate() {
        let fit = name.replace(['/', ' ', ':'], "-");
        if fit.is_empty() || fit.len() > INTERFACE_BYTES {
            notes.about(
                "Linux allows no such interface name",
                format!("{}:{name} is eth{index}", node.name),
            );
        } else if fit != format!("eth{index}") {
            away +=
                &format!("ip link set eth{index} down\nip link set eth{index} name was{index}\n");
            let fit = quoted(&fit);
            back += &format!("ip link set was{index} name {fit}\nip link set {fit} up\n");
        }
    }
    let keep = "echo 1 > /proc/sys/net/ipv6/conf/all/keep_addr_on_down";
    (!away.is_empty()).then(|| format!("set -e\n{keep}\n{away}{back}"))
}
