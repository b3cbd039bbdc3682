//! The `gateways` section.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use super::{Reader, Target};
use crate::keys::{Fields, keys};
use crate::value::{Entry, Value};
use crate::{Forward, Gateway, GatewayKind, NodeId, Place, Result, Server, limits, names};

keys! {
    pub(super) const GATEWAY = "a gateway" {
        /// Forwards this real TCP port: a number, on loopback, or ADDRESS:PORT.
        tcp: text,
        /// The same for a UDP port.
        udp: text,
        /// With `tcp` or `udp`, the host where the traffic enters the network.
        from: text,
        /// With `tcp` or `udp`, the server: HOST:PORT or ADDRESS:PORT.
        to: text,
        /// The name of a TAP device of the real machine.
        tap: text,
        /// The network identifier (VNI) of a VXLAN tunnel.
        vxlan: integer,
        /// With `tap` or `vxlan`, the host whose place the outside takes.
        as: text,
        /// The tunnel's own end: a port, on loopback, or ADDRESS:PORT. Default: 4789.
        listen: text,
        /// The tunnel's other end: an address, with a port unless that is 4789.
        remote: text,
        /// With `tcp` or `udp`, a run without `--pace` does without it. Default: false.
        optional: bool,
        /// Under `netlapse-mpi`, the rank on whose machine it opens. Default: 0.
        rank: integer,
    }
}

const MOST: usize = 256;
const LAST_RANK: usize = (1 << 20) - 1;
const VXLAN_PORT: u16 = 4789;
const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

impl Reader<'_> {
    pub(super) fn gateways(&mut self, section: &Value) -> Result<()> {
        let entries = section.entries("a map from names to gateways")?;
        limits::check_count(entries.len(), MOST, "gateways", section.place)?;
        for entry in entries.iter().filter(|entry| !entry.value.is_null()) {
            let gateway = self.gateway(entry)?;
            self.scenario.gateways.push(gateway);
        }
        Ok(())
    }

    fn gateway(&self, Entry { key, place, value }: &Entry) -> Result<Gateway> {
        names::check_file_name(key, *place)?;
        let fields = GATEWAY.read(value)?;
        let (word, main) = fields.one_of(&["tcp", "udp", "tap", "vxlan"])?;
        let (kind, others): (_, &[_]) = match word {
            "tcp" => (
                GatewayKind::Tcp(self.forward(main, &fields)?),
                &["from", "to", "optional"],
            ),
            "udp" => (
                GatewayKind::Udp(self.forward(main, &fields)?),
                &["from", "to", "optional"],
            ),
            "tap" => (GatewayKind::Tap(device(main)?), &["as"]),
            _ => (tunnel(main, &fields)?, &["as", "listen", "remote"]),
        };
        let foreign = |key: &&&str| ![word, "rank"].contains(key) && !others.contains(key);
        for key in GATEWAY.names().iter().filter(foreign) {
            if let Some(value) = fields.get(key) {
                let error = value.error(format!("`{key}` has no effect with `{word}`"));
                return Err(error.help(format!("it takes {}, rank", others.join(", "))));
            }
        }
        let named = fields.required(others[0])?;
        let gateway = Gateway {
            name: key.to_string(),
            place: *place,
            host: self.one_host(named.text("a host's name")?, named.place)?,
            kind,
            is_optional: fields.or("optional", false, Value::bool)?,
            rank: fields.optional("rank", |it| it.integer(0..=LAST_RANK))?,
        };
        self.check_host(&gateway, named)?;
        Ok(gateway)
    }

    fn one_host(&self, name: &str, place: Place) -> Result<NodeId> {
        let problem = match *self.names.find("host", name, place)? {
            Target::Node(id) if self.scenario.nodes[id].host().is_some() => return Ok(id),
            Target::Node(_) => "is not a host",
            Target::Group(_) => "is a group: name one member",
        };
        Err(crate::Error::at(place, format!("`{name}` {problem}")))
    }

    fn check_host(&self, gateway: &Gateway, named: &Value) -> Result<()> {
        let (scenario, id) = (&self.scenario, gateway.host);
        let name = &scenario.nodes[id].name;
        let mut sharers = scenario.gateways.iter().filter(|it| it.host == id);
        if let Some(other) = sharers.find(|it| it.replaces_host() || gateway.replaces_host()) {
            let error = named.error(format!("the gateway `{}` uses `{name}` too", other.name));
            return Err(error.help("a `tap` or `vxlan` gateway needs a host of its own"));
        }
        let mut sharers = scenario.gateways.iter().filter(|it| it.host == id);
        if let Some(other) = sharers.find(|it| it.rank.unwrap_or(0) != gateway.rank.unwrap_or(0)) {
            let other = &other.name;
            let error = named.error(format!(
                "the gateway `{other}` uses `{name}` on another rank"
            ));
            return Err(error.help("a host runs where its gateways open, so give both one `rank`"));
        }
        let host = scenario.nodes[id].host().expect("it is a host");
        let links = scenario.links.iter().filter(|it| it.ends.contains(&id));
        let has_radio = scenario.radios.iter().any(|it| it.members.contains(&id));
        let has_circuit = scenario.atm.ip_circuits().any(|(_, it)| it.contains(&id));
        let problem = if !gateway.replaces_host() {
            return Ok(());
        } else if !(host.processes.is_empty() && host.setup.is_empty()) {
            "can have no `run` or `setup`"
        } else if links.count() != 1 || has_radio || has_circuit {
            "needs exactly one link, and no radio or circuit"
        } else {
            return Ok(());
        };
        Err(named.error(format!(
            "the outside takes the place of `{name}`, so it {problem}"
        )))
    }

    fn forward(&self, listen: &Value, fields: &Fields) -> Result<Forward> {
        let (to, what) = (
            fields.required("to")?,
            "a host and a port, such as `web:80`",
        );
        let text = to.text(what)?;
        let (server, port) = match text.parse::<SocketAddr>() {
            Ok(address) => (Server::Address(address.ip()), address.port()),
            Err(_) => {
                let (name, port) = text.split_once(':').ok_or_else(|| to.expected(what))?;
                let port = port.parse().map_err(|_| to.expected(what))?;
                (Server::Host(self.one_host(name, to.place)?), port)
            }
        };
        if port == 0 {
            return Err(to.error("no server listens on port 0"));
        }
        Ok(Forward {
            listen: listening(listen)?,
            to: server,
            port,
        })
    }
}

