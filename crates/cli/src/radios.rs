//! What `netlapse check` says about radios.

use netlapse_net::{Plan, Unwired};
use netlapse_radio::{Access, Medium};
use netlapse_scenario::Scenario;
use netlapse_units::Time;

pub struct Radios(Vec<Medium>);

impl Radios {
    pub fn new(scenario: &Scenario, plan: &Plan) -> Self {
        let medium = |id| netlapse_net::Radios::radio(scenario, plan, id);
        Self((0..scenario.radios.len()).map(medium).collect())
    }

    /// The interface's radio, and its place and audience at time zero.
    pub fn describe(&mut self, scenario: &Scenario, interface: &Unwired) -> String {
        let radio = &scenario.radios[interface.segment];
        let access = match radio.settings.access {
            Access::Dcf => "dcf",
            Access::Ideal => "ideal",
        };
        let (place, hearers) = self.0[interface.segment].survey(interface.station, Time::ZERO);
        let place = place.map_or(String::new(), |place| format!(" at {place}"));
        let (name, rate, hearers) = (&radio.name, radio.settings.top_rate(), hearers.len());
        format!("on {name} ({rate}, {access}){place}, heard by {hearers}")
    }
}
