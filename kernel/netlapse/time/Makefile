# SPDX-License-Identifier: GPL-2.0
# Virtual time, cores, and what computing costs.

obj-y += clock.o timer.o core.o burst.o events.o
obj-y += schedule.o look.o wait.o retry.o polling.o spin.o standstill.o
