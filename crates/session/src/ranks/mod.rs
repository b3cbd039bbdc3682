//! One run over several ranks, by any transport. Rank 0 alone has the output folder.

mod conduct;
mod spread;
mod threads;

pub use conduct::{resume, run};
pub use spread::Spread;
pub use threads::on_threads;
