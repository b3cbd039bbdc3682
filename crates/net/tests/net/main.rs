//! Tests through the public interface. `etherparse` builds and checks the packets, so that the
//! crate's own wire formats are held against another implementation.

mod cells;
mod data_centre;
mod events;
mod frames;
mod links;
mod media;
mod models;
mod parts;
mod plans;
mod radios;
mod random;
mod repeatable;
mod routers;
mod stored;
mod switches;
mod traffic;
mod world;
