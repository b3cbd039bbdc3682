//! Obtains, builds and caches the guest kernel.
//!
//! [`Builder::obtain`] returns the kernel that this build of netlapse needs, building it on
//! first use. [`Builder::build_in_tree`] keeps an incremental tree for work on the kernel.

mod builder;
mod compile;
mod download;
mod error;
mod image;
mod last_tree;
mod overlay;
mod recipe;
mod signature;
mod tools;
mod unpack;
mod workshop;

pub use builder::{Builder, Settings};
pub use error::Error;
pub use image::Kernel;
pub use recipe::{Named, Recipe};
pub use tools::{Tool, missing_tools};

/// The Linux series that our patches are written for.
pub const SERIES: &str = "7.3";

/// The release that netlapse is tested with. Others of the series are accepted with a notice.
pub const PREFERRED_RELEASE: &str = "7.3.8";

/// Follows a build, and may stop it. A start from the cache calls none of these.
pub trait Observer {
    /// A new step has begun.
    fn step(&mut self, what: &str);

    /// Something the user should know, which does not stop the build.
    fn notice(&mut self, text: &str);

    /// Called many times a second with the number of files the step has dealt with, or zero
    /// where it counts none. Returning false ends the build with [`Error::Interrupted`].
    fn keep_going(&mut self, files: usize) -> bool;
}
