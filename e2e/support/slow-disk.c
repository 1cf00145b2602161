// Loaded with LD_PRELOAD, this plays a slow disk for the daemon while the file $SLOW_DISK exists. Each use of a file
// then takes 100 ms. A use by the main thread, which carries all CDP traffic, is also written to $SLOW_DISK.log.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

// It stays empty in Chrome and in the other commands.
static char switch_file[4096];
static char log_file[4100];

__attribute__((constructor)) static void start(int argc, char **argv) {
  const char *named = getenv("SLOW_DISK");
  if (named != NULL && argc > 1 && strcmp(argv[1], "serve") == 0) {
    snprintf(switch_file, sizeof switch_file, "%s", named);
    snprintf(log_file, sizeof log_file, "%s.log", named);
  }
}

static int is_on(void) {
  return switch_file[0] != '\0' && syscall(SYS_faccessat, AT_FDCWD, switch_file, F_OK) == 0;
}

static void use_path(const char *call, const char *path) {
  if (path == NULL || !is_on()) {
    return;
  }
  // These are not on any disk.
  if (strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0 || strncmp(path, "/dev/", 5) == 0) {
    return;
  }
  if (gettid() == getpid()) {
    char line[4200];
    int length = snprintf(line, sizeof line, "%s %.4096s\n", call, path);
    int log = syscall(SYS_openat, AT_FDCWD, log_file, O_WRONLY | O_APPEND | O_CREAT, 0600);
    syscall(SYS_write, log, line, length);
    close(log);
  }
  usleep(100000);
}

static void use_descriptor(const char *call, int fd) {
  struct stat status;
  if (switch_file[0] != '\0' && fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) {
    use_path(call, "an open file");
  }
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  use_path("open", path);
  return REAL(open64)(path, flags, mode);
}

int statx(int dir, const char *path, int flags, unsigned mask, struct statx *status) {
  if (dir == AT_FDCWD) {
    use_path("statx", path);
  }
  return REAL(statx)(dir, path, flags, mask, status);
}

DIR *opendir(const char *path) {
  use_path("opendir", path);
  return REAL(opendir)(path);
}

char *realpath(const char *path, char *resolved) {
  use_path("realpath", path);
  // The oldest version of this function, which dlsym gives, cannot allocate its result.
  return REAL(realpath)(path, resolved != NULL ? resolved : malloc(4096));
}

int mkdir(const char *path, mode_t mode) {
  use_path("mkdir", path);
  return REAL(mkdir)(path, mode);
}

int unlink(const char *path) {
  use_path("unlink", path);
  return REAL(unlink)(path);
}

int rename(const char *from, const char *to) {
  use_path("rename", from);
  return REAL(rename)(from, to);
}

int fsync(int fd) {
  use_descriptor("fsync", fd);
  return REAL(fsync)(fd);
}

ssize_t write(int fd, const void *bytes, size_t count) {
  use_descriptor("write", fd);
  return syscall(SYS_write, fd, bytes, count);
}

// SQLite writes a small header before each page, which a real disk would take along with the page.
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t offset) {
  if (gettid() == getpid() || count > 1000) {
    use_descriptor("pwrite", fd);
  }
  return REAL(pwrite64)(fd, bytes, count, offset);
}
