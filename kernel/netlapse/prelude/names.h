/* SPDX-License-Identifier: GPL-2.0 */
/* What differs from file to file, and so must follow a precompiled header. See `cc`. */
#undef KBUILD_MODNAME
#define KBUILD_MODNAME		NL_KBUILD_MODNAME
#define KBUILD_MODFILE		NL_KBUILD_MODFILE
#define KBUILD_BASENAME		NL_KBUILD_BASENAME
#define __KBUILD_MODNAME	NL___KBUILD_MODNAME

#ifdef NL_OWN_PR_FMT
#undef pr_fmt
#endif

/* Again, so that ccache knows of the options, which the .sum leaves out. */
#include <generated/autoconf.h>
