/* Takes UDP over IPv4 from eth0 by AF_XDP, and sends each frame back the same way. */
#include <linux/bpf.h>
#include <linux/if_xdp.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAMES 16
#define FRAME_SIZE 2048
#define SHARED_MEMORY (PROT_READ | PROT_WRITE)
#define check(call) ({ long result = (long)(call); result == -1 ? perror(#call), exit(1), 0 : result; })
#define bpf(command, ...) \
	check(syscall(SYS_bpf, command, &(union bpf_attr){ __VA_ARGS__ }, sizeof(union bpf_attr)))

struct ring {
	volatile uint32_t *producer, *consumer;
	void *entries;
};

static struct ring map_ring(int fd, struct xdp_ring_offset at, size_t entry, off_t which)
{
	char *base = (char *)check(mmap(0, at.desc + FRAMES * entry, SHARED_MEMORY, MAP_SHARED, fd, which));

	return (struct ring){ (void *)(base + at.producer), (void *)(base + at.consumer), base + at.desc };
}

#define put(ring, type, value) do { \
	((volatile type *)ring.entries)[*ring.producer % FRAMES] = value; \
	++*ring.producer; \
} while (0)
#define take(ring, type) ({ \
	type entry = ((volatile type *)ring.entries)[*ring.consumer % FRAMES]; \
	++*ring.consumer; \
	entry; \
})

static void redirect_udp(int device, int fd)
{
	int queue = 0, map = bpf(BPF_MAP_CREATE, .map_type = BPF_MAP_TYPE_XSKMAP, .key_size = 4,
				 .value_size = 4, .max_entries = 1);
	struct bpf_insn code[] = {
		{ BPF_ALU64 | BPF_MOV, 0, .imm = XDP_PASS },
		{ BPF_LDX | BPF_MEM | BPF_W, 2, 1, .off = 0 },
		{ BPF_LDX | BPF_MEM | BPF_W, 3, 1, .off = 4 },
		{ BPF_ALU64 | BPF_ADD, 2, .imm = 42 },
		{ BPF_JMP | BPF_JGT | BPF_X, 2, 3, .off = 7 },
		{ BPF_LDX | BPF_MEM | BPF_B, 2, 2, .off = 23 - 42 },
		{ BPF_JMP | BPF_JNE, 2, .off = 5, .imm = 17 },
		{ BPF_LD | BPF_IMM | BPF_DW, 1, BPF_PSEUDO_MAP_FD, .imm = map }, {},
		{ BPF_ALU64 | BPF_MOV, 2, .imm = queue },
		{ BPF_ALU64 | BPF_MOV, 3, .imm = 0 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect_map },
		{ BPF_JMP | BPF_EXIT },
	};
	int program = bpf(BPF_PROG_LOAD, .prog_type = BPF_PROG_TYPE_XDP, .insns = (uintptr_t)code,
			  .insn_cnt = sizeof(code) / sizeof(*code), .license = (uintptr_t)"GPL");

	bpf(BPF_MAP_UPDATE_ELEM, .map_fd = map, .key = (uintptr_t)&queue, .value = (uintptr_t)&fd);
	bpf(BPF_LINK_CREATE, .link_create = { .prog_fd = program, .target_ifindex = device,
					      .attach_type = BPF_XDP });
}

static void swap(char *first, int size)
{
	for (int i = 0; i < size; i++) {
		char byte = first[i];

		first[i] = first[size + i];
		first[size + i] = byte;
	}
}

int main(void)
{
	char *area = mmap(0, FRAMES * FRAME_SIZE, SHARED_MEMORY, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct xdp_umem_reg memory = { (uintptr_t)area, FRAMES * FRAME_SIZE, FRAME_SIZE };
	struct sockaddr_xdp address = { AF_XDP, .sxdp_ifindex = if_nametoindex("eth0") };
	int rings[] = { XDP_RX_RING, XDP_TX_RING, XDP_UMEM_FILL_RING, XDP_UMEM_COMPLETION_RING };
	int fd = check(socket(AF_XDP, SOCK_RAW, 0));
	struct ring in, out, empty, sent;
	struct xdp_mmap_offsets at;

	check(setsockopt(fd, SOL_XDP, XDP_UMEM_REG, &memory, sizeof(memory)));
	for (int i = 0; i < 4; i++)
		check(setsockopt(fd, SOL_XDP, rings[i], &(int){ FRAMES }, sizeof(int)));
	check(getsockopt(fd, SOL_XDP, XDP_MMAP_OFFSETS, &at, &(socklen_t){ sizeof(at) }));
	in = map_ring(fd, at.rx, sizeof(struct xdp_desc), XDP_PGOFF_RX_RING);
	out = map_ring(fd, at.tx, sizeof(struct xdp_desc), XDP_PGOFF_TX_RING);
	empty = map_ring(fd, at.fr, sizeof(uint64_t), XDP_UMEM_PGOFF_FILL_RING);
	sent = map_ring(fd, at.cr, sizeof(uint64_t), XDP_UMEM_PGOFF_COMPLETION_RING);
	for (int i = 0; i < FRAMES; i++)
		put(empty, uint64_t, i * FRAME_SIZE);
	check(bind(fd, (void *)&address, sizeof(address)));
	redirect_udp(address.sxdp_ifindex, fd);

	while (check(poll(&(struct pollfd){ fd, POLLIN }, 1, -1))) {
		struct xdp_desc frame = take(in, struct xdp_desc);

		swap(area + frame.addr, 6);
		swap(area + frame.addr + 26, 4);
		swap(area + frame.addr + 34, 2);
		put(out, struct xdp_desc, frame);
		check(send(fd, NULL, 0, MSG_DONTWAIT));
		while (*sent.consumer != *sent.producer)
			put(empty, uint64_t, take(sent, uint64_t));
	}
}
