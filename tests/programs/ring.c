/* Loads a socket filter that writes to a ring buffer, and prints how soon a reader wakes. */
#include <linux/bpf.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(void)
{
	union bpf_attr map = { .map_type = BPF_MAP_TYPE_RINGBUF, .max_entries = 4096 };
	struct pollfd ring = { syscall(SYS_bpf, BPF_MAP_CREATE, &map, sizeof(map)), POLLIN };
	struct bpf_insn code[] = {
		{ BPF_ST | BPF_MEM | BPF_DW, .dst_reg = 10, .off = -8, .imm = 7 },
		{ BPF_LD | BPF_IMM | BPF_DW, 1, BPF_PSEUDO_MAP_FD, .imm = ring.fd }, {},
		{ BPF_ALU64 | BPF_MOV | BPF_X, 2, 10 },
		{ BPF_ALU64 | BPF_ADD, 2, .imm = -8 },
		{ BPF_ALU64 | BPF_MOV, 3, .imm = 8 },
		{ BPF_ALU64 | BPF_MOV, 4, .imm = 0 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_ringbuf_output },
		{ BPF_JMP | BPF_EXIT },
	};
	union bpf_attr load = {
		.prog_type = BPF_PROG_TYPE_SOCKET_FILTER,
		.insn_cnt = sizeof(code) / sizeof(*code),
		.insns = (uintptr_t)code,
		.license = (uintptr_t)"GPL",
	};
	int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	int pair[2];
	long start;

	socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
	if (setsockopt(pair[0], SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)))
		return perror("bpf"), 1;
	start = microseconds();
	if (!fork()) {
		usleep(10100);
		return send(pair[1], "x", 1, 0) != 1;
	}
	if (poll(&ring, 1, 1000) != 1)
		return 1;
	printf("%ld\n", microseconds() - start - 10100);
	return 0;
}
