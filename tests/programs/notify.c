/* Makes /tmp/file, of which dnotify tells, and has fanotify refuse to let it be opened. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/fanotify.h>
#include <sys/wait.h>
#include <unistd.h>

static void created(int unused)
{
	dprintf(1, "created\n");
}

int main(void)
{
	int watch = fanotify_init(FAN_CLASS_CONTENT, O_RDONLY);
	struct fanotify_event_metadata event;

	signal(SIGIO, created);
	fcntl(open("/tmp", O_RDONLY), F_NOTIFY, DN_CREATE);
	close(creat("/tmp/file", 0644));
	if (fanotify_mark(watch, FAN_MARK_ADD, FAN_OPEN_PERM, AT_FDCWD, "/tmp/file"))
		return perror("fanotify"), 1;
	if (!fork())
		return dprintf(1, open("/tmp/file", O_RDONLY) < 0 ? "%m\n" : "opened\n") < 0;
	if (read(watch, &event, sizeof(event)) < 0 ||
	    write(watch, &(struct fanotify_response){ event.fd, FAN_DENY }, 8) < 0)
		return perror("answering"), 1;
	return wait(NULL) < 0;
}