/// A bare port is on loopback.
fn listening(value: &Value) -> Result<SocketAddr> {
    let what = "a port, or an address and a port such as `127.0.0.1:8080`";
    let text = value.text(what)?;
    let bare = text.parse().map(|port| SocketAddr::new(LOOPBACK, port));
    (bare.or_else(|_| text.parse())).map_err(|_| value.expected(what))
}

fn device(value: &Value) -> Result<String> {
    let what = "a device's name, of at most 15 letters, digits, `-`, `_` or `.`";
    let name = value.text(what)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    match (1..=15).contains(&name.len()) && name.chars().all(is_plain) {
        true => Ok(name.to_owned()),
        false => Err(value.expected(what)),
    }
}

fn tunnel(vni: &Value, fields: &Fields) -> Result<GatewayKind> {
    let vni = vni.integer(0..=0xff_ffff)?;
    let listen = fields.or("listen", SocketAddr::new(LOOPBACK, VXLAN_PORT), listening)?;
    let peer = fields.required("remote")?;
    let what = "an address, with a port unless that is 4789";
    let text = peer.text(what)?;
    let bare = text.parse().map(|ip| SocketAddr::new(ip, VXLAN_PORT));
    let remote = (bare.or_else(|_| text.parse())).map_err(|_| peer.expected(what))?;
    if remote.port() == 0 || remote.ip().is_unspecified() || remote.ip().is_multicast() {
        return Err(peer.error(format!("{remote} is not the address of one tunnel's end")));
    }
    let is_cut_off = listen.ip().is_loopback() && !remote.ip().is_loopback();
    if remote == listen || is_cut_off || remote.is_ipv4() != listen.is_ipv4() {
        let error = peer.error(format!("a tunnel cannot lead from {listen} to {remote}"));
        return Err(error.help("set `listen` to an address and port that `remote` can reach"));
    }
    Ok(GatewayKind::Vxlan {
        vni,
        listen,
        remote,
    })
}
