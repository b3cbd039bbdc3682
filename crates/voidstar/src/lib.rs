//! The `libvoidstar.so` through which the Antithesis SDKs talk to netlapse.

pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libvoidstar.so"));
