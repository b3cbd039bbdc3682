/*
 * incast SENDERS BYTES BLOCKS: asks source1... for their shares of a block at once, and for the
 * next when all have come. Prints the seconds that took. With no arguments it is a source.
 */
#include <netdb.h>
#include <netinet/tcp.h>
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

int main(int count, char **words)
{
	int senders, bytes, sockets[256];
	double start;

	if (count != 4)
		return serve();
	senders = atoi(words[1]);
	bytes = atoi(words[2]);
	for (int i = 0; i < senders; i++) {
		sprintf(data, "source%d", i + 1);
		sockets[i] = open_socket(data);
	}
	start = now();
	for (int block = 0; block < atoi(words[3]); block++) {
		for (int i = 0; i < senders; i++)
			if (write(sockets[i], &bytes, sizeof(bytes)) < 0)
				return 1;
		for (int i = 0; i < senders; i++)
			if (recv(sockets[i], data, bytes, MSG_WAITALL) != bytes)
				return 1;
	}
	printf("%f\n", now() - start);
	return 0;
}
