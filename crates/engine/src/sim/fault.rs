//! What one host did that ends the run.

use netlapse_agent::WireError;
use netlapse_guest::Corrupt;
use netlapse_outcome::Ending;
use netlapse_units::Time;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// Reads well after "host NAME: ".
    cause: String,
    scenario_at_fault: bool,
    time: Option<Time>,
}

impl Fault {
    pub fn new(cause: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            scenario_at_fault: false,
            time: None,
        }
    }

    /// From the text of a FATAL record.
    pub fn fatal(text: &[u8]) -> Self {
        let text = String::from_utf8_lossy(text);
        Self::new(format!("its kernel stopped: {}", text.trim_end()))
    }

    pub fn blaming_scenario(mut self, scenario_at_fault: bool) -> Self {
        self.scenario_at_fault = scenario_at_fault;
        self
    }

    /// `None` is before time zero.
    pub fn at(mut self, time: Option<Time>) -> Self {
        self.time = time;
        self
    }

    pub fn ending(self, host: &str) -> Ending {
        let when = self.time.map(|time| format!(", at {time}"));
        let message = format!("host {host}{}: {}", when.unwrap_or_default(), self.cause);
        if self.scenario_at_fault {
            Ending::Refused(message)
        } else {
            Ending::Failed(message)
        }
    }
}

impl From<Corrupt> for Fault {
    fn from(error: Corrupt) -> Self {
        Self::new(error)
    }
}

impl From<WireError> for Fault {
    fn from(error: WireError) -> Self {
        Self::new(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::new(error)
    }
}
