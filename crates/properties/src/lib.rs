//! Checks the histories and assertions that guests record. It does no I/O.

mod assertions;
mod edn;
mod entry;
mod history;
mod property;
mod register;
mod set;
mod verdict;

pub use assertions::{Assertion, Assertions, Kind, Message};
pub use entry::{Entry, Malformed};
pub use history::History;
pub use property::Property;
pub use verdict::{Operation, Verdict, check};
