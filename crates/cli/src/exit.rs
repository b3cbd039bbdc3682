//! How a command ends.

pub use netlapse_session::{Failure, Status};

use crate::terminal::tell;

/// Tells the user.
pub fn report(failure: Failure) -> Status {
    tell(&format!("error: {}\n", failure.message));
    failure.status
}
