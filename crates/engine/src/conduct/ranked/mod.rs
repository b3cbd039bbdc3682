//! One run over several processes, each with some of its hosts, routers and switches.
//! `docs/ranks.md` gives the reasons.

mod cells;
mod costs;
mod excerpt;
mod freight;
mod inputs;
mod join;
mod likeness;
mod pacer;
mod peers;
mod placement;
mod reach;
mod rejoin;
mod rounds;

pub use likeness::check_likeness;
pub use pacer::Pacer;
pub use peers::Peers;
pub use placement::{Wishes, foresee, place};
