//! One run over several ranks, by any transport. Rank 0 alone has the output folder.

mod conduct;
mod duties;
mod spread;
mod threads;

pub use conduct::{Reopening, resume, run};
pub use duties::Tasks;
pub use spread::Spread;
pub use threads::on_threads;
