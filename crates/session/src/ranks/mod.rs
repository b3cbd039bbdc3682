//! One run over several ranks, by any transport. Rank 0 alone has the output folder.

mod conduct;
mod spread;

pub use conduct::{resume, run};
pub use spread::Spread;
