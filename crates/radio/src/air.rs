//! What both kinds of access work with: stations with their queues and inboxes, and the agenda.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::Arc;

use netlapse_netkit::{
    Damaged, Each, IfAny, Inbox, List, Persist, SavedFrames, Timed, ensure, saved,
};
use netlapse_units::{Rate, Stream, Time, Trail};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::propagation::{Field, Hearer, SavedField};
use crate::{Settings, StationId};

pub(crate) const ETHERNET_HEADER: usize = 14;

/// Whether something other than the air keeps a sender's frame from a receiver.
pub(crate) type Barrier<'a> = &'a dyn Fn(StationId, StationId, &[u8]) -> bool;

/// What one station has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counters {
    /// Broadcasts sent, and other frames that reached their receiver.
    pub packets: u64,
    /// Their Ethernet headers and payloads.
    pub bytes: u64,
    /// Frames that found the queue full or did not fit the MTU.
    pub refused: u64,
    /// Frames that never reached their one receiver.
    pub undelivered: u64,
    /// Transmissions of a frame after its first.
    pub retries: u64,
    /// Frames from others that the host was given.
    pub received: u64,
    /// Transmissions meant for this station that overlapped another there.
    pub collisions: u64,
}

impl Counters {
    pub fn dropped(&self) -> u64 {
        self.refused + self.undelivered
    }
}

/// At one time, events run in the order of this type, then of their stations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    /// The station's transmission ends.
    End,
    /// The acknowledgement of its frame has had its time.
    Verdict,
    /// The oldest frame that its host handed over reaches the queue.
    Enqueue,
    /// Its back-off is over.
    Access,
    /// It acknowledges a frame from this station.
    Acknowledge(StationId),
}

/// An Ethernet frame, shared among its receivers.
#[derive(Debug, Clone, Default)]
pub(crate) struct Frame {
    pub bytes: Arc<[u8]>,
    hash: u64,
}

