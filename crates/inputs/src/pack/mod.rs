//! One file with all that a run needs. `docs/pack-format.md` lays it down.

mod format;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use crate::machine::is_pack;
pub(crate) use format::contents_path;
pub use format::{Error, RECIPE_MEMBER};
pub use read::Pack;
pub use write::{Contents, Draft};
