//! Runs as fast as it can.

use netlapse_outcome::Ending;
use netlapse_units::Time;

use super::run::{Conductor, Run};
use crate::sim::Brake;

pub struct Free;

impl Conductor for Free {
    fn conduct(&mut self, run: &mut Run<'_>) -> Result<(), Ending> {
        let brake = Brake::at(Time::MAX);
        while run.arrive(brake)? {
            run.window(brake)?;
        }
        run.last_window()
    }
}
