//! Captures: the cells on a link, and the frames that guests send on a circuit.

use std::collections::BTreeMap;

use netlapse_netkit::{Damaged, Each, Inbox, Persist, SavedFrames, ensure, saved};
use netlapse_units::Time;

use super::Medium;
use crate::Settings;

/// What a capture is of, by its index in the [`Settings`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tapped {
    Circuit(usize),
    Link(usize),
}

/// By the end that sent them.
type Records = [Inbox; 2];

#[derive(Debug, Clone)]
pub struct Taps(BTreeMap<Tapped, Records>);

impl Taps {
    pub fn new(settings: &Settings) -> Self {
        let circuits = settings.circuits.iter().enumerate().filter(|it| it.1.pcap);
        let links = settings.links.iter().enumerate().filter(|it| it.1.pcap);
        let all = (circuits.map(|(id, _)| Tapped::Circuit(id)))
            .chain(links.map(|(id, _)| Tapped::Link(id)));
        Self(all.map(|it| (it, Records::default())).collect())
    }

    pub fn frame(&mut self, flow: usize, time: u64, frame: &[u8]) {
        self.record(Tapped::Circuit(flow / 2), flow % 2, time, frame);
    }

    pub fn cell(&mut self, port: usize, time: u64, cell: &[u8]) {
        self.record(Tapped::Link(port / 2), port % 2, time, cell);
    }

    fn record(&mut self, tapped: Tapped, end: usize, time: u64, bytes: &[u8]) {
        if let Some(records) = self.0.get_mut(&tapped) {
            records[end].put(Time::from_nanos(time), bytes.into());
        }
    }
}

impl Medium {
    /// Takes what another part has captured.
    pub fn add_capture(&mut self, tapped: Tapped, end: usize, time: Time, bytes: &[u8]) {
        self.taps.record(tapped, end, time.as_nanos(), bytes);
    }

    /// Hands over what was sent before `now`, with its end, in order of time for each capture.
    pub fn take_captures(&mut self, now: Time, mut visit: impl FnMut(Tapped, usize, Time, &[u8])) {
        for (&tapped, records) in &mut self.taps.0 {
            while let end = usize::from(records[1].next_time() < records[0].next_time())
                && let Some((time, bytes)) = records[end].pop_before(now)
            {
                visit(tapped, end, time, &bytes);
            }
        }
    }
}

saved! {
    pub enum SavedTapped for Tapped { Circuit(index: usize), Link(index: usize) }
}

pub type SavedTaps = BTreeMap<SavedTapped, Each<SavedFrames>>;

impl Persist<SavedTaps> for Taps {
    fn save(&self) -> SavedTaps {
        (self
            .0
            .iter()
            .map(|(it, records)| (it.save(), records.save())))
        .collect()
    }

    fn load(&mut self, saved: SavedTaps) -> Result<(), Damaged> {
        let found = saved.keys().map(|&it| Tapped::from(it));
        ensure(found.eq(self.0.keys().copied()), "the scenario has others")?;
        (self.0.values_mut().zip(saved.into_values())).try_for_each(|(it, saved)| it.load(saved))
    }
}
