//! The `hosts`, `routers` and `switches` sections, and the groups in them.

use netlapse_units::{Rate, Ratio, Size, Span};

use super::address::ROUTE;
use super::{Reader, Target, address, classes, host};
use crate::keys::{Fields, keys};
use crate::member::{self, Member};
use crate::value::{Entry, Kind, Value};
use crate::{Buffer, Group, Node, NodeKind, Place, Result, Routing, SharedMedium};
use crate::{limits, names, set};

keys! {
    pub(super) const ROUTER = "a router" {
        /// Makes a group: NAME1, NAME2, ...
        count: integer,
        /// Extra addresses on `lo`.
        loopback: (text),
        /// `manual` turns the automatic routes off.
        routing: "auto" | "manual",
        /// Routes given by hand.
        routes: (ROUTE),
    }

    pub(super) const SWITCH = "a switch" {
        /// Makes a group: NAME1, NAME2, ...
        count: integer,
        /// Makes it a hub, whose ports share this rate.
        shared: rate | SHARED,
        /// Memory that its ports share, by dynamic thresholds.
        buffer: size | BUFFER,
        /// Pauses senders before `buffer` would drop: all frames, or those of some DSCPs.
        pfc: bool | PFC,
    }

    const BUFFER = "a shared buffer" {
        /// For all ports together.
        size: size => required,
        /// A queue may hold this many times what is free. Default: 1.
        alpha: text,
    }

    const PFC = "`pfc`" {
        /// The code points that are lossless, by number or name.
        dscp: (text) => required,
    }

    const SHARED = "a shared medium" {
        /// The rate that all ports share.
        rate: rate => required,
        /// The time a signal takes from end to end.
        propagation: time,
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Routers,
    Switches,
}

impl Section {
    fn key(self) -> &'static str {
        match self {
            Self::Hosts => "hosts",
            Self::Routers => "routers",
            Self::Switches => "switches",
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Hosts => "host",
            Self::Routers => "router",
            Self::Switches => "switch",
        }
    }
}

impl Reader<'_> {
    pub(super) fn nodes(&mut self, scenario: &Fields) -> Result<()> {
        for section in [Section::Hosts, Section::Routers, Section::Switches] {
            let (first_node, first_group) = (self.scenario.nodes.len(), self.scenario.groups.len());
            for item in scenario.items(section.key()) {
                for entry in declarations(item)? {
                    self.declaration(section, entry)?;
                }
            }
            let nodes = self.scenario.nodes[first_node..]
                .iter()
                .map(|node| node.name.as_str());
            let groups = self.scenario.groups[first_group..]
                .iter()
                .map(|group| group.name.as_str());
            set::check_used(
                self.sets,
                section.key(),
                section.noun(),
                nodes.chain(groups),
            )?;
            if section == Section::Hosts {
                self.add_volume_host()?;
            }
        }
        Ok(())
    }

    /// Reads one node, or one group.
    fn declaration(&mut self, section: Section, entry: Entry) -> Result<()> {
        let Entry {
            key: name,
            place,
            mut value,
        } = entry;
        names::check_host_name(&name, place)?;
        set::apply(self.sets, section.key(), Some(&name), &mut value)?;
        let Some(count) = value.get("count") else {
            self.check_room(1, place)?;
            return self.node(
                section,
                &Member {
                    name: &name,
                    index: 1,
                    count: None,
                },
                place,
                &value,
            );
        };
        let size = count.integer(1..=limits::NODES)?;
        self.check_room(size, count.place)?;
        self.budget
            .check_room(size * member::least_weight(&value), count.place)?;
        self.names.declare(
            "name",
            &name,
            place,
            Target::Group(self.scenario.groups.len()),
        )?;
        self.scenario.groups.push(Group {
            name: name.to_string(),
            members: (self.scenario.nodes.len()..).take(size).collect(),
        });
        for index in 1..=size {
            let member = Member {
                name: &format!("{name}{index}"),
                index,
                count: Some(size),
            };
            names::check_host_name(member.name, place)?;
            self.node(section, &member, place, &value)
                .map_err(|error| member.blame(error))?;
        }
        Ok(())
    }

    fn check_room(&self, more: usize, place: Place) -> Result<()> {
        let count = self.scenario.nodes.len() + more;
        limits::check_count(count, limits::NODES, "hosts, routers and switches", place)
    }

    fn node(
        &mut self,
        section: Section,
        member: &Member,
        place: Place,
        description: &Value,
    ) -> Result<()> {
        let id = self.scenario.nodes.len();
        self.names
            .declare("name", member.name, place, Target::Node(id))?;
        let mut value = member.fill(description)?;
        if member.count.is_some() {
            set::apply_to_member(self.sets, section.key(), member.name, member, &mut value)?;
        }
        self.budget.spend(value.weight(), place)?;
        let mut node = Node {
            name: member.name.to_owned(),
            place,
            kind: NodeKind::Switch,
            loopback: Vec::new(),
            routing: Routing::Auto,
            routes: Vec::new(),
            shared: None,
            buffer: None,
        };
        match section {
            Section::Hosts => {
                let fields = host::HOST.read(&value)?;
                node.kind = NodeKind::Host(Box::new(self.host(id, member, &fields)?));
                read_ip_keys(&mut node, &fields, self.routing)?;
            }
            Section::Routers => {
                node.kind = NodeKind::Router;
                read_ip_keys(&mut node, &ROUTER.read(&value)?, Routing::Auto)?;
            }
            Section::Switches => {
                let fields = SWITCH.read(&value)?;
                node.shared = fields.optional("shared", shared_medium)?;
                node.buffer = buffer(&fields)?;
            }
        }
        self.scenario.nodes.push(node);
        Ok(())
    }
}

