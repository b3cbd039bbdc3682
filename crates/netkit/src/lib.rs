//! What the models of every medium are built from: the inbox, and the way to a saved form and back.

mod inbox;
mod persist;
mod shapes;

pub use inbox::{Inbox, SavedFrames};
pub use persist::{Damaged, Persist, ensure, restored};
pub use shapes::{Each, IfAny, Keyed, List, Maybe, Timed, UntilDropped};
