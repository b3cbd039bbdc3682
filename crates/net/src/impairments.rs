//! What a link does to frames beyond delaying them and losing them independently.

use netlapse_netkit::saved;
use netlapse_scenario::Direction;
use netlapse_units::{Probability, Span, Stream};

use crate::packet::{Discovery, ETHERNET_HEADER, Packet};
use crate::pool::{Frame, Pool};

/// Each model has its own stream, so turning one on leaves the draws of the others as they were.
#[derive(Debug, Clone)]
pub(crate) struct Impairments {
    bursts: Stream,
    jitter: Stream,
    duplicates: Stream,
    damage: Stream,
    in_burst: bool,
    /// The frames sent since `drop` was set.
    numbered: u64,
}

impl Impairments {
    pub fn are_in(settings: &Direction) -> bool {
        settings.jitter != Span::ZERO
            || settings.burst_loss.is_some()
            || !settings.drop.is_empty()
            || settings.duplicate != Probability::ZERO
            || settings.corrupt != Probability::ZERO
            || settings.added_delay.or(settings.added_loss).is_some()
    }

    /// `name` is that of the link's direction.
    pub fn new(seed: u64, name: &str) -> Self {
        let stream = |model| Stream::new(seed, &format!("{name}/{model}"));
        Self {
            bursts: stream("burst_loss"),
            jitter: stream("jitter"),
            duplicates: stream("duplicate"),
            damage: stream("corrupt"),
            in_burst: false,
            numbered: 0,
        }
    }

    pub fn reseed(&mut self, seed: u64) {
        let streams = [
            &mut self.bursts,
            &mut self.jitter,
            &mut self.duplicates,
            &mut self.damage,
        ];
        streams.into_iter().for_each(|stream| stream.reseed(seed));
    }

    pub fn number_afresh(&mut self) {
        self.numbered = 0;
    }

    /// Whether the next frame is lost.
    pub fn lose(&mut self, settings: &Direction) -> bool {
        self.numbered += 1;
        self.in_burst = settings
            .burst_loss
            .is_some_and(|model| match self.in_burst {
                true => !self.bursts.chance(model.leave),
                false => self.bursts.chance(model.enter),
            });
        let burst = settings.burst_loss.filter(|_| self.in_burst);
        burst.is_some_and(|model| self.bursts.chance(model.loss))
            || settings.drop.binary_search(&self.numbered).is_ok()
    }

    pub fn copies(&mut self, settings: &Direction) -> usize {
        1 + usize::from(self.duplicates.chance(settings.duplicate))
    }

    pub fn delay(&mut self, settings: &Direction) -> Span {
        let choices = 2 * settings.jitter.as_nanos() + 1;
        settings.delay - settings.jitter + Span::from_nanos(self.jitter.below(choices))
    }

    /// A new reference to the frame, or to a copy with one bit flipped. Where no checksum would
    /// show the damage, the frame is lost instead, as it would be to Ethernet's own check.
    pub fn carry(&mut self, settings: &Direction, pool: &mut Pool, frame: Frame) -> Option<Frame> {
        if !self.damage.chance(settings.corrupt) {
            return Some(pool.share(frame));
        }
        let bytes = pool.bytes(frame);
        let header = Packet::parse(bytes).filter(|it| Discovery::in_packet(it, bytes).is_none())?;
        let bit = self.damage.below(8 * header.length as u64);
        let byte = ETHERNET_HEADER + usize::try_from(bit / 8).expect("it lies in the frame");
        Some(pool.copy(frame, |bytes| bytes[byte] ^= 1 << (bit % 8)))
    }
}

/// Only to be loaded into.
impl Default for Impairments {
    fn default() -> Self {
        Self::new(0, "")
    }
}

saved! {
    pub(crate) struct SavedImpairments for Impairments {
        bursts: Stream,
        jitter: Stream,
        duplicates: Stream,
        damage: Stream,
        in_burst: bool,
        numbered: u64,
    }
}
