/* Three computations, each ended by a system call. Without a libc, its bursts are the same anywhere. */
static void call(long number)
{
	asm volatile("syscall" : "+a"(number) : "D"(0) : "rcx", "r11", "memory");
}

void _start(void)
{
	for (int round = 1; round <= 3; round++) {
		for (volatile long turn = 0; turn < round * 20000000L; turn++)
			;
		call(121); /* getpgid */
	}
	call(231); /* exit_group */
}