impl Frame {
    pub fn new(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.into(),
            hash: xxh3_64(bytes),
        }
    }

    fn address(&self, offset: usize) -> [u8; 6] {
        *(self.bytes[offset..].first_chunk()).expect("a queued frame has its header")
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Addressee {
    Everyone,
    Station(StationId),
    /// No station has the address.
    #[default]
    Nobody,
}

impl Addressee {
    pub fn includes(self, station: StationId) -> bool {
        self == Self::Everyone || self == Self::Station(station)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Station {
    /// Frames from the host whose time has not come.
    pub handed: VecDeque<(Time, Frame)>,
    /// The first is the one being sent.
    pub queue: VecDeque<Frame>,
    pub inbox: Inbox,
    pub counters: Counters,
    pub loss: Stream,
}

type Agenda = BinaryHeap<Reverse<(Time, Event, StationId)>>;

#[derive(Debug, Clone)]
pub(crate) struct Air {
    pub settings: Settings,
    pub field: Field,
    pub stations: Vec<Station>,
    /// The stations' own addresses, and any others that they have sent from.
    pub owners: BTreeMap<[u8; 6], StationId>,
    pub agenda: Agenda,
    /// The time of the last event.
    pub now: Time,
    /// The stations whose next delivery the current event has made earlier.
    pub woken: Vec<StationId>,
    pub captures: Option<Inbox>,
    pub digest: u64,
    pub trail: Trail,
}

impl Air {
    pub fn schedule(&mut self, time: Time, event: Event, station: StationId) {
        self.agenda.push(Reverse((time, event, station)));
    }

    /// Handles [`Event::Enqueue`]. Returns whether the frame is first in line.
    pub fn enqueue(&mut self, id: StationId) -> bool {
        let station = &mut self.stations[id];
        let (_, frame) = station.handed.pop_front().expect("it has its frame");
        let payload = frame.bytes.len().checked_sub(ETHERNET_HEADER);
        let taken = payload.is_some_and(|size| size <= self.settings.mtu as usize)
            && station.queue.len() <= self.settings.queue as usize;
        if taken {
            self.owners.insert(frame.address(6), id);
            station.queue.push_back(frame);
        } else {
            station.counters.refused += 1;
        }
        let is_first = taken && station.queue.len() == 1;
        if let Some(&(next, _)) = station.handed.front() {
            self.schedule(next.max(self.now), Event::Enqueue, id);
        }
        is_first
    }

    /// The frame that the station is sending, or is about to.
    pub fn head(&self, sender: StationId) -> &Frame {
        &self.stations[sender].queue[0]
    }

    pub fn addressee(&self, sender: StationId) -> Addressee {
        match self.head(sender).address(0) {
            [first, ..] if first & 1 != 0 => Addressee::Everyone,
            address => {
                (self.owners.get(&address)).map_or(Addressee::Nobody, |&id| Addressee::Station(id))
            }
        }
    }

    pub fn hearers(&mut self, sender: StationId) -> Vec<Hearer> {
        self.field.hearers(&self.settings, sender, self.now)
    }

    /// The best rate that the signal at the addressee allows.
    pub fn rate(&self, to: Addressee, hearers: &[Hearer]) -> Rate {
        let addressee = (hearers.iter()).find(|hearer| to == Addressee::Station(hearer.station));
        addressee.map_or(self.settings.lowest_rate(), |it| {
            self.settings.rate_at(it.signal)
        })
    }

    pub fn is_lost(&mut self, hearer: Hearer) -> bool {
        let chance = self.settings.loss_at(hearer.signal);
        self.stations[hearer.station].loss.chance(chance)
    }

    /// Notes that the sender's frame goes on the air for the first time.
    pub fn record(&mut self, sender: StationId) {
        self.add_to_digest(sender, sender, self.now);
        if let Some(captures) = &mut self.captures {
            captures.put(self.now, self.stations[sender].queue[0].bytes.clone());
        }
    }

    /// Gives the receiver the sender's frame, whose last bit is out at `end`.
    pub fn deliver(&mut self, sender: StationId, receiver: StationId, end: Time) {
        let (time, frame) = (end + self.settings.delay, self.head(sender).bytes.clone());
        let station = &mut self.stations[receiver];
        if station.inbox.put(time, frame) {
            self.woken.push(receiver);
        }
        station.counters.received += 1;
        self.add_to_digest(sender, receiver, time);
    }

    /// Counts the sender's frame as sent or as lost.
    pub fn count(&mut self, sender: StationId, sent: bool) {
        let size = self.head(sender).bytes.len() as u64;
        let counters = &mut self.stations[sender].counters;
        if sent {
            counters.packets += 1;
            counters.bytes += size;
        } else {
            counters.undelivered += 1;
        }
    }

    fn add_to_digest(&mut self, sender: StationId, at: StationId, time: Time) {
        let words = [self.head(sender).hash, at as u64, time.as_nanos()];
        self.digest = xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), self.digest);
        self.trail.mark(self.now, self.digest);
    }
}

saved! {
    pub(crate) struct SavedAir for Air {
        field: SavedField,
        stations: Each<SavedStation>,
        owners: BTreeMap<[u8; 6], StationId>,
        agenda: SavedAgenda,
        now: Time,
        captures: IfAny<SavedFrames>,
        digest: u64,
        #[serde(default)]
        trail: Trail,
    }
    then |air| {
        let count = air.stations.len();
        ensure(air.owners.values().all(|&id| id < count), "an address has no station")?;
        let mut enqueues = vec![0; count];
        for &Reverse((time, event, id)) in &air.agenda {
            let other = if let Event::Acknowledge(to) = event { to } else { id };
            ensure(id.max(other) < count, "an event has no station")?;
            ensure(time >= air.now, "an event lies in the past")?;
            enqueues[id] += usize::from(event == Event::Enqueue);
        }
        let expected = air.stations.iter().map(|it| it.handed.len().min(1));
        ensure(expected.eq(enqueues), "the events do not fit the frames")
    }
}

saved! {
    struct SavedStation for Station {
        handed: List<Timed<SavedFrame>>,
        queue: List<SavedFrame>,
        inbox: SavedFrames,
        counters: SavedCounters,
        loss: Stream,
    }
    then |station| {
        let is_whole = |frame: &Frame| frame.bytes.len() >= ETHERNET_HEADER;
        ensure(station.queue.iter().all(is_whole), "a queued frame has no header")
    }
}

saved! {
    struct SavedFrame for Frame { bytes: ByteBuf }
    then |frame| {
        frame.hash = xxh3_64(&frame.bytes);
        Ok(())
    }
}

saved! {
    struct SavedCounters for Counters {
        packets: u64,
        bytes: u64,
        refused: u64,
        undelivered: u64,
        retries: u64,
        received: u64,
        collisions: u64,
    }
}

saved! {
    pub(crate) enum SavedEvent for Event { End, Verdict, Enqueue, Access, Acknowledge(to: usize) }
}

saved! {
    pub(crate) enum SavedAddressee for Addressee { Everyone, Station(id: usize), Nobody }
}

/// In the order in which they run.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
struct SavedAgenda(Vec<(Time, SavedEvent, StationId)>);

impl Persist<SavedAgenda> for Agenda {
    fn save(&self) -> SavedAgenda {
        let events = self.clone().into_sorted_vec().into_iter().rev();
        SavedAgenda((events.map(|Reverse((time, event, id))| (time, event.save(), id))).collect())
    }

    fn load(&mut self, saved: SavedAgenda) -> Result<(), Damaged> {
        let events = saved.0.into_iter();
        *self = (events.map(|(time, event, id)| Reverse((time, event.into(), id)))).collect();
        Ok(())
    }
}
