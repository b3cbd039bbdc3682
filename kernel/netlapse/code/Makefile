# SPDX-License-Identifier: GPL-2.0
# Finding and patching the instructions that the kernel counts or answers.

obj-y += decode.o operand.o elf.o scan.o notes.o marks.o frames.o doubts.o stubs.o sites.o symbol.o
