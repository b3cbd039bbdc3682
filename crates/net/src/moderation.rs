//! Interrupt moderation: a host's card gathers a stream of frames into batches.

use netlapse_netkit::saved;
use netlapse_units::{Span, Time};

/// How much of a burst is never held: TCP's first window of ten segments, with room to spare. An
/// acknowledgement and the answer right behind it thus both arrive on time.
const PROMPT_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, Default)]
pub(crate) struct Moderator {
    /// Zero turns moderation off.
    interval: Span,
    /// The host's least round trip.
    pub round_trip: Span,
    last_arrival: Time,
    last_delivery: Time,
    burst_bytes: usize,
}

impl Moderator {
    pub fn new(interval: Span, round_trip: Span) -> Self {
        Self {
            interval,
            round_trip,
            ..Self::default()
        }
    }

    /// Forgets the frames that were on their way.
    pub fn reset(&mut self) {
        *self = Self::new(self.interval, self.round_trip);
    }

    /// When the host gets a frame that arrives at `arrival`. `least_arrival` is when the smallest
    /// frame would have arrived in its place.
    pub fn delivery(&mut self, least_arrival: Time, arrival: Time, size: usize) -> Time {
        let after_silence = arrival >= self.last_arrival + self.interval;
        // Late enough to answer the host's reaction to the frame before: a dialogue, not a stream.
        let in_dialogue = least_arrival >= self.last_arrival + self.round_trip;
        if after_silence || in_dialogue {
            self.burst_bytes = 0;
        }
        self.last_arrival = arrival;
        if arrival > self.last_delivery {
            self.last_delivery = match self.burst_bytes < PROMPT_BYTES {
                true => arrival,
                false => self.last_delivery + self.interval,
            };
        }
        self.burst_bytes = self.burst_bytes.saturating_add(size);
        self.last_delivery
    }
}

saved! {
    pub(crate) struct SavedModerator for Moderator {
        last_arrival: Time,
        last_delivery: Time,
        burst_bytes: usize,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deliveries(interval: u64, round_trip: u64, size: usize, arrivals: &[u64]) -> Vec<u64> {
        let mut card = Moderator::new(Span::from_nanos(interval), Span::from_nanos(round_trip));
        let times = arrivals.iter().map(|&arrival| Time::from_nanos(arrival));
        let delivered = times.map(|time| card.delivery(time, time, size).as_nanos());
        delivered.collect()
    }

    #[test]
    fn a_stream_is_batched_until_it_falls_silent() {
        let arrivals = [1000, 1010, 1020, 1090, 1110, 1111, 1200, 1300, 1301];
        let expected = [1000, 1010, 1110, 1110, 1110, 1210, 1210, 1300, 1301];
        assert_eq!(deliveries(100, 5000, 9000, &arrivals), expected);
    }

    #[test]
    fn small_bursts_dialogues_and_unmoderated_hosts_are_never_held() {
        let arrivals: Vec<_> = (0..100).map(|i| 1000 + 20 * i).collect();
        assert_eq!(deliveries(100, 5000, 98, &arrivals), arrivals);
        assert_eq!(deliveries(100, 20, 9000, &arrivals), arrivals);
        assert_eq!(deliveries(0, 5000, 9000, &arrivals), arrivals);
    }

    #[test]
    fn a_prompt_frame_does_not_overtake_a_held_one() {
        let delivered = deliveries(100, 20, 20_000, &[1000, 1001, 1050]);
        assert_eq!(delivered, [1000, 1100, 1100]);
    }
}
