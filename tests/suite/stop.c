// Preloaded into stagerun. At the STOP_AT-th call that changes a file, it kills the process or, if STOP_WITH is the
// number of an error, fails the call. It leaves a file named `stopped` if it got that far. If STOP_RUN is set,
// it runs that shell script before each such call instead.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

// Threads wake each other with writes too, and how often differs from run to run.
static int is_file(int file) {
    struct stat status;
    return fstat(file, &status) == 0 && S_ISREG(status.st_mode);
}

static int fails(void) {
    static _Atomic int calls;
    if (getenv("STOP_RUN")) return unsetenv("LD_PRELOAD") || system(getenv("STOP_RUN")) < 0;
    if (++calls != atoi(getenv("STOP_AT"))) return 0;
    close(creat("stopped", 0600));
    errno = atoi(getenv("STOP_WITH"));
    return errno || kill(getpid(), SIGKILL);
}

#define WATCH(type, name, parameters, arguments, counts) \
    type name parameters { return (counts) && fails() ? -1 : ((type(*) parameters)dlsym(RTLD_NEXT, #name))arguments; }

WATCH(ssize_t, write, (int file, const void *bytes, size_t count), (file, bytes, count), file > 2 && is_file(file))
WATCH(ssize_t, pwrite64, (int file, const void *bytes, size_t count, off64_t at), (file, bytes, count, at), 1)
WATCH(int, fsync, (int file), (file), 1)
WATCH(int, ftruncate64, (int file, off64_t length), (file, length), 1)
WATCH(int, rename, (const char *from, const char *to), (from, to), 1)
WATCH(int, linkat, (int in, const char *from, int out, const char *to, int flags), (in, from, out, to, flags), 1)
WATCH(int, unlink, (const char *path), (path), 1)
WATCH(int, mkdir, (const char *path, mode_t mode), (path, mode), 1)
