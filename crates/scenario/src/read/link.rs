//! The `links` section.

use super::direction::DIRECTION;
use super::{Reader, Target, address, process};
use crate::keys::{Fields, keys};
use crate::member::{self, Member};
use crate::names::Names;
use crate::value::{Entry, Kind, Value};
use crate::{Addresses, Error, Link, NodeId, NodeKind, Result, limits, set};

keys! {
    pub(super) const LINK = "a link", with DIRECTION {
        /// The two ends: hosts, routers, switches or groups.
        between: [text] => required,
        /// For results, captures, events and --set. Default: a-b, after its ends.
        name: text,
        /// Settings from the first end to the second.
        forward: DIRECTION,
        /// Settings from the second end to the first.
        reverse: DIRECTION,
        /// Each end's addresses, with prefix lengths. Default: auto.
        addresses: "auto" | "none" | {(text)},
        /// Keeps the subnet out of all routes beyond its gateway. Default: false.
        private: bool,
        /// Captures the link's frames. Default: false.
        pcap: bool,
    }
}

const NODE: &str = "host, router or switch";

impl Reader<'_> {
    pub(super) fn links(&mut self, items: &[Value]) -> Result<()> {
        let mut names = Names::default();
        for item in items {
            let mut value = item.clone();
            value.entries("a link, such as `{between: [a, b]}`")?;
            set::apply(
                self.sets,
                "links",
                written_name(item).as_deref(),
                &mut value,
            )?;
            self.expand(&value, &mut names)?;
        }
        set::check_used(
            self.sets,
            "links",
            "link",
            names.iter().map(|(name, ())| name),
        )
    }

    /// Adds one link, or one for each member of a group at its ends.
    fn expand(&mut self, value: &Value, names: &mut Names<()>) -> Result<()> {
        let members = self.members_joined(between(&LINK.read(value)?)?)?;
        let count = members.as_ref().map(Vec::len);
        let total = self.scenario.links.len() + count.unwrap_or(1);
        limits::check_count(total, limits::LINKS, "links", value.place)?;
        let Some(members) = members else {
            let link = self.link(value, None)?;
            return self.add(link, value, names);
        };
        self.budget
            .check_room(members.len() * member::least_weight(value), value.place)?;
        let group = written_name(value);
        if let Some(group) = &group {
            declare(names, group, value)?;
        }
        for (id, index) in members.into_iter().zip(1..) {
            let member = Member {
                name: &self.scenario.nodes[id].name.clone(),
                index,
                count,
            };
            self.add_for_member(value, &member, group.as_deref(), names)
                .map_err(|error| member.blame(error))?;
        }
        Ok(())
    }

    /// The members of the first group at a link's ends, if there is one.
    fn members_joined(&self, ends: [&Value; 2]) -> Result<Option<Vec<NodeId>>> {
        let mut groups = Vec::new();
        for end in ends {
            // An end that varies is looked up for each member, unless no group is there to vary it.
            if let Some(name) = fixed_text(end)
                && let Target::Group(group) = self.names.find(NODE, name, end.place)?
            {
                groups.push(&self.scenario.groups[*group]);
            }
        }
        if let [a, b] = groups[..]
            && a.members.len() != b.members.len()
        {
            let sizes = format!(
                "`{}` has {} and `{}` has {}",
                a.name,
                a.members.len(),
                b.name,
                b.members.len()
            );
            let error = ends[1].error(format!(
                "groups pair by index, so they must be of one size: {sizes}"
            ));
            return Err(error.help("to join them all, link each group to one switch"));
        }
        Ok(groups.first().map(|group| group.members.clone()))
    }

    fn add_for_member(
        &mut self,
        description: &Value,
        member: &Member,
        group: Option<&str>,
        names: &mut Names<()>,
    ) -> Result<()> {
        let mut value = member.fill(description)?;
        let position = Some((member.index, group));
        let mut link = self.link(&value, position)?;
        if set::apply_to_member(self.sets, "links", &link.name, member, &mut value)? {
            link = self.link(&value, position)?;
        }
        self.add(link, &value, names)
    }

    fn add(&mut self, link: Link, value: &Value, names: &mut Names<()>) -> Result<()> {
        self.budget.spend(value.weight(), value.place)?;
        declare(names, &link.name, value)?;
        self.scenario.links.push(link);
        Ok(())
    }

    /// For one of a group's links, `position` is its index from 1 and the name of them all.
    fn link(&mut self, value: &Value, position: Option<(usize, Option<&str>)>) -> Result<Link> {
        let fields = LINK.read(value)?;
        let written = between(&fields)?;
        let index = position.map(|(index, _)| index);
        let ends = [self.end(written[0], index)?, self.end(written[1], index)?];
        let [a, b] = ends.map(|id| &self.scenario.nodes[id].name);
        if a == b {
            return Err(written[1].error(format!("a link cannot join `{a}` to itself")));
        }
        let name = match (fields.optional("name", process::file_name)?, position) {
            (Some(name), Some((index, Some(group)))) if name == group => format!("{name}{index}"),
            (Some(name), _) => name,
            (None, _) => format!("{a}-{b}"),
        };
        let addresses = fields.or("addresses", Addresses::Auto, |value| {
            self.addresses(value, ends, written)
        })?;
        Ok(Link {
            name,
            group: position.and_then(|(_, group)| group.map(str::to_owned)),
            place: value.place,
            ends,
            directions: [
                self.direction(&fields, "forward", ends[0])?,
                self.direction(&fields, "reverse", ends[1])?,
            ],
            addresses,
            private: fields.or("private", false, Value::bool)?,
            pcap: fields.or("pcap", false, Value::bool)?,
        })
    }

    fn end(&self, value: &Value, index: Option<usize>) -> Result<NodeId> {
        let name = value.text("a name")?;
        match self.names.find(NODE, name, value.place)? {
            Target::Node(id) => Ok(*id),
            group => {
                let member = index.and_then(|index| self.members(group).get(index - 1));
                member.copied().ok_or_else(|| {
                    value.error(format!("the group `{name}` is too small to pair with"))
                })
            }
        }
    }

    fn addresses(
        &self,
        value: &Value,
        ends: [NodeId; 2],
        written: [&Value; 2],
    ) -> Result<Addresses> {
        if value.is_word("auto") {
            return Ok(Addresses::Auto);
        }
        if value.is_word("none") {
            return Ok(Addresses::None);
        }
        let what = "`auto`, `none`, or a map from the link's ends to their addresses";
        let entries = value.entries(what)?;
        if entries.is_empty() {
            return Err(value.expected(what));
        }
        let nodes = ends.map(|id| &self.scenario.nodes[id]);
        let mut given = [Vec::new(), Vec::new()];
        for Entry { key, place, value } in entries {
            let is_named =
                |end: &usize| nodes[*end].name == **key || written[*end].as_text() == Some(key);
            let Some(end) = (0..2).find(is_named) else {
                let [a, b] = written.map(|end| end.as_text().unwrap_or_default());
                return Err(Error::at(
                    *place,
                    format!("`{key}` is not an end of this link: write `{a}` or `{b}`"),
                ));
            };
            if nodes[end].kind == NodeKind::Switch {
                return Err(Error::at(
                    *place,
                    format!("`{key}` is a switch, which has no address"),
                ));
            }
            for item in value.items() {
                given[end].push(address::interface(item)?);
            }
        }
        Ok(Addresses::Manual(given))
    }
}

pub(super) fn between<'a>(fields: &Fields<'a>) -> Result<[&'a Value; 2]> {
    let value = fields.required("between")?;
    match &value.kind {
        Kind::List(ends) if ends.len() == 2 => Ok([&ends[0], &ends[1]]),
        _ => Err(value
            .error("`between` takes two names, such as `[a, b]`")
            .help("to join more, link each to one switch")),
    }
}

/// Text that is the same for every member.
fn fixed_text(value: &Value) -> Option<&str> {
    value.as_text().filter(|text| !member::has_template(text))
}

/// What an item of `links` is called before groups are expanded, unless that varies.
fn written_name(link: &Value) -> Option<String> {
    if let Some(name) = link.get("name") {
        return fixed_text(name).map(str::to_owned);
    }
    match link.get("between")?.items() {
        [a, b] => Some(format!("{}-{}", fixed_text(a)?, fixed_text(b)?)),
        _ => None,
    }
}

fn declare(names: &mut Names<()>, name: &str, link: &Value) -> Result<()> {
    match link.get("name") {
        Some(written) => names.declare("link name", name, written.place, ()),
        None => names
            .declare("link name", name, link.place, ())
            .map_err(|error| error.help("give this link a `name`")),
    }
}
