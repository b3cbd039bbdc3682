//! The distributed coordination function of IEEE 802.11, with basic access.
//!
//! A station senses exactly those that it can hear, and two transmissions that overlap at a
//! station are both lost there. Hidden terminals follow from that.

use std::collections::BTreeSet;

use netlapse_netkit::{Each, List, Maybe, ensure, saved};
use netlapse_units::{Rate, Span, Stream, Time};

use crate::air::{Addressee, Air, Barrier, ETHERNET_HEADER, Event, SavedAddressee};
use crate::propagation::{Hearer, SavedHearer};
use crate::{Settings, StationId};

/// The 802.11 header, LLC/SNAP and the checksum, which replace the Ethernet header.
const DATA_OVERHEAD: usize = 24 + 8 + 4;
const ACK_BYTES: u64 = 14;
const WIDEST_WINDOW: u64 = 1024;
const MOST_ATTEMPTS: u32 = 7;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Timing {
    slot: Span,
    sifs: Span,
    preamble: Span,
    /// A frame lasts a whole number of these.
    symbol: Span,
    /// The bits that go with a frame at its own rate.
    extra_bits: u64,
    /// How long it takes to notice a transmission. Less than a slot.
    sensing: Span,
    first_window: u64,
    /// In Mbit/s, rising: those that every station can receive.
    basic_rates: &'static [u64],
    /// The longest that an acknowledgement takes.
    slowest_ack: Span,
}

impl Timing {
    /// 802.11b, with the long preamble.
    const DSSS: Self = Self {
        slot: Span::from_micros(20),
        sifs: Span::from_micros(10),
        preamble: Span::from_micros(192),
        symbol: Span::from_micros(1),
        extra_bits: 0,
        sensing: Span::from_micros(15),
        first_window: 32,
        basic_rates: &[1, 2],
        slowest_ack: Span::from_micros(304),
    };

    /// 802.11a.
    const OFDM: Self = Self {
        slot: Span::from_micros(9),
        sifs: Span::from_micros(16),
        preamble: Span::from_micros(20),
        symbol: Span::from_micros(4),
        // The service field and the tail.
        extra_bits: 16 + 6,
        sensing: Span::from_micros(4),
        first_window: 16,
        basic_rates: &[6, 12, 24],
        slowest_ack: Span::from_micros(44),
    };

    fn of(settings: &Settings) -> Self {
        let mut timing = match settings.top_rate().bits_per_second() {
            ..=11_000_000 => Self::DSSS,
            _ => Self::OFDM,
        };
        timing.slowest_ack = (timing.slowest_ack).max(timing.ack(settings.lowest_rate()));
        timing
    }

    pub fn difs(&self) -> Span {
        self.sifs + self.slot * 2
    }

    /// The extended interframe space, which follows a frame that could not be read.
    fn eifs(&self) -> Span {
        self.sifs + self.slowest_ack + self.difs()
    }

    fn on_air(&self, bytes: u64, rate: Rate) -> Span {
        let bits = u128::from(8 * bytes + self.extra_bits);
        let nanobits_a_symbol =
            u128::from(rate.bits_per_second()) * u128::from(self.symbol.as_nanos());
        let symbols = (bits * 1_000_000_000).div_ceil(nanobits_a_symbol);
        self.preamble + self.symbol * symbols.try_into().expect("a frame is short")
    }

    /// The time on the air of an Ethernet frame.
    pub fn data(&self, size: usize, rate: Rate) -> Span {
        self.on_air((size - ETHERNET_HEADER + DATA_OVERHEAD) as u64, rate)
    }

    /// It goes at the highest basic rate within that of its frame, or else at the frame's own.
    fn ack(&self, frame: Rate) -> Span {
        let basic = (self.basic_rates.iter()).map(|it| Rate::from_bits_per_second(it * 1_000_000));
        self.on_air(
            ACK_BYTES,
            basic.rev().find(|&it| it <= frame).unwrap_or(frame),
        )
    }

    /// From the end of a frame to the end of its acknowledgement.
    fn reply(&self, frame: Rate) -> Span {
        self.sifs + self.ack(frame)
    }
}

#[derive(Debug, Clone, Default)]
struct Transmission {
    to: Addressee,
    is_ack: bool,
    hearers: Vec<Hearer>,
}

/// How far the first frame of a queue has come.
#[derive(Debug, Clone, Copy, Default)]
struct Progress {
    attempts: u32,
    /// An attempt is on the air, or awaits its verdict.
    under_way: bool,
    /// Stands in for the sequence number by which a receiver knows a duplicate.
    delivered: bool,
    acknowledged: bool,
    /// That of the last attempt which has ended.
    rate: Option<Rate>,
}

