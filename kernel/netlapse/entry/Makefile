# SPDX-License-Identifier: GPL-2.0
# Between programs and the kernel.

obj-y += entry.o trap.o syscall.o signal.o emulate.o callsite.o step.o task.o fpu.o
