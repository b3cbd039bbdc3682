//! Chooses the faults that `netlapse explore` tries, and shrinks those that fail. It runs nothing.
//!
//! A timeline follows a [`Plan`] and shows [`Signs`]. The [`Frontier`] keeps a way to each sign, and
//! makes the next plan by adding a fault there. `docs/explore.md` gives the reasons.

mod dice;
mod draw;
mod fault;
mod frontier;
mod mask;
mod shrink;
mod signs;
mod terms;
mod trail;

pub use dice::Dice;
pub use draw::blind;
pub use fault::{Cue, Fault, Kind, Moment, Plan, Trouble};
pub use frontier::Frontier;
pub use mask::mask;
pub use shrink::shrink;
pub use signs::{Seen, Signs};
pub use terms::Terms;
pub use trail::Trail;