#[derive(Debug, Clone)]
struct Contender {
    /// How many transmissions it senses, its own included.
    sensed: u32,
    /// The sender of the one among them that nothing has overlapped.
    receiving: Option<StationId>,
    /// When slots start to count, if the air stays idle.
    clear_at: Time,
    /// The slots to wait from then. They also pass while there is nothing to send.
    backoff: u64,
    /// The time of the one [`Event::Access`] that still holds.
    access_at: Option<Time>,
    progress: Progress,
    sending: Option<Transmission>,
    random: Stream,
}

#[derive(Debug, Clone)]
pub(crate) struct Dcf {
    pub timing: Timing,
    contenders: Vec<Contender>,
    /// When each data frame on the air ends.
    ends: BTreeSet<(Time, StationId)>,
}

impl Dcf {
    pub fn new(settings: &Settings, streams: impl Iterator<Item = Stream>) -> Self {
        let contender = |random| Contender {
            sensed: 0,
            receiving: None,
            clear_at: Time::ZERO,
            backoff: 0,
            access_at: None,
            progress: Progress::default(),
            sending: None,
            random,
        };
        Self {
            timing: Timing::of(settings),
            contenders: streams.map(contender).collect(),
            ends: BTreeSet::new(),
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        (self.contenders.iter_mut()).for_each(|contender| contender.random.reseed(seed));
    }

    /// The first end of a data frame now on the air, or [`Time::MAX`].
    pub fn first_end(&self) -> Time {
        self.ends.first().map_or(Time::MAX, |&(end, _)| end)
    }

    pub fn handle(&mut self, air: &mut Air, event: Event, id: StationId, barrier: Barrier) {
        match event {
            Event::Enqueue => self.enqueue(air, id),
            Event::Access if self.contenders[id].access_at == Some(air.now) => {
                self.send_data(air, id);
            }
            Event::Access => {}
            Event::Acknowledge(to) => {
                let ack = Transmission {
                    to: Addressee::Station(to),
                    is_ack: true,
                    hearers: air.hearers(id),
                };
                let rate = self.contenders[to].progress.rate;
                let lasts = self.timing.ack(rate.unwrap_or(air.settings.lowest_rate()));
                self.start(air, id, ack, air.now + lasts);
            }
            Event::End => self.end(air, id, barrier),
            Event::Verdict => self.conclude(air, id),
        }
    }

    fn enqueue(&mut self, air: &mut Air, id: StationId) {
        if !air.enqueue(id) {
            return;
        }
        let contender = &self.contenders[id];
        if contender.backoff == 0 && (contender.sensed > 0 || air.now < contender.clear_at) {
            self.draw_backoff(id);
        }
        self.contend(air, id);
    }

    fn draw_backoff(&mut self, id: StationId) {
        let contender = &mut self.contenders[id];
        let window = self.timing.first_window << contender.progress.attempts;
        contender.backoff = contender.random.below(window.min(WIDEST_WINDOW));
    }

    /// Sets the time of the next attempt, if there is one to make and the air is idle.
    fn contend(&mut self, air: &mut Air, id: StationId) {
        let contender = &mut self.contenders[id];
        let is_ready = !contender.progress.under_way && !air.stations[id].queue.is_empty();
        if is_ready && contender.sensed == 0 {
            let time = (contender.clear_at + self.timing.slot * contender.backoff).max(air.now);
            contender.access_at = Some(time);
            air.schedule(time, Event::Access, id);
        }
    }

    fn send_data(&mut self, air: &mut Air, id: StationId) {
        let contender = &mut self.contenders[id];
        contender.access_at = None;
        contender.progress.under_way = true;
        contender.progress.attempts += 1;
        match contender.progress.attempts {
            1 => air.record(id),
            _ => air.stations[id].counters.retries += 1,
        }
        let (to, hearers) = (air.addressee(id), air.hearers(id));
        let end = air.now + (self.timing).data(air.head(id).bytes.len(), air.rate(to, &hearers));
        self.ends.insert((end, id));
        let data = Transmission {
            to,
            is_ack: false,
            hearers,
        };
        self.start(air, id, data, end);
    }

    fn start(&mut self, air: &mut Air, sender: StationId, transmission: Transmission, end: Time) {
        self.sense(sender, sender, air.now);
        for hearer in &transmission.hearers {
            self.sense(hearer.station, sender, air.now);
        }
        let earlier = self.contenders[sender].sending.replace(transmission);
        assert!(earlier.is_none(), "a station sent two frames at once");
        air.schedule(end, Event::End, sender);
    }

    /// A transmission starts within a station's hearing, and stops its count of slots.
    fn sense(&mut self, id: StationId, sender: StationId, now: Time) {
        let contender = &mut self.contenders[id];
        contender.sensed += 1;
        contender.receiving = (contender.sensed == 1).then_some(sender);
        if contender.sensed == 1 {
            let noticed = now + self.timing.sensing;
            let idle = noticed
                .checked_since(contender.clear_at)
                .unwrap_or_default();
            let slots = idle.as_nanos() / self.timing.slot.as_nanos();
            contender.backoff = contender.backoff.saturating_sub(slots);
            // An attempt that is due before the station notices goes ahead, and collides.
            contender.access_at.take_if(|time| *time > noticed);
        }
    }

    fn end(&mut self, air: &mut Air, sender: StationId, barrier: Barrier) {
        let sent = self.contenders[sender].sending.take();
        let sent = sent.expect("an end has its transmission");
        self.ends.remove(&(air.now, sender));
        let awaits_ack = !sent.is_ack && sent.to != Addressee::Everyone;
        let rate = awaits_ack.then(|| air.rate(sent.to, &sent.hearers));
        // The frame's duration field keeps the air free for its acknowledgement.
        let reply = rate.map_or(Span::ZERO, |rate| self.timing.reply(rate));
        let (space, extended) = (reply + self.timing.difs(), self.timing.eifs());
        for &hearer in &sent.hearers {
            let id = hearer.station;
            let mut intact = self.contenders[id].receiving == Some(sender);
            if sent.to.includes(id) {
                air.stations[id].counters.collisions += u64::from(!intact);
                intact = intact && !air.is_lost(hearer);
                if intact && (sent.is_ack || !barrier(sender, id, &air.head(sender).bytes)) {
                    self.receive(air, sender, id, &sent);
                }
            }
            self.release(air, id, if intact { space } else { extended });
        }
        self.release(air, sender, space);
        if awaits_ack {
            self.contenders[sender].progress.rate = rate;
            air.schedule(air.now + reply, Event::Verdict, sender);
        } else if !sent.is_ack {
            air.count(sender, true);
            self.next_frame(air, sender);
        }
    }

    fn receive(&mut self, air: &mut Air, sender: StationId, id: StationId, sent: &Transmission) {
        if sent.is_ack {
            self.contenders[id].progress.acknowledged = true;
        } else if sent.to == Addressee::Everyone {
            air.deliver(sender, id, air.now);
        } else {
            if !std::mem::replace(&mut self.contenders[sender].progress.delivered, true) {
                air.deliver(sender, id, air.now);
                air.count(sender, true);
            }
            air.schedule(air.now + self.timing.sifs, Event::Acknowledge(sender), id);
        }
    }

    /// A transmission ends within a station's hearing. Its slots count again after `space`.
    fn release(&mut self, air: &mut Air, id: StationId, space: Span) {
        let contender = &mut self.contenders[id];
        contender.sensed -= 1;
        contender.receiving = None;
        contender.clear_at = (contender.clear_at).max(air.now + space);
        self.contend(air, id);
    }

    fn conclude(&mut self, air: &mut Air, id: StationId) {
        let progress = &mut self.contenders[id].progress;
        if progress.acknowledged || progress.attempts == MOST_ATTEMPTS {
            if !progress.delivered {
                air.count(id, false);
            }
            return self.next_frame(air, id);
        }
        progress.under_way = false;
        self.draw_backoff(id);
        self.contend(air, id);
    }

    fn next_frame(&mut self, air: &mut Air, id: StationId) {
        air.stations[id].queue.pop_front();
        self.contenders[id].progress = Progress::default();
        self.draw_backoff(id);
        self.contend(air, id);
    }
}

saved! {
    pub(crate) struct SavedDcf for Dcf {
        contenders: Each<SavedContender>,
        ends: BTreeSet<(Time, StationId)>,
    }
    then |dcf| {
        let sent = dcf.contenders.iter().filter_map(|it| it.sending.as_ref());
        let mut hearers = sent.flat_map(|it| &it.hearers);
        ensure(hearers.all(|it| it.station < dcf.contenders.len()), "a hearer is no station")
    }
}

saved! {
    struct SavedContender for Contender {
        sensed: u32,
        receiving: Option<StationId>,
        clear_at: Time,
        backoff: u64,
        access_at: Option<Time>,
        progress: SavedProgress,
        sending: Maybe<SavedTransmission>,
        random: Stream,
    }
}

saved! {
    struct SavedProgress for Progress {
        attempts: u32,
        under_way: bool,
        delivered: bool,
        acknowledged: bool,
        #[serde(default)]
        rate: Option<Rate>,
    }
    then |progress| ensure(progress.attempts <= MOST_ATTEMPTS, "it has too many attempts")
}

saved! {
    struct SavedTransmission for Transmission {
        to: SavedAddressee,
        is_ack: bool,
        hearers: List<SavedHearer>,
    }
}
