//! Runs to the end: by itself, or by the requests of the client that drove a packed run.

use std::fs;
use std::time::Duration;

use crate::context::Context;
use crate::control::{Client, converse};
use crate::driven::Driven;
use crate::folder::CONTROL_LOG;
use crate::run::{Conclusion, Run, Settings};
use crate::start::Start;
use crate::status::Failure;

/// After an error, rather than a conclusion, nothing has been written.
pub fn run(
    start: &Start,
    settings: &Settings,
    context: &Context<'_>,
) -> Result<Conclusion, Failure> {
    settings.check(start)?;
    let script = start.packed.as_ref().filter(|it| it.is_repeated);
    let script = script.and_then(|it| it.recipe.driven_from.zip(it.requests()));
    let mut run = Run::claim(start, &start.name, settings, context)?;
    run.repeats = start.packed.as_ref().filter(|it| it.is_repeated);
    let Some((at, requests)) = script else {
        return Ok(run.see_through(&start.origin, None));
    };
    Ok(Driven::hand_over(run, start, at, |session, out| {
        // A branch has inherited the requests that led to its checkpoint.
        let done = fs::read(out.join(CONTROL_LOG)).map_or(0, |it| it.len());
        converse(session, out, &mut Script(requests.get(done..)))
    }))
}

struct Script<'a>(Option<&'a [u8]>);

impl Client for Script<'_> {
    fn read(&mut self, _: Duration) -> Option<Vec<u8>> {
        self.0.take().map(Into::into)
    }

    fn write(&mut self, _: &str) -> Result<(), Failure> {
        Ok(())
    }
}
