# SPDX-License-Identifier: GPL-2.0
# Network cards, the disk, output streams and the agent's line.

obj-y += nic.o control.o output.o bounce.o disk.o disk-cache.o
