//! Running guest kernels, as `kernel/netlapse/channel.h` lays down.
//!
//! A [`Board`] is the memory shared with all guests of a run, and a [`Channel`] is one guest's part
//! of it. A [`Keeper`] launches guests, afresh or from an [`Image`] of another, and sees them to
//! their end. All of the engine's `unsafe` code is in this crate.

mod bell;
mod board;
mod borrowed;
mod channel;
pub mod cpu;
mod disk;
mod huge;
mod image;
mod keeper;
pub mod layout;
pub mod limits;
mod pages;
mod record;
mod spawn;
mod sys;
mod written;

pub use bell::Bell;
pub use board::{Board, Seat};
pub use borrowed::Borrowed;
pub use channel::{Channel, Machine, Status};
pub use disk::Disk;
pub use image::{Image, empty_ram, lay_out};
pub use keeper::{Keeper, Launch, Loss, OnLoss, Ram};
pub use pages::{Mapped, Pages};
pub use record::{Body, Corrupt, Record, Spans, Spin, Used};
pub use spawn::Programs;
pub use written::{Reader, Written};
