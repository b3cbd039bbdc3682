# SPDX-License-Identifier: GPL-2.0

subdir-ccflags-y := -Werror
subdir-asflags-y := -Werror -Wa,--fatal-warnings

always-$(KBUILD_BUILTIN) := vmlinux.lds

# Initcalls of one level run in this order.
obj-y += boot.o setup.o cpuinfo.o identity.o secrets.o modules.o channel.o survey.o backtrace.o
obj-y += time/ entry/ code/ vdso/ memory/ devices/ files/

# What we keep of UML and x86.
obj-y += ../kernel/ptrace.o
obj-y += $(addprefix ../../x86/um/,ptrace.o ptrace_64.o sys_call_table_64.o \
	syscalls_64.o tls_64.o)
obj-y += $(addprefix ../../x86/lib/,csum-partial_64.o memcpy_64.o memmove_64.o memset_64.o)

# The x86 instruction decoder, whose tables UML does not otherwise generate.
obj-y += ../../x86/lib/insn.o ../../x86/lib/inat.o
CFLAGS_../../x86/lib/inat.o += -I$(obj)

quiet_cmd_opcode_tables = GEN     $@
      cmd_opcode_tables = $(AWK) -f $(real-prereqs) > $@

$(obj)/inat-tables.c: $(srctree)/arch/x86/tools/gen-insn-attr-x86.awk \
		      $(srctree)/arch/x86/lib/x86-opcode-map.txt
	$(call cmd,opcode_tables)

$(obj)/../../x86/lib/inat.o: $(obj)/inat-tables.c

clean-files += inat-tables.c
