//! Cuts windows short at random, to test that their edges change nothing.

use netlapse_units::{Span, Stream, Time};

pub struct Splitter(Option<Stream>);

impl Splitter {
    /// Without a seed it cuts nothing.
    pub fn new(seed: Option<u64>) -> Self {
        Self(seed.map(|seed| Stream::new(seed, "windows")))
    }

    /// A time after `from`, and no later than `to`.
    pub fn cut(&mut self, from: Time, to: Time) -> Time {
        let Some(random) = &mut self.0 else {
            return to;
        };
        let length = (to - from).as_nanos();
        let bound = match random.below(4) {
            0 => length,
            // Short enough to fall inside a system call or a burst of frames.
            1 => length.min(1 << random.below(20)),
            _ => return to,
        };
        from + Span::from_nanos(1 + random.below(bound))
    }
}
