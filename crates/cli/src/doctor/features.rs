//! What guests need of the processor and of this machine's kernel.
//!
//! Each feature is tried rather than inferred from a version, since a container may filter it.

use std::env::consts::ARCH;

use libc::{c_int, c_ulong};
use netlapse_engine::can_trap_cpuid;
use rustix::fs::{MemfdFlags, memfd_create};

use super::finding::Finding;
use super::finding::Verdict::{Note, Problem};

const PR_SET_SYSCALL_USER_DISPATCH: c_int = 59;
const PR_SYS_DISPATCH_OFF: c_ulong = 0;
const PR_TSC_ENABLE: c_ulong = 1;
const HWCAP2_FSGSBASE: c_ulong = 1 << 1;

pub(super) fn examine() -> Vec<Finding> {
    vec![
        Finding::ok("x86-64").needs(ARCH == "x86_64", Problem, "use an x86-64 machine"),
        Finding::ok("syscall user dispatch").needs(
            accepts_default(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF),
            Problem,
            "use Linux 5.11 or later, outside any sandbox that emulates system calls",
        ),
        Finding::ok("memfd, which holds a guest's memory").needs(
            memfd_create("netlapse-doctor", MemfdFlags::CLOEXEC).is_ok(),
            Problem,
            "allow memfd_create in the container's seccomp profile",
        ),
        Finding::ok("FSGSBASE instructions").needs(
            has_fsgsbase(),
            Problem,
            "boot without `nofsgsbase`; give a virtual machine the host's CPU model",
        ),
        Finding::ok("XSAVE instructions").needs(
            is_x86_feature_detected!("xsave"),
            Problem,
            "boot without `noxsave`; give a virtual machine the host's CPU model",
        ),
        Finding::ok("trapping rdtsc (PR_SET_TSC)").needs(
            accepts_default(libc::PR_SET_TSC, PR_TSC_ENABLE),
            Problem,
            "allow prctl in the container's seccomp profile",
        ),
        Finding::ok("trapping cpuid (ARCH_SET_CPUID)").needs(
            can_trap_cpuid(),
            Note,
            "this CPU or hypervisor lacks it, so netlapse finds cpuid by reading programs' code",
        ),
    ]
}

/// Sets a process control to the value it already has, to see whether the kernel knows it.
fn accepts_default(option: c_int, default: c_ulong) -> bool {
    const UNUSED: c_ulong = 0;
    // SAFETY: the options used here take no pointer, and their defaults change nothing.
    unsafe { libc::prctl(option, default, UNUSED, UNUSED, UNUSED) == 0 }
}

fn has_fsgsbase() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE != 0 }
}
