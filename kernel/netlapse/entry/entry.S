/* SPDX-License-Identifier: GPL-2.0 */
/* The ways in and out of the kernel, and from stack to stack. */
#include <linux/init.h>
#include <linux/linkage.h>
#include <asm/processor-flags.h>

/* Offsets in the saved registers, which are laid out as for ptrace. */
#define SAVED_FLAGS	(18 * 8)
#define SAVED_SP	(19 * 8)

/* As after `syscall`: rcx holds the address to go back to, and r11 is free. */
.macro ENTER handler
	mov	%rsp, %r11
	mov	nl_user_regs(%rip), %rsp
	lea	SAVED_SP + 8(%rsp), %rsp
	push	%r11
	pushfq
	lea	-8(%rsp), %rsp		/* cs */
	push	%rcx
	push	%rax
	push	%rdi
	push	%rsi
	push	%rdx
	push	%rcx
	push	%rax
	push	%r8
	push	%r9
	push	%r10
	push	%r11
	push	%rbx
	push	%rbp
	push	%r12
	push	%r13
	push	%r14
	push	%r15
	mov	nl_kernel_stack(%rip), %rsp
	cld
	call	\handler
	jmp	nl_exit
.endm

	__HEAD
/* From the vDSO. */
SYM_CODE_START(nl_clock_entry)
	ENTER	nl_handle_clock
SYM_CODE_END(nl_clock_entry)

	.text
/* From a patched call site. */
SYM_CODE_START(nl_call_entry)
	ENTER	nl_handle_call
SYM_CODE_END(nl_call_entry)

/* From a patched rdtsc. */
SYM_CODE_START(nl_counter_entry)
	ENTER	nl_handle_counter
SYM_CODE_END(nl_counter_entry)

/* From a step's stub. */
SYM_CODE_START(nl_step_entry)
	ENTER	nl_handle_step
SYM_CODE_END(nl_step_entry)

/* From a counted site's stub, with the program's rcx in rax. */
SYM_CODE_START(nl_site_entry)
	mov	%rax, nl_spilled(%rip)
	mov	%r11, nl_spilled + 8(%rip)
	mov	nl_counters(%rip), %rax
	ENTER	nl_handle_site
SYM_CODE_END(nl_site_entry)

/* Leaves the signal stack for good: nothing is blocked, so no sigreturn is owed. */
SYM_CODE_START(nl_enter_from_signal)
	mov	nl_kernel_stack(%rip), %rsp
	call	nl_handle_signal
	jmp	nl_exit
SYM_CODE_END(nl_enter_from_signal)

SYM_CODE_START_LOCAL(nl_exit)
	mov	nl_user_regs(%rip), %rsp
	pop	%r15
	pop	%r14
	pop	%r13
	pop	%r12
	pop	%rbp
	pop	%rbx
	pop	%r11
	pop	%r10
	pop	%r9
	pop	%r8
	pop	%rax
	pop	%rcx
	pop	%rdx
	pop	%rsi
	pop	%rdi
	lea	SAVED_FLAGS - 15 * 8(%rsp), %rsp
	testl	$X86_EFLAGS_TF, (%rsp)
	jnz	1f
	popfq
	pop	%rsp
	jmp	*nl_user_ip(%rip)
1:	/* Only iret sets the trap flag without stepping through our own code. */
	lea	nl_step_frame(%rip), %rsp
	iretq
SYM_CODE_END(nl_exit)

SYM_CODE_START(nl_signal_return)
	mov	$15, %eax
	syscall
SYM_CODE_END(nl_signal_return)

SYM_FUNC_START(nl_switch_stack)
	push	%rbp
	push	%rbx
	push	%r12
	push	%r13
	push	%r14
	push	%r15
	mov	%rsp, (%rdi)
	mov	%rsi, %rsp
	pop	%r15
	pop	%r14
	pop	%r13
	pop	%r12
	pop	%rbx
	pop	%rbp
	RET
SYM_FUNC_END(nl_switch_stack)

/* Where nl_new_context() begins. A function that returns has made a user thread. */
SYM_CODE_START(nl_first_run)
	mov	%r12, %rdi
	call	*%rbx
	jmp	nl_exit
SYM_CODE_END(nl_first_run)

SYM_FUNC_START(nl_try_copy)
	mov	%rdx, %rcx
SYM_INNER_LABEL(nl_try_copy_access, SYM_L_GLOBAL)
	rep movsb
	mov	$1, %eax
	RET
SYM_INNER_LABEL(nl_try_copy_failed, SYM_L_GLOBAL)
	xor	%eax, %eax
	RET
SYM_FUNC_END(nl_try_copy)

SYM_CODE_START(_start)
	mov	%rsp, %rdi
	call	nl_start
SYM_CODE_END(_start)

	.section .note.GNU-stack, "", @progbits
