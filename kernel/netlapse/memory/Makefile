# SPDX-License-Identifier: GPL-2.0
# The guest's RAM, and the host mappings that show it to programs.

obj-y += memory.o fault.o ahead.o mapping.o views.o seat.o uaccess.o template.o written.o spare.o warm.o
