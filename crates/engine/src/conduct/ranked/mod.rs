//! One run over several processes, each with some of its hosts, routers and switches.
//! `docs/ranks.md` gives the reasons.

mod balance;
mod cells;
mod costs;
mod excerpt;
mod freight;
mod inputs;
mod join;
mod likeness;
mod migration;
mod moves;
mod pacer;
mod parts;
mod peers;
mod placement;
mod reach;
mod rejoin;
mod rounds;

pub use likeness::check_likeness;
pub use pacer::Pacer;
pub use parts::Parts;
pub use peers::Peers;
pub use placement::{Wishes, foresee, place};
