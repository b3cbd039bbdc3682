//! The `atm` section: its endpoints and switches, and what links and circuits share.

mod circuit;
mod contract;
mod link;
mod output;
mod path;
mod source;

use netlapse_atm::{CELL_BITS, Kind, Line, Node, Output, Settings};
use netlapse_units::{Rate, Ratio};

use self::{circuit::CIRCUIT, link::ATM_LINK, output::ATM_OUTPUT};
use super::{Reader, Target};
use crate::keys::{Fields, keys};
use crate::member::Member;
use crate::names::{self, Names};
use crate::value::{Entry, Value};
use crate::{Place, Result, limits};
pub(super) use link::change;

keys! {
    pub(super) const ATM = "`atm`", with ATM_OUTPUT {
        /// End systems without a kernel: names, or a map from names.
        endpoints: {ATM_ENDPOINT} | (text),
        /// ATM switches: names, or a map from names.
        switches: {ATM_SWITCH} | (text),
        /// Links between hosts, endpoints and ATM switches.
        links: (ATM_LINK),
        /// Permanent circuits, by name.
        circuits: {CIRCUIT},
        /// The default line rate. Default: 365000cps.
        rate: cell_rate,
        /// The default delay of a link. Default: 1ms.
        delay: time,
    }

    const ATM_ENDPOINT = "an ATM endpoint" {
        /// Makes a group: NAME1, NAME2, ...
        count: integer,
    }

    const ATM_SWITCH = "an ATM switch", with ATM_ENDPOINT, ATM_OUTPUT {
    }
}

/// Of nodes, of links and of circuits.
const MOST: usize = 100_000;
const MOST_BITS: u64 = 100_000_000_000;

/// What a name stands for.
#[derive(Clone)]
struct Members {
    /// Indices into [`Settings::nodes`].
    nodes: Vec<usize>,
    is_group: bool,
}

/// The network so far. Its first nodes are the scenario's hosts.
struct Fabric<'a, 'b> {
    reader: &'a mut Reader<'b>,
    settings: Settings,
    /// Of endpoints and switches.
    names: Names<Members>,
    /// The default for links.
    line: Line,
    /// By node: the default for a switch's ports.
    outputs: Vec<Option<Output>>,
    /// Links and circuits share the folder of captures. A link's name gives its index.
    file_names: Names<Option<usize>>,
}

impl Reader<'_> {
    pub(super) fn atm(&mut self, section: &Value) -> Result<()> {
        let fields = ATM.read(section)?;
        let hosts = self.scenario.hosts().map(|(id, node, _)| Node {
            name: node.name.clone(),
            group: None,
            kind: Kind::Host(id),
        });
        let nodes: Vec<_> = hosts.collect();
        let mut file_names = Names::default();
        let links = self.scenario.links.iter();
        for link in links.clone() {
            file_names.declare("name", &link.name, link.place, None)?;
        }
        for link in links {
            if let Some(group) = link
                .group
                .as_ref()
                .filter(|it| file_names.get(it).is_none())
            {
                file_names.declare("name", group, link.place, None)?;
            }
        }
        for radio in &self.scenario.radios {
            file_names.declare("name", &radio.name, radio.place, None)?;
        }
        let mut fabric = Fabric {
            reader: self,
            outputs: vec![None; nodes.len()],
            settings: Settings {
                nodes,
                ..Settings::default()
            },
            names: Names::default(),
            line: link::DEFAULT.with(link::line(section)?),
            file_names,
        };
        let output = output::read(section, output::DEFAULT)?;
        for (key, output) in [("endpoints", None), ("switches", Some(output))] {
            for item in fields.items(key) {
                for entry in super::node::declarations(item)? {
                    fabric.declare(&entry, output)?;
                }
            }
        }
        (fields.items("links").iter()).try_for_each(|link| fabric.links(link))?;
        fields.optional("circuits", |circuits| fabric.circuits(circuits))?;
        self.scenario.atm = fabric.settings;
        Ok(())
    }
}

impl Fabric<'_, '_> {
    /// Reads one node or one group: a switch, if it has a default `output`.
    fn declare(&mut self, entry: &Entry, output: Option<Output>) -> Result<()> {
        let Entry { key, place, value } = entry;
        let keys = if output.is_some() {
            &ATM_SWITCH
        } else {
            &ATM_ENDPOINT
        };
        let count = (keys.read(value)?).optional("count", |count| count.integer(1..=MOST))?;
        let (first, size) = (self.settings.nodes.len(), count.unwrap_or(1));
        limits::check_count(first + size, MOST, "ATM nodes", *place)?;
        self.name(key, *place, first..first + size, count.is_some())?;
        for index in 1..=size {
            let name = &count.map_or(key.to_string(), |_| format!("{key}{index}"));
            if count.is_some() {
                self.name(name, *place, first + index - 1..first + index, false)?;
            }
            let value = Member { name, index, count }.fill(value)?;
            self.reader.budget.spend(value.weight(), *place)?;
            let output = output.map(|it| output::read(&value, it)).transpose()?;
            self.outputs.push(output);
            self.settings.nodes.push(Node {
                name: name.clone(),
                group: count.map(|_| key.to_string()),
                kind: output.map_or(Kind::Endpoint, |_| Kind::Switch),
            });
        }
        Ok(())
    }

