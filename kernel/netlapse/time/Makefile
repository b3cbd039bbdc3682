# SPDX-License-Identifier: GPL-2.0
# Virtual time, cores, and what computing costs.

obj-y += clock.o timer.o core.o burst.o spin.o events.o
