/* SPDX-License-Identifier: GPL-2.0 */
/* The headers that most of the kernel reads. See `cc`. */
/* For inline functions. Each file gets its own name from names.h. */
#define KBUILD_MODNAME "kernel"

#include <linux/fs.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
