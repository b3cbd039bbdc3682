# SPDX-License-Identifier: GPL-2.0

always-y := core.h.gch files.h.gch net.h.gch

# Without a file's names, which would tie the result to them.
header_flags = $(filter-out -DKBUILD_% -D__KBUILD_%,$(c_flags)) -x c-header

quiet_cmd_precompile = PCH     $@
      cmd_precompile = $(CC) $(header_flags) -E -dD -P $< | grep -v '^$(pound)define CONFIG_' | \
		       sha256sum > $@.sum; \
		       $(CC) $(header_flags) -o $@ $<; cp $(depfile) $@.headers

# It holds every option, whether or not its headers use them.
$(obj)/%.h.gch: $(src)/%.h include/generated/autoconf.h FORCE
	$(call if_changed_dep,precompile)

clean-files += *.sum *.headers
