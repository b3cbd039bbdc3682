/*
 * incast SENDERS BYTES BLOCKS: asks source1... for their shares of a block at once, and for the
 * next when all have come. Prints the seconds that took. With no arguments it is a source.
 */
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static char data[1 << 20];

static int open_socket(const char *name)
{
	struct addrinfo hints = { AI_PASSIVE, AF_INET, SOCK_STREAM }, *found;
	int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	if (getaddrinfo(name, "5000", &hints, &found) ||
	    (name ? connect : bind)(fd, found->ai_addr, found->ai_addrlen))
		exit(1);
	return name ? fd : (listen(fd, 1), accept(fd, NULL, NULL));
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

static int serve(void)
{
	int fd = open_socket(NULL), bytes;

	while (read(fd, &bytes, sizeof(bytes)) == sizeof(bytes))
		if (write(fd, data, bytes) != bytes)
			return 1;
	return pause();
}

/* Reads what comes as it comes: Linux holds back the acknowledgements of a socket that is not read. */
static void take(struct pollfd *sockets, int senders, long left)
{
	while (left) {
		if (poll(sockets, senders, -1) < 0)
			exit(1);
		for (int i = 0; i < senders; i++) {
			long got = sockets[i].revents ? read(sockets[i].fd, data, sizeof(data)) : 0;

			if (sockets[i].revents && got <= 0)
				exit(1);
			left -= got;
		}
	}
}

int main(int count, char **words)
{
	struct pollfd sockets[256];
	int senders, bytes;
	double start;

	if (count != 4)
		return serve();
	senders = atoi(words[1]);
	bytes = atoi(words[2]);
	for (int i = 0; i < senders; i++) {
		sprintf(data, "source%d", i + 1);
		sockets[i] = (struct pollfd){ open_socket(data), POLLIN };
	}
	start = now();
	for (int block = 0; block < atoi(words[3]); block++) {
		for (int i = 0; i < senders; i++)
			if (write(sockets[i].fd, &bytes, sizeof(bytes)) < 0)
				return 1;
		take(sockets, senders, (long)senders * bytes);
	}
	printf("%f\n", now() - start);
	return 0;
}
