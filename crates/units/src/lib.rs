//! Time, rates, sizes, probabilities and named random streams.
//!
//! Every quantity is an integer, so a decision made with one is the same on any machine. Each
//! parses from text with a unit, prints as text that parses back exactly, and serialises as its
//! bare integer.

mod parse;
mod quantity;
mod random;
mod time;
mod trail;

pub use parse::ParseError;
pub use quantity::{Probability, Rate, Ratio, Size};
pub use random::{Stream, derive_seed};
pub use time::{Span, Time};
pub use trail::Trail;
