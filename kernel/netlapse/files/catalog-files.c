// SPDX-License-Identifier: GPL-2.0
/* Answers questions about names and contents: from the catalog, or else from the host. */
#include <linux/stat.h>
#include <linux/string.h>

#include "catalog.h"
#include "hostfs.h"

#define RUN_MARKER	"/.netlapse"
#define PACK_SUFFIX	".pack"
#define PACK_MAGIC	"NLAPSEPK"

/* Something else may have taken a file's place, and must not hang the guest. */
#define TO_READ		(O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

static char located[PATH_MAX] __host_state;
static char spare[PATH_MAX + sizeof(RUN_MARKER)] __host_state;

struct nl_place nl_locate(const char *path)
{
	size_t length = strlen(path), start = length;
	const struct nl_entry *root = NULL;

	if (nl_catalog()->sealed)
		return (struct nl_place){};
	for (; start > 1 && !root; start -= !root)
		if (!path[start] || path[start] == '/')
			root = nl_find_entry(NL_ON_ROOT, path, start);
	if (!root)
		return (struct nl_place){ path, length == 1 };
	if (!root->body_size || root->body_size + length - start >= sizeof(located))
		return (struct nl_place){};
	memcpy(located, nl_entry_body(root), root->body_size);
	memcpy(located + root->body_size, path + start, length - start + 1);
	return (struct nl_place){ located, start == length };
}

/* Whatever keeps the caller from a file, the guest is told that there is none. */
static bool ask_host(const char *place, struct stat *answer, int flags)
{
	return !nl_check_shortage(nl_host_file_call(newfstatat, AT_FDCWD, place, answer, flags));
}

static bool is_output_folder(const char *place, size_t length)
{
	struct stat answer;

	if (length >= PATH_MAX)
		return false;
	memcpy(spare, place, length);
	memcpy(spare + length, RUN_MARKER, sizeof(RUN_MARKER));
	return ask_host(spare, &answer, AT_SYMLINK_NOFOLLOW) && S_ISREG(answer.st_mode);
}

static bool is_pack(const char *place, size_t length)
{
	char magic[sizeof(PACK_MAGIC)] = {};
	long fd;

	if (length < strlen(PACK_SUFFIX) || strcmp(place + length - strlen(PACK_SUFFIX), PACK_SUFFIX))
		return false;
	fd = nl_check_shortage(nl_host_file_call(open, place, TO_READ));
	if (fd < 0)
		return false;
	nl_read_fd(fd, magic, strlen(PACK_MAGIC), 0);
	nl_host(close, fd);
	return !strcmp(magic, PACK_MAGIC);
}

bool nl_shows(const char *place, u8 *type)
{
	size_t length = strlen(place);
	struct stat answer;

	if (nl_find_entry(NL_ON_HIDDEN, place, length))
		return false;
	if (*type == DT_UNKNOWN && ask_host(place, &answer, AT_SYMLINK_NOFOLLOW))
		*type = fs_umode_to_dtype(answer.st_mode);
	if (*type == DT_DIR)
		return !is_output_folder(place, length);
	return *type == DT_LNK || (*type == DT_REG && !is_pack(place, length));
}

static s64 nanoseconds(u64 seconds, u64 fraction)
{
	return seconds * NSEC_PER_SEC + fraction;
}

static u32 as_shown(u32 id, const u32 own[2])
{
	return id == own[0] || id == own[1] ? 0 : id;
}

/* The size of a link's target, which is left in `spare`. Negative if there is no such name. */
static long look_up(struct nl_place place, struct nl_facts *facts)
{
	struct stat answer;
	u8 type;

	if (!place.path || !ask_host(place.path, &answer, place.is_root ? 0 : AT_SYMLINK_NOFOLLOW))
		return -ENOENT;
	type = fs_umode_to_dtype(answer.st_mode);
	if (!place.is_root && !nl_shows(place.path, &type))
		return -ENOENT;
	facts->mode = answer.st_mode;
	facts->uid = as_shown(answer.st_uid, nl_catalog()->owners);
	facts->gid = as_shown(answer.st_gid, nl_catalog()->groups);

	/* A folder's size and time change when an output folder is made in it. */
	if (type == DT_REG) {
		facts->size = answer.st_size;
		facts->modified = nanoseconds(answer.st_mtime, answer.st_mtime_nsec);
	}
	if (type != DT_LNK)
		return 0;
	return nl_check_shortage(nl_host_file_call(readlink, place.path, spare, PATH_MAX - 1));
}

static struct nl_entry *read_name(const char *path)
{
	struct nl_facts facts = {};
	long size = look_up(nl_locate(path), &facts);
	struct nl_entry *entry = nl_new_entry(NL_ON_NAME, path, strlen(path), max(size, 0L));

