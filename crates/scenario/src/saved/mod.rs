//! A scenario as a checkpoint stores it.
//!
//! The names of the fields and variants here are the stored format, whatever the model calls them.
//! A field or variant that the model gains does not compile until it is listed here too:
//!
//! - A new field needs `#[serde(default)]` or `#[serde(default = "function")]`. The default is what
//!   runs did before the field existed, which need not be the loader's.
//! - A renamed field or variant needs `#[serde(rename = "its old name")]`.

mod atm;
mod faults;
mod model;
mod persist;
mod radio;

pub use model::SavedScenario;
use persist::Persist;

use crate::Scenario;

impl From<&Scenario> for SavedScenario {
    fn from(scenario: &Scenario) -> Self {
        scenario.save()
    }
}

impl From<SavedScenario> for Scenario {
    fn from(saved: SavedScenario) -> Self {
        Self::restore(saved)
    }
}
