# SPDX-License-Identifier: GPL-2.0
# File systems that show this machine's files, an image, and the output folder.

obj-y += hostfd.o hostfs.o hostroot.o hostroot-dir.o hostroot-file.o hostimage.o
obj-y += catalog.o catalog-files.o catalog-folders.o way.o
obj-y += hostout.o hostout-file.o hostout-host.o hostout-room.o
