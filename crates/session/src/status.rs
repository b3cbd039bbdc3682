//! Exit statuses, and which error gives which.

use netlapse_engine as engine;
use netlapse_inputs::pack;
use netlapse_report::Ending;

use crate::folder::FolderError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    ExpectationMissed = 1,
    Usage = 2,
    Machine = 3,
    Interrupted = 130,
}

/// An error that ends a command.
#[derive(Debug, Clone)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

impl Status {
    pub fn of(ending: Ending, ok: bool) -> Self {
        match ending {
            Ending::Finished | Ending::Until if ok => Self::Success,
            Ending::Finished | Ending::Until => Self::ExpectationMissed,
            Ending::Refused => Self::Usage,
            Ending::Failed => Self::Machine,
            Ending::Interrupted => Self::Interrupted,
        }
    }

    pub fn because(self, cause: impl ToString) -> Failure {
        Failure {
            status: self,
            message: cause.to_string(),
        }
    }
}

impl Failure {
    fn blame(is_usage: bool, cause: impl ToString) -> Self {
        if is_usage {
            Status::Usage.because(cause)
        } else {
            Status::Machine.because(cause)
        }
    }
}

impl From<netlapse_scenario::Error> for Failure {
    fn from(error: netlapse_scenario::Error) -> Self {
        Status::Usage.because(error)
    }
}

impl From<netlapse_properties::Malformed> for Failure {
    fn from(error: netlapse_properties::Malformed) -> Self {
        Status::Usage.because(error)
    }
}

impl From<FolderError> for Failure {
    fn from(error: FolderError) -> Self {
        Self::blame(error.is_usage(), error)
    }
}

impl From<netlapse_content::Error> for Failure {
    fn from(error: netlapse_content::Error) -> Self {
        Self::blame(error.is_usage(), error)
    }
}

impl From<pack::Error> for Failure {
    fn from(error: pack::Error) -> Self {
        Self::blame(matches!(error, pack::Error::Refused(_)), error)
    }
}

impl From<engine::Error> for Failure {
    fn from(error: engine::Error) -> Self {
        Self::blame(matches!(error, engine::Error::Usage(_)), error)
    }
}

impl From<netlapse_kernel::Error> for Failure {
    fn from(error: netlapse_kernel::Error) -> Self {
        let status = match error {
            netlapse_kernel::Error::Interrupted => Status::Interrupted,
            netlapse_kernel::Error::ForeignTree(_) | netlapse_kernel::Error::Changes(_) => {
                Status::Usage
            }
            _ => Status::Machine,
        };
        status.because(error)
    }
}

impl From<Failure> for engine::Ending {
    fn from(failure: Failure) -> Self {
        match failure.status {
            Status::Usage => Self::Refused(failure.message),
            Status::Interrupted => Self::Interrupted,
            _ => Self::Failed(failure.message),
        }
    }
}

impl From<engine::Ending> for Failure {
    fn from(ending: engine::Ending) -> Self {
        match ending {
            engine::Ending::Interrupted => Status::Interrupted.because("interrupted"),
            ending => engine::Error::from(ending).into(),
        }
    }
}
