//! Interrupt moderation: a host's card gathers a stream of frames into batches.

use netlapse_netkit::saved;
use netlapse_units::{Rate, Span, Time};

/// How much of a burst is never held: TCP's first window of ten segments, with room to spare. An
/// acknowledgement and the answer right behind it thus both arrive on time.
const PROMPT_BYTES: usize = 16 << 10;

/// What `auto` is on a link of up to 1 Gbit/s, and the bytes that arrive meanwhile at that rate.
const USUAL_INTERVAL: Span = Span::from_micros(100);
const BATCH_BYTES: u64 = 12_500;

#[derive(Debug, Clone, Default)]
pub(crate) struct Moderator {
    /// The host's `moderation`.
    setting: Option<Span>,
    /// Zero turns moderation off.
    interval: Span,
    /// The host's least round trip.
    round_trip: Span,
    last_arrival: Time,
    last_delivery: Time,
    burst_bytes: usize,
}

impl Moderator {
    /// It holds nothing until it has been fitted.
    pub fn new(setting: Option<Span>) -> Self {
        Self {
            setting,
            ..Self::default()
        }
    }

    /// A faster link gets a shorter interval, until that is too short for any flow to notice.
    pub fn fit(&mut self, rate: Rate, round_trip: Span) {
        let auto = rate.time_for(BATCH_BYTES).max(round_trip / 10);
        self.interval = self.setting.unwrap_or(auto.min(USUAL_INTERVAL));
        self.round_trip = round_trip;
    }

    /// Forgets the frames that were on their way.
    pub fn reset(&mut self) {
        (self.last_arrival, self.last_delivery, self.burst_bytes) = Default::default();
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
        let mut card = Moderator::new(Some(Span::from_nanos(interval)));
        card.fit(Rate::from_bits_per_second(1), Span::from_nanos(round_trip));
        let times = arrivals.iter().map(|&arrival| Time::from_nanos(arrival));
        let delivered = times.map(|time| card.delivery(time, time, size).as_nanos());
        delivered.collect()
    }

    #[test]
    fn the_default_interval_shrinks_only_on_a_fast_and_short_path() {
        let interval = |rate: &str, round_trip: &str| {
            let mut card = Moderator::new(None);
            card.fit(rate.parse().unwrap(), round_trip.parse().unwrap());
            card.interval.as_nanos()
        };
        assert_eq!(interval("1Gbit", "4us"), 100_000);
        assert_eq!(interval("10Gbit", "4us"), 10_000);
        assert_eq!(interval("100Gbit", "4us"), 1_000);
        assert_eq!(interval("100Gbit", "200us"), 20_000);
        assert_eq!(interval("100Gbit", "2ms"), 100_000);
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
