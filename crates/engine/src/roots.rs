//! The roots of hosts that have an `image`.

use std::collections::BTreeSet;

use netlapse_image as image;
use netlapse_scenario::Scenario;

use crate::error::Error;

/// Unpacks the images that the cache lacks.
pub fn unpack(scenario: &Scenario, interrupted: &dyn Fn() -> bool) -> Result<(), Error> {
    let images = scenario
        .hosts()
        .filter_map(|(.., host)| host.image.as_ref());
    for image in BTreeSet::from_iter(images) {
        image.unpack(interrupted).map_err(|error| match error {
            image::Error::Refused(why) => Error::Usage(why),
            image::Error::Machine(why) => Error::Machine(why),
            image::Error::Interrupted => Error::Interrupted,
        })?;
    }
    Ok(())
}