/// An item of a section is a bare name, a description that holds its `name`, or a map from names
/// to descriptions.
pub(super) fn declarations(item: &Value) -> Result<Vec<Entry>> {
    let item = item.or_map_of("name");
    let entries = item.entries("a map")?;
    let Some(name) = item
        .get("name")
        .filter(|name| !matches!(name.kind, Kind::Map(_)))
    else {
        return Ok(entries.to_vec());
    };
    let rest = entries.iter().filter(|entry| &*entry.key != "name");
    Ok(vec![Entry {
        key: name.text("a name")?.into(),
        place: name.place,
        value: Value::of_entries(item.place, rest.cloned().collect()),
    }])
}

/// The keys that hosts and routers share.
fn read_ip_keys(node: &mut Node, fields: &Fields, default: Routing) -> Result<()> {
    node.loopback = fields.list("loopback", address::loopback)?;
    node.routing = fields.or("routing", default, routing)?;
    node.routes = fields.list("routes", address::route)?;
    Ok(())
}

fn shared_medium(value: &Value) -> Result<SharedMedium> {
    let map = value.or_map_of("rate");
    let fields = SHARED.read(&map)?;
    let rate: Rate = fields.required("rate")?.quantity()?;
    // A collision must get back to a sender within the shortest frame, of 64 bytes.
    let propagation = fields.or("propagation", rate.time_for(8), |propagation| {
        propagation.quantity_in(Span::ZERO..=rate.time_for(32))
    })?;
    Ok(SharedMedium { rate, propagation })
}

fn buffer(switch: &Fields) -> Result<Option<Buffer>> {
    let lossless = switch.or("pfc", 0, |pfc| match pfc.as_text() {
        Some(_) => Ok(if pfc.bool()? { u64::MAX } else { 0 }),
        None => classes::code_points(PFC.read(pfc)?.required("dscp")?),
    })?;
    let Some(value) = switch.get("buffer") else {
        return match switch.get("pfc").filter(|_| lossless != 0) {
            Some(pfc) => Err(pfc.error("`pfc` needs a `buffer` to protect, such as `4MB`")),
            None => Ok(None),
        };
    };
    if switch.get("shared").is_some() {
        return Err(value.error("a hub has no `buffer`: its stations hold the frames"));
    }
    let map = value.or_map_of("size");
    let fields = BUFFER.read(&map)?;
    let sizes = Size::from_bytes(1)..=Size::from_bytes(Buffer::MOST_BYTES);
    let alphas = Ratio::from_millionths(1_000)..=Ratio::from_millionths(1_000_000_000);
    Ok(Some(Buffer {
        size: fields.required("size")?.quantity_in(sizes)?,
        alpha: fields.or("alpha", Ratio::ONE, |it| it.quantity_in(alphas))?,
        lossless,
    }))
}

pub(super) fn routing(value: &Value) -> Result<Routing> {
    value.choice(&[("auto", Routing::Auto), ("manual", Routing::Manual)])
}
