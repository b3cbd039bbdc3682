//! Samples from a live index, which answers for itself.

use netlapse_content::Copies;
use netlapse_content::live::{Answer, Query, Selection};
use netlapse_units::Span;

use super::args::Arguments;
use super::report::{AtLeast, Copied, Location, Named, Report, Sample};
use super::text;
use crate::exit::Failure;
use crate::terminal::print;

pub fn query(arguments: &Arguments) -> Query {
    let selection = match (&arguments.group, &arguments.hosts[..]) {
        (Some(group), _) => Selection::Group(group.clone()),
        (None, []) => Selection::All,
        (None, hosts) => Selection::Hosts(hosts.to_vec()),
    };
    Query {
        selection,
        copies: arguments.copies,
        page: arguments.page,
    }
}

pub struct Answers<'a> {
    arguments: &'a Arguments,
    samples: Vec<Sample>,
    last: Answer,
}

impl<'a> Answers<'a> {
    pub fn new(arguments: &'a Arguments) -> Self {
        Self {
            arguments,
            samples: Vec::new(),
            last: Answer::default(),
        }
    }

    /// Takes a sample, and shows it at once.
    pub fn observe(&mut self, time: Span, answer: Answer) -> Result<(), Failure> {
        let (first, copied) = (self.samples.is_empty(), &answer.copied);
        let copies = Copies {
            copies: answer.places.len() as u64,
            hosts: answer.places.chunk_by(|a, b| a.0 == b.0).count() as u64,
        };
        let sample = Sample {
            seconds: time.as_secs_f64(),
            host_count: answer.hosts.len() as u64,
            totals: answer.sharing.into(),
            changed: (!first).then_some(answer.changed),
            at_least: self.arguments.copies.map(|k| AtLeast {
                k: k.get(),
                copies: copied.len() as u64,
                hosts: copied.iter().filter(|it| it.1.hosts >= k.get()).count() as u64,
            }),
            page: self.arguments.page.map(|hash| (hash, copies).into()),
        };
        if !self.arguments.json {
            print(&text::sample(time, &sample, first))?;
        }
        self.samples.push(sample);
        self.last = answer;
        Ok(())
    }

    /// `None` without a sample.
    pub fn report(self) -> Option<Report> {
        let (arguments, last) = (self.arguments, self.last);
        let named = |all: &[(String, _)]| all.iter().map(|it| Named::new(&it.0, it.1)).collect();
        let locate = |&(host, address): &(usize, u64)| Location {
            host: last.hosts[host].0.clone(),
            address,
        };
        let copied = last.copied.iter().copied().map(Copied::from);
        Some(Report {
            format: 1,
            block_size: arguments.block_size.bytes(),
            last: self.samples.last()?.clone(),
            store_bytes: None,
            hosts: named(&last.hosts),
            groups: named(&last.groups),
            copied: arguments.copies.map(|_| copied.collect()),
            places: (arguments.page).map(|_| last.places.iter().map(locate).collect()),
            samples: self.samples,
        })
    }
}