    fn name(
        &mut self,
        name: &str,
        place: Place,
        nodes: std::ops::Range<usize>,
        is_group: bool,
    ) -> Result<()> {
        names::check_host_name(name, place)?;
        if self.reader.names.get(name).is_some() {
            // This fails, and shows both places.
            (self.reader.names).declare("name", name, place, Target::Node(0))?;
        }
        let nodes = nodes.collect();
        (self.names).declare("name", name, place, Members { nodes, is_group })
    }

    fn members(&self, value: &Value) -> Result<Members> {
        let name = value.text("a name")?;
        let Some(target) = self.reader.names.get(name) else {
            return self.names.get(name).cloned().ok_or_else(|| {
                let hosts = self.reader.names.iter().map(|it| it.0);
                let all = self.names.iter().map(|it| it.0).chain(hosts);
                names::unknown("host, ATM endpoint or ATM switch", name, value.place, all)
            });
        };
        let nodes = self.reader.members(target).to_vec();
        if self.reader.scenario.nodes[nodes[0]].host().is_none() {
            let error = value.error(format!("`{name}` is no host, and is not part of `atm`"));
            return Err(error.help("declare ATM switches under `atm.switches`"));
        }
        let is_group = matches!(target, Target::Group(_));
        Ok(Members { nodes, is_group })
    }

    /// Calls `add` with each member's copy of a link or a circuit, its ends, and in a group its index.
    fn expand(
        &mut self,
        value: &Value,
        ends: [&Value; 2],
        mut add: impl FnMut(&mut Self, &Value, [usize; 2], Option<usize>) -> Result<()>,
    ) -> Result<()> {
        let members = [self.members(ends[0])?, self.members(ends[1])?];
        let mut groups = members.iter().filter(|it| it.is_group);
        let (first, second) = (groups.next(), groups.next());
        let count = first.map(|it| it.nodes.len());
        if second.is_some_and(|it| Some(it.nodes.len()) != count) {
            return Err(ends[1].error("groups pair by index, so they must be of one size"));
        }
        for index in 1..=count.unwrap_or(1) {
            let node = |it: &Members| it.nodes[(index - 1) % it.nodes.len()];
            let name = &self.settings.nodes[node(first.unwrap_or(&members[0]))]
                .name
                .clone();
            let (member, nodes) = (Member { name, index, count }, members.each_ref().map(node));
            if nodes[0] == nodes[1] {
                let name = &self.settings.nodes[nodes[0]].name;
                return Err(ends[1].error(format!("both ends are `{name}`")));
            }
            let value = member.fill(value)?;
            self.reader.budget.spend(value.weight(), value.place)?;
            add(self, &value, nodes, count.map(|_| index)).map_err(|it| member.blame(it))?;
        }
        Ok(())
    }
}

/// A rate in bits a second, which may be written in cells a second and may be zero.
fn bits(value: &Value) -> Result<u64> {
    let what = "a rate up to 100Gbit, such as `8000cps` (cells a second) or `155Mbit`";
    let text = value.text(what)?.trim();
    let bits = match text.strip_suffix("cps") {
        Some(cells) => cells.parse().ok().and_then(|cells: Ratio| {
            let millionths = cells.millionths().checked_mul(CELL_BITS)?;
            Some(millionths.div_ceil(1_000_000))
        }),
        None if value.as_integer().is_some() => {
            return Err(value.error(format!("`{text}` needs a unit: write `{text}cps`")));
        }
        None => Some(value.quantity::<Rate>()?.bits_per_second()),
    };
    (bits.filter(|&it| it <= MOST_BITS)).ok_or_else(|| value.expected(what))
}

fn rate(value: &Value) -> Result<Rate> {
    match bits(value)? {
        bits @ CELL_BITS.. => Ok(Rate::from_bits_per_second(bits)),
        _ => Err(value.expected("a rate of at least `1cps`")),
    }
}

/// From 0 to 1, as `0.0625`, `1/16` or `6.25%`.
fn fraction(value: &Value) -> Result<Ratio> {
    let what = "a fraction from 0 to 1, such as `1/16`, `0.9` or `90%`";
    let text = value.text(what)?.replace('%', "/100");
    let (above, below) = text.split_once('/').unwrap_or((&text, "1"));
    let [above, below] = [above, below].map(|it| it.parse().ok().map(Ratio::millionths));
    let parts = (above.and_then(|it| it.checked_mul(1_000_000))).zip(below.filter(|&it| it > 0));
    let ratio = parts.map(|(above, below)| Ratio::from_millionths(above.div_ceil(below)));
    (ratio.filter(|&it| it <= Ratio::ONE)).ok_or_else(|| value.expected(what))
}

/// Refuses the first of `keys` that is present.
fn refuse(fields: &Fields, keys: &[&str], why: &str) -> Result<()> {
    let mut present = keys.iter().filter_map(|key| Some((key, fields.get(key)?)));
    (present.next()).map_or(Ok(()), |(key, it)| Err(it.error(format!("`{key}` {why}"))))
}
