// Loaded with LD_PRELOAD, this makes Linux treat Chrome's FIFO as macOS does at its worst: the buffer is small, and
// the event queue says nothing of data or of the writer's exit.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static int is_from_chrome(int fd) {
  char link[64];
  char target[4096] = {0};
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, target, sizeof target - 1) > 0 && strstr(target, "/from-chrome") != NULL;
}

// This runs in Chrome, after the daemon has enlarged the buffer.
__attribute__((constructor)) static void shrink_buffer(void) {
  if (is_from_chrome(4)) {
    fcntl(4, F_SETPIPE_SZ, 4096);
  }
}

// This runs in the daemon. The file that it leaves shows the test that it did.
int epoll_ctl(int queue, int operation, int fd, struct epoll_event *event) {
  if (is_from_chrome(fd)) {
    close(creat("fifo-was-ignored", 0600));
    return 0;
  }
  int (*real)(int, int, int, struct epoll_event *) = dlsym(RTLD_NEXT, "epoll_ctl");
  return real(queue, operation, fd, event);
}
