//! The constants and structures of `kernel/netlapse/channel.h`, which explains them.

use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};

/// Declares constants, and lists them for the test that compares them with the header's.
macro_rules! mirror {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub const $name: $type = $value;)*

        #[cfg(test)]
        fn constants() -> Vec<(&'static str, String)> {
            vec![$((stringify!($name), $name.to_string())),*]
        }
    };
}

mirror! {
    CHANNEL_VERSION: u32 = 1;
    MAX_CORES: usize = 64;
    NEVER: u64 = u64::MAX;

    CAN_PREEMPT: u64 = 1;
    CAN_CATALOG: u64 = 2;
    CAN_HARM: u64 = 4;
    CAN_SHARE: u64 = 8;
    CAN_DOUBT: u64 = 16;
    CAN_TELL_DISK: u64 = 32;
    CAN_GLANCE: u64 = 64;
    CAN_STRIDE: u64 = 128;
    CAN_RELOAD: u64 = 256;
    CAPABILITIES: u64 = CAN_PREEMPT | CAN_CATALOG | CAN_HARM | CAN_SHARE | CAN_DOUBT
        | CAN_TELL_DISK | CAN_GLANCE | CAN_STRIDE | CAN_RELOAD;

    FD_RAM: i32 = 3;
    FD_BOARD: i32 = 4;
    FD_AGENT: i32 = 5;
    FD_OUT: i32 = 6;
    FD_REPLAY: i32 = 7;
    FD_DISK: i32 = 8;
    FD_TEMPLATE: i32 = 9;

    BELL_SIZE: usize = 64;
    MAX_BELLS: usize = 131_072;
    CHANNELS_AT: usize = 16 << 20;
    CHANNEL_SIZE: usize = 128 << 20;
    CATALOG_SIZE: usize = 1 << 30;
    WRITTEN_SIZE: usize = 8 << 20;

    HIDDEN_AT: usize = 4096;
    OUTBOX_AT: usize = 8192;
    OUTBOX_SIZE: usize = (64 << 20) - OUTBOX_AT;
    INBOX_AT: usize = 64 << 20;
    INBOX_SIZE: usize = 64 << 20;

    BELL_QUIET: u32 = 0;
    BELL_RUNG: u32 = 1;
    BELL_ASLEEP: u32 = 2;

    TASK_RUN: u32 = 0;
    TASK_SURVEY: u32 = 1;
    TASK_FLUSH: u32 = 2;
    TASK_GLANCE: u32 = 3;

    STATUS_BUSY: u32 = 0;
    STATUS_PARKED: u32 = 1;
    STATUS_FULL: u32 = 2;
    STATUS_DEAD: u32 = 3;

    REPLAYING: u32 = 1;
    SAMPLING: u32 = 2;
    WATCHING: u32 = 4;

    FRAME: u16 = 1;
    MESSAGE: u16 = 2;
    OUTPUT: u16 = 3;
    LOG: u16 = 4;
    FATAL: u16 = 5;
    BURST: u16 = 6;
    CUT: u16 = 7;
    PARTED: u16 = 8;
    FREE: u16 = 9;
    USED: u16 = 10;
    QUEUE: u16 = 11;
    SPIN: u16 = 12;
    FILE_CALL: u16 = 13;
    DOUBT: u16 = 14;
    DISK_WRITTEN: u16 = 15;
    BORROWED: u16 = 16;

    SPIN_CUT: u32 = 0;
    SPIN_BURST: u32 = 1;
    SPIN_CALLS: u32 = 2;

    MAX_PAYLOAD: usize = 1 << 20;
}

/// The sizes of `struct nl_record`, `nl_burst` and so on.
pub const RECORD_SIZE: usize = 16;
pub const BURST_SIZE: usize = 16;
pub const CUT_SIZE: usize = 24;
pub const SPIN_SIZE: usize = 40;
pub const QUEUE_SIZE: usize = 12;
pub const SPAN_SIZE: usize = 16;
pub const USED_SIZE: usize = 16;

/// `struct nl_channel`. The fields are atomic because a faulty guest may write them at any time.
#[repr(C)]
#[derive(Debug)]
pub struct Head {
    pub version: AtomicU32,
    pub cores: AtomicU32,
    pub memory: AtomicU64,
    pub flags: AtomicU32,
    pub task: AtomicU32,
    pub horizon: AtomicU64,
    pub next_bell: AtomicU32,
    pub cpu: AtomicI32,
    pub patience: AtomicU32,
    pub status: AtomicU32,
    pub next_due: AtomicU64,
    pub inbox_at: AtomicU64,
    pub inbox_end: AtomicU64,
    pub outbox_end: AtomicU64,
    pub busy: [AtomicU64; MAX_CORES],
    pub thaw: AtomicU64,
    pub waiter: AtomicI32,
    pub capabilities: AtomicU64,
    pub catalog_at: AtomicU64,
    pub written_at: AtomicU64,
    pub write_epoch: AtomicU64,
    pub ram_at: AtomicU64,
    pub reach: AtomicU64,
    pub stride: AtomicU64,
    pub reloaded: AtomicU64,
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;
    use std::mem::offset_of;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_kernels_header_agrees() {
        let mut source = "#include <stddef.h>\n#include \"channel.h\"\n".to_owned();
        let mut claim = |left: &str, right: &dyn std::fmt::Display| {
            writeln!(source, "_Static_assert({left} == {right}ULL, \"\");").unwrap();
        };
        for (name, value) in constants() {
            claim(&format!("NL_{name}"), &value);
        }
        macro_rules! fields {
            ($($field:ident)*) => {$(
                let offset = concat!("offsetof(struct nl_channel, ", stringify!($field), ")");
                claim(offset, &offset_of!(Head, $field));
            )*};
        }
        fields!(version cores memory flags task horizon next_bell cpu patience status);
        fields!(next_due inbox_at inbox_end outbox_end busy thaw waiter capabilities catalog_at);
        fields!(written_at write_epoch ram_at reach stride reloaded);
        claim("sizeof(struct nl_channel)", &size_of::<Head>());
        claim("sizeof(struct nl_record)", &RECORD_SIZE);
        claim("offsetof(struct nl_record, size)", &8);
        claim("offsetof(struct nl_record, kind)", &12);
        claim("offsetof(struct nl_record, port)", &14);
        claim("sizeof(struct nl_burst)", &BURST_SIZE);
        claim("sizeof(struct nl_queue)", &QUEUE_SIZE);
        claim("sizeof(struct nl_span)", &SPAN_SIZE);
        claim("sizeof(struct nl_used)", &USED_SIZE);
        claim("sizeof(struct nl_spin)", &SPIN_SIZE);
        claim("sizeof(struct nl_cut)", &CUT_SIZE);
        claim("offsetof(struct nl_cut, comm)", &8);

        let file = tempfile::Builder::new().suffix(".c").tempfile().unwrap();
        std::fs::write(&file, source).unwrap();
        let headers = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../../kernel/netlapse");
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", headers]).arg(file.path());
        let result = compiler.output().unwrap();
        let errors = String::from_utf8_lossy(&result.stderr);
        assert!(result.status.success(), "{errors}");
    }
}
