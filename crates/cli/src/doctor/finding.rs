//! One line of the doctor's report.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Ok,
    /// netlapse works, with a limit that the user should know of.
    Note,
    Problem,
}

#[derive(Debug)]
pub struct Finding {
    pub verdict: Verdict,
    subject: String,
    /// What follows from a shortfall, and how to mend it.
    advice: String,
}

impl Finding {
    pub fn ok(subject: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Ok,
            subject: subject.into(),
            advice: String::new(),
        }
    }

    /// Changes the verdict if `holds` is false.
    pub fn needs(self, holds: bool, verdict: Verdict, advice: impl Into<String>) -> Self {
        if holds {
            self
        } else {
            self.but(verdict, advice)
        }
    }

    pub fn but(self, verdict: Verdict, advice: impl Into<String>) -> Self {
        Self {
            verdict,
            advice: advice.into(),
            ..self
        }
    }

    pub fn text(&self) -> String {
        let Self {
            subject, advice, ..
        } = self;
        match self.verdict {
            Verdict::Ok => format!("ok       {subject}\n"),
            Verdict::Note => format!("note     {subject}\n         {advice}\n"),
            Verdict::Problem => format!("PROBLEM  {subject}\n         {advice}\n"),
        }
    }
}
