//! Follows sharing from sample to sample.

use std::collections::{BTreeMap, BTreeSet};

use netlapse_content::{Counting, Group, HostId, Index, Table};
use netlapse_units::Span;

use super::args::Arguments;
use super::report::{AtLeast, Copied, Location, Named, Report, Sample};
use super::text;
use crate::exit::Failure;
use crate::terminal::print;

pub struct Tracker<'a> {
    pub store_bytes: Option<u64>,
    arguments: &'a Arguments,
    index: Index,
    ids: BTreeMap<String, HostId>,
    names: Vec<String>,
    /// The hosts of the last sample.
    present: BTreeSet<HostId>,
    groups: Vec<Group>,
    samples: Vec<Sample>,
}

impl<'a> Tracker<'a> {
    pub fn new(arguments: &'a Arguments) -> Self {
        Self {
            store_bytes: None,
            arguments,
            index: Index::default(),
            ids: BTreeMap::new(),
            names: Vec::new(),
            present: BTreeSet::new(),
            groups: Vec::new(),
            samples: Vec::new(),
        }
    }

    pub fn define(&mut self, groups: &[Group]) {
        if self.groups == groups {
            return;
        }
        for group in groups {
            let members: Vec<_> = group.members.iter().map(|name| self.id(name)).collect();
            self.index.define_group(&group.name, &members);
        }
        self.groups = groups.to_vec();
    }

    /// Takes a sample, and shows it at once. A host that it lacks no longer counts.
    pub fn observe(
        &mut self,
        time: Span,
        tables: impl IntoIterator<Item = (String, Table)>,
    ) -> Result<(), Failure> {
        let before = std::mem::take(&mut self.present);
        let mut changed = 0;
        for (name, table) in tables {
            let host = self.id(&name);
            changed += self.index.update(host, table);
            self.present.insert(host);
        }
        for gone in before.difference(&self.present) {
            self.index.update(*gone, Table::default());
        }

        let (all, first) = (self.index.all(), self.samples.is_empty());
        let sample = Sample {
            seconds: time.as_secs_f64(),
            host_count: self.present.len() as u64,
            totals: all.sharing().into(),
            changed: (!first).then_some(changed),
            at_least: self.arguments.copies.map(|k| AtLeast {
                k: k.get(),
                copies: all.count_with_at_least(k, Counting::EveryCopy),
                hosts: all.count_with_at_least(k, Counting::OneAHost),
            }),
            page: (self.arguments.page).map(|hash| (hash, all.copies(hash)).into()),
        };
        if !self.arguments.json {
            print(&text::sample(time, &sample, first))?;
        }
        self.samples.push(sample);
        Ok(())
    }

    pub fn report(self) -> Report {
        let (index, names) = (&self.index, &self.names);
        let hosts = self.present.iter();
        let hosts = hosts.map(|host| Named::new(&names[*host], index.host(*host)));
        let groups = index.groups();
        let list = |k| index.all().list_with_at_least(k, Counting::EveryCopy);
        let locate = |hash| {
            index.places(hash).map(|place| Location {
                host: names[place.host].clone(),
                address: place.address,
            })
        };
        Report {
            format: 1,
            block_size: self.arguments.block_size.bytes(),
            last: self
                .samples
                .last()
                .expect("a source gives a sample")
                .clone(),
            store_bytes: self.store_bytes,
            hosts: hosts.collect(),
            groups: groups
                .map(|(name, it)| Named::new(name, it.sharing()))
                .collect(),
            copied: (self.arguments.copies)
                .map(|k| list(k).into_iter().map(Copied::from).collect()),
            places: self.arguments.page.map(|hash| locate(hash).collect()),
            samples: self.samples,
        }
    }

    fn id(&mut self, name: &str) -> HostId {
        *self.ids.entry(name.to_owned()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.index.add_host()
        })
    }
}
