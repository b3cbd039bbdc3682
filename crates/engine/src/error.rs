//! Why a run did not begin.

use netlapse_outcome::Ending;

/// Why a run did not begin. Once it has, any failure is an [`Ending`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options do not fit the scenario, as with a replay of another one.
    #[error("{0}")]
    Usage(String),
    /// This machine cannot run the scenario.
    #[error("{0}")]
    Machine(String),
    /// It was interrupted while it unpacked an image.
    #[error("interrupted")]
    Interrupted,
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Machine(error.to_string())
    }
}

impl From<netlapse_content::Error> for Error {
    fn from(error: netlapse_content::Error) -> Self {
        if error.is_usage() {
            return Self::Usage(error.to_string());
        }
        Self::Machine(error.to_string())
    }
}

impl From<Error> for Ending {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(why) => Self::Refused(why),
            Error::Machine(why) => Self::Failed(why),
            Error::Interrupted => Self::Interrupted,
        }
    }
}

impl From<Ending> for Error {
    fn from(ending: Ending) -> Self {
        match ending {
            Ending::Refused(why) => Self::Usage(why),
            Ending::Failed(why) => Self::Machine(why),
            Ending::Interrupted | Ending::Finished | Ending::Until => Self::Interrupted,
        }
    }
}
