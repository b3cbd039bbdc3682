//! The names of a checkpoint's blobs.

pub const STATE: &str = "state";
pub const SCENARIO: &str = "scenario";
pub const KERNEL: &str = "kernel";
pub const AGENT: &str = "agent";

/// That of the scenario's kernel with this index.
pub fn own_kernel(index: usize) -> String {
    format!("kernel/{index}")
}

pub fn disk(host: &str) -> String {
    format!("disk/{host}")
}

pub fn recording(host: &str) -> String {
    format!("recording/{host}")
}

/// The file that is this entry of the saved output.
pub fn output(entry: usize) -> String {
    format!("output/{entry}")
}
