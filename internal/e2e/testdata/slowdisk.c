// Preloaded into a server, this makes each sync slow, and notes what it made
// safe: one line of "<size> <path>" in the file that JOURNAL names.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int fd) {
	struct stat file;
	if (fstat(fd, &file) != 0) return -1;
	usleep(50 * 1000);
	if (syscall(SYS_fsync, fd) != 0) return -1;

	char link[64], path[4096] = {0};
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof path - 1) < 0) return -1;
	int journal = open(JOURNAL, O_WRONLY | O_APPEND | O_CREAT, 0600);
	if (journal < 0) return -1;
	dprintf(journal, "%lld %s\n", (long long)file.st_size, path);
	return close(journal);
}

int fdatasync(int fd) { return fsync(fd); }
