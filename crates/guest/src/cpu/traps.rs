//! Guests trap `rdtsc` and `cpuid`. In a virtual machine, a switch between a task that does and one
//! that does not costs about 20 us, so the threads that share their CPUs trap them too.

use std::arch::asm;
use std::arch::x86_64::{__cpuid_count, _rdtsc};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{mem, ptr};

use libc::{REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RIP};

const ARCH_GET_CPUID: c_int = 0x1011;
const ARCH_SET_CPUID: c_int = 0x1012;

/// What handled SIGSEGV before we did.
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Makes the calling thread, and those it starts, trap the instructions that guests trap.
///
/// A signal handler then carries them out, so all code still works. But `Instant::now` takes
/// microseconds: use [`clock`](super::clock).
pub fn trap_like_a_guest() {
    PREVIOUS.get_or_init(|| {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the form SA_SIGINFO asks for.
        unsafe {
            let (mut ours, mut previous): (libc::sigaction, libc::sigaction) = mem::zeroed();
            ours.sa_sigaction = on_fault as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            // A handler that ran inside ours and read the clock would find SIGSEGV blocked.
            libc::sigfillset(&mut ours.sa_mask);
            libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
            previous
        }
    });
    set_traps(true);
}

/// Does `work`, which reads the clock too often to trap each time, with `rdtsc` allowed.
pub fn without_traps<T>(work: impl FnOnce() -> T) -> T {
    let mut mode = libc::PR_TSC_ENABLE;
    // SAFETY: PR_GET_TSC writes an int, and PR_SET_TSC touches no memory.
    unsafe {
        libc::prctl(libc::PR_GET_TSC, &mut mode);
        libc::prctl(libc::PR_SET_TSC, libc::PR_TSC_ENABLE);
    }
    let result = work();
    // SAFETY: as above.
    unsafe { libc::prctl(libc::PR_SET_TSC, mode) };
    result
}

pub fn can_trap_cpuid() -> bool {
    // SAFETY: neither call takes a pointer, and the second sets what the first found.
    unsafe {
        let mode = libc::syscall(libc::SYS_arch_prctl, ARCH_GET_CPUID, 0);
        libc::syscall(libc::SYS_arch_prctl, ARCH_SET_CPUID, mode) == 0
    }
}

/// Not every CPU can trap `cpuid`, and then guests cannot either.
fn set_traps(on: bool) {
    let tsc = [libc::PR_TSC_ENABLE, libc::PR_TSC_SIGSEGV][usize::from(on)];
    // SAFETY: neither call touches memory, except for errno, which interrupted code may still need.
    unsafe {
        let errno = *libc::__errno_location();
        libc::prctl(libc::PR_SET_TSC, tsc);
        libc::syscall(libc::SYS_arch_prctl, ARCH_SET_CPUID, u64::from(!on));
        *libc::__errno_location() = errno;
    }
}

extern "C" fn on_fault(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both. SI_KERNEL marks a protection fault, whose instruction was
    // fetched and so can be read.
    unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        if (*info).si_code == libc::SI_KERNEL && emulate(registers) {
            return;
        }
        // A real fault comes again on return, and goes where it would have gone.
        match PREVIOUS.get() {
            Some(previous) => drop(libc::sigaction(libc::SIGSEGV, previous, ptr::null_mut())),
            None => drop(libc::signal(libc::SIGSEGV, libc::SIG_DFL)),
        }
    }
}

/// Carries out the instruction that faulted, if it is one that we trap.
///
/// # Safety
///
/// The instruction pointer must point at a whole instruction.
#[allow(clippy::cast_sign_loss, clippy::cast_possible_truncation)]
unsafe fn emulate(registers: &mut [i64; 23]) -> bool {
    let code = registers[REG_RIP as usize] as *const u8;
    // SAFETY: `all` stops at the first byte that differs, so it stays inside the instruction.
    let is = |bytes: &[u8]| (0..bytes.len()).all(|at| unsafe { *code.add(at) } == bytes[at]);
    let [mut a, mut b, mut c, mut d] =
        [REG_RAX, REG_RBX, REG_RCX, REG_RDX].map(|name| registers[name as usize]);
    set_traps(false);
    let length = if is(&[0x0f, 0x31]) {
        // SAFETY: the traps are off.
        let time = unsafe { _rdtsc() };
        (a, d) = ((time as u32).into(), (time >> 32) as i64);
        2
    } else if is(&[0x0f, 0x01, 0xf9]) {
        // SAFETY: the traps are off, and a CPU without it would have raised SIGILL.
        unsafe { asm!("rdtscp", out("rax") a, out("rcx") c, out("rdx") d, options(nostack)) };
        3
    } else if is(&[0x0f, 0xa2]) {
        #[allow(unused_unsafe, reason = "it is a safe function only in newer Rust")]
        // SAFETY: the traps are off.
        let leaf = unsafe { __cpuid_count(a as u32, c as u32) };
        [a, b, c, d] = [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx].map(i64::from);
        2
    } else {
        return false;
    };
    set_traps(true);
    for (name, value) in [(REG_RAX, a), (REG_RBX, b), (REG_RCX, c), (REG_RDX, d)] {
        registers[name as usize] = value;
    }
    registers[REG_RIP as usize] += length;
    true
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[allow(unused_unsafe)]
    fn vendor_and_counter() -> (u32, u64) {
        // SAFETY: every x86-64 CPU has both instructions.
        unsafe { (__cpuid_count(0, 0).ebx, _rdtsc()) }
    }

    #[test]
    fn trapped_instructions_still_work() {
        let trapped = std::thread::spawn(|| {
            crate::cpu::pin(crate::cpu::current());
            let (start, (vendor, before)) = (Instant::now(), vendor_and_counter());
            trap_like_a_guest();
            let (same_vendor, after) = vendor_and_counter();
            assert!(same_vendor == vendor && after > before);
            assert!(Instant::now() >= start);
            let mut mode = 0;
            // SAFETY: PR_GET_TSC writes an int.
            unsafe { libc::prctl(libc::PR_GET_TSC, &mut mode) };
            assert_eq!(mode, libc::PR_TSC_SIGSEGV);
        });
        trapped.join().unwrap();
    }
}
