//! What a thread needs to share a CPU with guests.

mod claim;
mod features;
mod traps;

use std::time::Duration;

pub use claim::Claim;
pub use features::{bits_beyond, feature_names, features, implies, vector_area};
pub use traps::{can_trap_cpuid, trap_like_a_guest, without_traps};

/// Room for the most CPUs that Linux supports.
type Mask = [u64; 128];

/// The CPUs that the calling thread may run on; never none.
pub fn allowed() -> Vec<usize> {
    let mut mask: Mask = [0; 128];
    // SAFETY: the mask is of the size given.
    if unsafe { libc::sched_getaffinity(0, size_of::<Mask>(), mask.as_mut_ptr().cast()) } != 0 {
        return vec![current()];
    }
    let cpus = 0..mask.len() * 64;
    cpus.filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1)
        .collect()
}

pub fn current() -> usize {
    // SAFETY: it takes no arguments.
    unsafe { libc::sched_getcpu() }.try_into().unwrap_or(0)
}

/// Keeps the calling thread on one CPU. A refusal costs only speed, so it is not reported.
pub fn pin(cpu: usize) {
    allow(&[cpu]);
}

/// Like [`pin`], for any of several CPUs.
pub fn allow(cpus: &[usize]) {
    allow_task(0, cpus);
}

/// Like [`pin`], for another process of this session.
pub(crate) fn pin_process(pid: libc::pid_t, cpu: usize) {
    // SAFETY: getsid touches no memory.
    if pid > 0 && unsafe { libc::getsid(pid) == libc::getsid(0) } {
        allow_task(pid, &[cpu]);
    }
}

fn allow_task(task: libc::pid_t, cpus: &[usize]) {
    let mut mask: Mask = [0; 128];
    for cpu in cpus {
        mask[cpu / 64] |= 1 << (cpu % 64);
    }
    // SAFETY: the mask is of the size given.
    unsafe { libc::sched_setaffinity(task, size_of::<Mask>(), mask.as_ptr().cast()) };
}

/// Stops the calling thread, and the guests it launches, from preempting whoever wakes them. The
/// waker is about to sleep, and would otherwise be switched to once more just to do so.
///
/// They also ask for short time slices, which hosts since Linux 6.12 serve sooner. Otherwise each
/// hand-over on a loaded machine waits out another program's slice.
pub fn defer_to_wakers() {
    const SLICE_NANOS: u64 = 100_000;
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>().try_into().unwrap_or(0),
        sched_policy: libc::SCHED_BATCH.cast_unsigned(),
        sched_flags: 0,
        // SAFETY: the call touches no memory, and cannot fail for the caller itself.
        sched_nice: unsafe { libc::getpriority(libc::PRIO_PROCESS, 0) },
        sched_priority: 0,
        sched_runtime: SLICE_NANOS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the call only reads `attributes`.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &attributes, 0) };
}

/// The monotonic clock, read without the vDSO and so without `rdtsc`.
pub fn clock() -> Duration {
    let mut time = [0u64; 2];
    // SAFETY: a `timespec` is two 64-bit words.
    unsafe { libc::syscall(libc::SYS_clock_gettime, libc::CLOCK_MONOTONIC, &mut time) };
    Duration::from_secs(time[0]) + Duration::from_nanos(time[1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pinned_thread_is_allowed_that_cpu_alone() {
        let cpu = *allowed().last().unwrap();
        let pinned = std::thread::spawn(move || {
            pin(cpu);
            (allowed(), current())
        });
        assert_eq!(pinned.join().unwrap(), (vec![cpu], cpu));
    }
}
