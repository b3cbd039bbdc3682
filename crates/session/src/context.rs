//! What a run needs of the program that it is part of.

use std::any::Any;
use std::sync::Arc;

use netlapse_engine::Control;
use netlapse_kernel::{self as kernel, Builder, Kernel};
use netlapse_scenario::{NamedText, Scenario};

/// Leaves the summary of a run that has failed for this reason, and will not return.
pub type Rescue = Box<dyn Fn(String) + Send + Sync>;

/// Hears what a user may want to know while the work goes on.
pub trait Observer: Send + Sync {
    fn note(&self, text: &str);

    /// Hears of a kernel build, should there be one.
    fn kernel_build(&self) -> Box<dyn kernel::Observer>;

    /// Virtual time moves, with nobody steering it, until the result is dropped.
    fn watch(&self, _hosts: usize) -> Box<dyn Any> {
        Box::new(())
    }

    /// A run is about to enter the engine, where a panic cannot be caught.
    fn guard(&self, _rescue: Rescue) {}
}

#[derive(Clone)]
pub struct Context<'a> {
    /// Shows how far the run is, and interrupts it.
    pub control: &'a Control,
    pub observer: Arc<dyn Observer>,
}

impl Context<'_> {
    pub(crate) fn kernel(&self) -> Result<Kernel, kernel::Error> {
        Builder::from_env().obtain(&mut *self.observer.kernel_build())
    }

    /// One for each of [`Scenario::kernels`].
    pub(crate) fn own_kernels(&self, scenario: &Scenario) -> Result<Vec<Kernel>, kernel::Error> {
        let named = |it: &NamedText| (it.name.clone(), it.text.clone());
        let kernels = scenario.kernels.iter().map(|it| {
            let builder =
                Builder::from_env().changed(named(&it.config), it.patches.iter().map(named));
            builder.obtain(&mut *self.observer.kernel_build())
        });
        kernels.collect()
    }
}
