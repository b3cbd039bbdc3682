//! The saved form of the wires.

use netlapse_netkit::{Damaged, Each, List, Persist, Timed, UntilDropped, ensure, saved};
use netlapse_units::Time;
use serde::{Deserialize, Serialize};

use super::{Event, Wakes, Wires};
use crate::buffer::SavedSharedBuffer;
use crate::channel::SavedChannel;
use crate::packet::ETHERNET_HEADER;
use crate::plan::InterfaceId;
use crate::pool::{Frame, SavedPool};
use crate::samples::SavedGauges;
use crate::traffic::SavedSinks;

saved! {
    /// A frame is its position in `pool`. The agendas lack what the frames imply.
    pub(crate) struct SavedWires for Wires {
        pub pool: SavedPool,
        pub channels: Each<SavedChannel>,
        pub events: List<Timed<SavedEvent>>,
        pub host_queues: List<Timed<SavedEvent>>,
        pub sinks: SavedSinks,
        #[serde(default)]
        pub buffers: Each<SavedSharedBuffer>,
        pub seed: u64,
        pub captures: List<Timed<SavedCapture>>,
        pub gauges: UntilDropped<SavedGauges>,
        pub clock: Time,
    }
}

saved! {
    pub(crate) enum SavedEvent for Event {
        Transmit(from: usize),
        Arrive(from: usize),
        Emit(stream: usize),
        Timer(node: usize),
        Renew(buffer: usize),
    }
}

/// The sender, its count of packets, and the frame.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedCapture(usize, u64, usize);

impl Persist<SavedCapture> for (InterfaceId, u64, Frame) {
    fn save(&self) -> SavedCapture {
        SavedCapture(self.0, self.1, self.2.save())
    }

    fn load(&mut self, SavedCapture(from, number, frame): SavedCapture) -> Result<(), Damaged> {
        (self.0, self.1) = (from, number);
        self.2.load(frame)
    }
}

impl Wires {
    pub fn forget_arrivals(&mut self) {
        for agenda in [&mut self.events, &mut self.host_queues] {
            agenda.retain(|_, event| !matches!(event, Event::Arrive(_)));
        }
    }

    /// Puts the first frame of each wire, and of each host's card, on its agenda.
    pub fn recall_arrivals(&mut self) -> Result<(), Damaged> {
        self.forget_arrivals();
        self.check_senders()?;
        for from in 0..self.channels.len() {
            let channel = &mut self.channels[from];
            let mut sizes = (channel.in_flight.frames_mut()).map(|it| self.pool.bytes(*it).len());
            let is_whole = sizes.all(|size| size >= ETHERNET_HEADER);
            drop(sizes);
            ensure(is_whole, "a frame in flight has no header")?;
            if let (true, Some(since)) = (self.outlets[from].is_from_host, channel.waiting.since())
            {
                match channel.managed {
                    Some(_) => self.host_queues.add(since, Event::Arrive(from)),
                    None => self.cards.add(channel.start_for(since), from),
                }
            }
            if let Some((time, _)) = channel.in_flight.first() {
                self.announce_first(from, time);
            }
        }
        self.wakes = Wakes::default();
        Ok(())
    }

    fn check_senders(&self) -> Result<(), Damaged> {
        let exists = |from: InterfaceId| from < self.channels.len();
        let is_queue = |from| exists(from) && self.channels[from].managed.is_some();
        let mut queues = self.host_queues.in_order().into_iter();
        let mut events = self.events.in_order().into_iter();
        let mut captures = self.captures.in_order().into_iter();
        let mut background = self.sinks.in_flight.in_order().into_iter();
        let fits = queues.all(|(_, it)| matches!(it, Event::Transmit(from) if is_queue(from)))
            && events.all(|(_, it)| match it {
                Event::Transmit(from) => exists(from),
                Event::Renew(buffer) => buffer < self.buffers.len(),
                _ => true,
            })
            && captures.all(|(_, (from, ..))| exists(from))
            && background.all(|(_, (from, _))| exists(from));
        ensure(fits, "an event has no sender")
    }
}
