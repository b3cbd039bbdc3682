//! One radio channel, as its user sees it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use netlapse_netkit::{IfAny, Inbox, saved};
use netlapse_units::{Span, Stream, Time, Trail};

use crate::air::{Air, ETHERNET_HEADER, Event, Frame, SavedAir, Station};
use crate::dcf::{Dcf, SavedDcf};
use crate::propagation::Field;
use crate::{Access, Counters, Point, Settings, StationId, ideal};

#[derive(Debug, Clone)]
pub struct Member {
    /// Starts the names of the station's random streams.
    pub name: String,
    pub address: [u8; 6],
}

pub(crate) fn station_stream(seed: u64, member: &str, purpose: &str) -> Stream {
    Stream::new(seed, &format!("radio/{member}/{purpose}"))
}

#[derive(Debug, Clone)]
pub struct Medium {
    air: Air,
    /// Absent on the ideal medium.
    dcf: Option<Dcf>,
    /// The least time from the start of a transmission to a delivery.
    shortest_hop: Span,
}

impl Medium {
    /// The medium at time zero. With `capture`, it keeps each frame for [`Medium::captures`].
    pub fn new(settings: Settings, members: &[Member], seed: u64, capture: bool) -> Self {
        let stream = |id: StationId, purpose| station_stream(seed, &members[id].name, purpose);
        let ids = || 0..members.len();
        let station = |id| Station {
            handed: VecDeque::new(),
            queue: VecDeque::new(),
            inbox: Inbox::default(),
            counters: Counters::default(),
            loss: stream(id, "loss"),
        };
        let dcf = (settings.access == Access::Dcf)
            .then(|| Dcf::new(&settings, ids().map(|id| stream(id, "backoff"))));
        let shortest_frame = match &dcf {
            Some(dcf) => dcf.timing.data(ETHERNET_HEADER, settings.top_rate()),
            None => settings.top_rate().time_for(ETHERNET_HEADER as u64),
        };
        Self {
            dcf,
            shortest_hop: shortest_frame + settings.delay,
            air: Air {
                field: Field::new(&settings, members.len(), |id| stream(id, "motion")),
                settings,
                stations: ids().map(station).collect(),
                owners: ids().map(|id| (members[id].address, id)).collect(),
                agenda: BinaryHeap::new(),
                now: Time::ZERO,
                woken: Vec::new(),
                captures: capture.then(Inbox::default),
                digest: 0,
                trail: Trail::default(),
            },
        }
    }

    /// Takes an Ethernet frame that a host handed over at `time`. Stations may come in any order.
    pub fn send(&mut self, station: StationId, time: Time, frame: &[u8]) {
        let time = time + self.inward();
        let handed = &mut self.air.stations[station].handed;
        handed.push_back((time, Frame::new(frame)));
        if handed.len() == 1 {
            self.air.schedule(time, Event::Enqueue, station);
        }
    }

    /// How long a frame from a host has no effect on anything: under contention, a station first
    /// listens for one DIFS. If no host sends before some time, events may run until this much later.
    pub fn inward(&self) -> Span {
        (self.dcf.as_ref()).map_or(Span::ZERO, |dcf| dcf.timing.difs())
    }

    /// The least time from one host to another.
    pub fn lookahead(&self) -> Span {
        self.inward() + self.shortest_hop
    }

    /// The time of the next [`Medium::step`], or [`Time::MAX`].
    pub fn next_event(&self) -> Time {
        (self.air.agenda.peek()).map_or(Time::MAX, |Reverse((time, ..))| *time)
    }

    /// The frames sent so far cause no delivery before this time, beyond those in the inboxes.
    pub fn earliest_arrival(&self) -> Time {
        // A hidden terminal can spoil a frame up to its last bit.
        let first_end = self.dcf.as_ref().map_or(Time::MAX, Dcf::first_end);
        (first_end + self.air.settings.delay).min(self.next_event() + self.shortest_hop)
    }

    /// Runs the next event. A frame is lost where `barrier` holds for its sender, its receiver and
    /// its bytes. `woken` is told of each station whose next delivery has become earlier.
    pub fn step(
        &mut self,
        barrier: impl Fn(StationId, StationId, &[u8]) -> bool,
        mut woken: impl FnMut(StationId, Time),
    ) {
        let air = &mut self.air;
        let Some(Reverse((time, event, station))) = air.agenda.pop() else {
            return;
        };
        assert!(time >= air.now, "the medium's time reversed");
        air.now = time;
        match &mut self.dcf {
            Some(dcf) => dcf.handle(air, event, station, &barrier),
            None => ideal::handle(air, event, station, &barrier),
        }
        for station in air.woken.drain(..) {
            woken(station, air.stations[station].inbox.next_time());
        }
    }

    /// Drops the frames that wait at a station, in either direction, as a power cut does.
    pub fn clear(&mut self, station: StationId) {
        let station = &mut self.air.stations[station];
        // The first may be on the air, and is left to its fate.
        station.counters.undelivered += station.queue.len().saturating_sub(1) as u64;
        station.queue.truncate(1);
        station.inbox = Inbox::default();
    }

    /// Makes the draws from now on those of another seed.
    pub fn reseed(&mut self, seed: u64, now: Time) {
        let air = &mut self.air;
        air.field.reseed(&air.settings, seed, now.max(air.now));
        (air.stations.iter_mut()).for_each(|station| station.loss.reseed(seed));
        self.dcf.iter_mut().for_each(|dcf| dcf.reseed(seed));
    }

    /// The frames known to reach a station's host.
    pub fn inbox(&self, station: StationId) -> &Inbox {
        &self.air.stations[station].inbox
    }

    pub fn inbox_mut(&mut self, station: StationId) -> &mut Inbox {
        &mut self.air.stations[station].inbox
    }

    /// Each frame, with the start of its first transmission.
    pub fn captures(&mut self) -> Option<&mut Inbox> {
        self.air.captures.as_mut()
    }

    pub fn counters(&self, station: StationId) -> Counters {
        self.air.stations[station].counters
    }

    /// A chained hash of every frame sent and every delivery, with their times.
    pub fn digest(&self) -> u64 {
        self.air.digest
    }

    /// Keeps a trail of the digest.
    #[must_use]
    pub fn with_trail(mut self, trail: Trail) -> Self {
        self.air.trail = trail;
        self
    }

    pub fn trail(&self) -> &Trail {
        &self.air.trail
    }

    /// Where a station is, unless a table stands in for places, and who hears it. This moves the
    /// medium's time on to `time`.
    pub fn survey(&mut self, station: StationId, time: Time) -> (Option<Point>, Vec<StationId>) {
        let air = &mut self.air;
        assert!(time >= air.now, "the medium's time reversed");
        air.now = time;
        let hearers = air.hearers(station);
        let position = air.field.position(&air.settings, station, time);
        (position, hearers.iter().map(|it| it.station).collect())
    }
}

saved! {
    /// What a run has made of a [`Medium`]. It is loaded into a new one with the same settings.
    pub struct SavedMedium for Medium { air: SavedAir, dcf: IfAny<SavedDcf> }
}