	if (size < 0)
		facts = (struct nl_facts){ .error = nl_catalog()->sealed ? ENODATA : ENOENT };
	entry->facts = facts;
	memcpy(nl_entry_body(entry), spare, entry->body_size);
	return entry;
}

struct question {
	enum nl_subject subject;
	const char *path;
	struct nl_facts *facts;
	void *body;
	size_t room;
	int fd;
};

static long answer(void *argument)
{
	const struct question *it = argument;
	struct nl_entry *entry = nl_find_entry(it->subject, it->path, strlen(it->path));

	if (!entry)
		entry = nl_add_entry((it->subject == NL_ON_NAME ? read_name : nl_read_listing)(it->path));
	*it->facts = nl_use_entry(entry)->facts;

	/* A pack must answer as the machine did. */
	if (it->facts->error == ENODATA)
		it->facts->error = ENOENT;
	if (it->body && entry->body_size <= it->room)
		memcpy(it->body, nl_entry_body(entry), entry->body_size);
	return entry->body_size;
}

size_t nl_ask(enum nl_subject subject, const char *path, struct nl_facts *facts, void *body,
	      size_t room)
{
	return nl_aside(answer, &(struct question){ subject, path, facts, body, room });
}

static long is_given(void *path)
{
	const struct nl_entry *entry = nl_find_entry(NL_ON_NAME, path, strlen(path));

	return entry && !entry->facts.error;
}

bool nl_is_given(const char *path)
{
	return nl_aside(is_given, (void *)path);
}

static void __noreturn stop_for(const char *path, const char *place)
{
	nl_use_entry(nl_new_entry(NL_ON_CHANGE, path, strlen(path), 0));
	nl_die("%s has changed during the run", place);
}

/* The engine goes by the rest of the facts too, which takes the contents' hash. */
static bool is_as_found(int fd, const struct nl_facts *facts, struct stat *answer)
{
	return fd >= 0 && !nl_host(fstat, fd, answer) && S_ISREG(answer->st_mode) &&
	       (!facts || (answer->st_size == facts->size &&
			   nanoseconds(answer->st_mtime, answer->st_mtime_nsec) == facts->modified));
}

static struct nl_entry *read_contents(const char *path)
{
	/* The contents of an image have no names. */
	const struct nl_entry *name = nl_find_entry(NL_ON_NAME, path, strlen(path));
	const char *place = nl_locate(path).path ?: "";
	struct nl_entry *entry = nl_new_entry(NL_ON_CONTENTS, path, strlen(path), strlen(place));
	struct stat answer;
	long fd;

	memcpy(nl_entry_body(entry), place, entry->body_size);
	if (!*place) {
		entry->facts.error = ENODATA;
		return entry;
	}
	fd = nl_check_shortage(nl_host_file_call(open, place, TO_READ));
	if (fd == -EACCES || fd == -EPERM) {
		entry->facts.error = EACCES;
		return entry;
	}
	if (!is_as_found(fd, name ? &name->facts : NULL, &answer))
		stop_for(path, place);
	nl_host(close, fd);
	entry->facts = (struct nl_facts){
		.size = answer.st_size,
		.modified = nanoseconds(answer.st_mtime, answer.st_mtime_nsec),
		.changed = nanoseconds(answer.st_ctime, answer.st_ctime_nsec),
		.inode = answer.st_ino,
	};
	return entry;
}

static long check_input(void *argument)
{
	const struct question *it = argument;
	const struct nl_entry *entry = nl_find_entry(NL_ON_CONTENTS, it->path, strlen(it->path));
	struct stat answer;

	if (entry && !is_as_found(it->fd, &entry->facts, &answer))
		stop_for(it->path, nl_entry_body(entry));
	return 0;
}

void nl_check_input(const char *path, int fd)
{
	nl_aside(check_input, &(struct question){ .path = path, .fd = fd });
}

static long open_input(void *path)
{
	struct nl_entry *entry = nl_find_entry(NL_ON_CONTENTS, path, strlen(path));
	struct stat answer;
	long fd;

	entry = entry ?: nl_add_entry(read_contents(path));
	if (nl_use_entry(entry)->facts.error)
		return entry->facts.error == EACCES ? -EACCES : -EIO;
	fd = nl_check_shortage(nl_host_file_call(open, nl_entry_body(entry), TO_READ));
	if (!is_as_found(fd, &entry->facts, &answer))
		stop_for(path, nl_entry_body(entry));
	return fd;
}

int nl_open_input(const char *path)
{
	return nl_aside(open_input, (void *)path);
}
