//! One thing that must hold, as summaries and explorations list it.

use netlapse_scenario::Model;
use serde::{Deserialize, Serialize};

use crate::verdict::Verdict;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Property {
    pub name: String,
    pub kind: String,
    /// In the program's source, for an assertion.
    pub place: String,
    pub passes: u64,
    pub failures: u64,
    pub ok: bool,
    /// False if it must be met at some time, and has not been.
    pub reached: bool,
    /// How it was first broken, or why it could not be judged.
    pub problem: Option<String>,
}

impl Property {
    /// One that has been judged once.
    pub fn new(kind: &str, name: &str, problem: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            kind: kind.to_owned(),
            place: String::new(),
            passes: problem.is_none().into(),
            failures: problem.is_some().into(),
            ok: problem.is_none(),
            reached: true,
            problem,
        }
    }

    pub fn of_history(model: Model, verdict: &Verdict) -> Self {
        let name = match model {
            Model::Register => "the history is linearizable",
            Model::Set => "every acknowledged add is in the last read",
        };
        let judged = |problem| Self::new("history", name, problem);
        match verdict {
            Verdict::Allowed => judged(None),
            Verdict::Broken { kind, why, .. } => judged(Some(format!("{kind}: {why}"))),
            Verdict::Undecided(why) => Self {
                problem: Some(format!("the history was not wholly checked: {why}")),
                ..judged(None).unreached()
            },
        }
    }

    /// The same, but never judged.
    pub fn unreached(self) -> Self {
        Self {
            passes: 0,
            reached: false,
            ..self
        }
    }

    /// Adds what another run has shown of it.
    pub fn absorb(&mut self, other: Self) {
        self.passes += other.passes;
        self.failures += other.failures;
        self.reached |= other.reached;
        if self.ok && other.problem.is_some() {
            (self.ok, self.problem) = (other.ok, other.problem);
        }
    }
}
