// Preloaded into a host and its children. It counts the calls that change something below one folder,
// and makes the chosen one fail or kill. faults.mjs arms it through a file that all of them map.

#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum fault { OFF, COUNT, FAIL_ONCE, FULL_DISK, KILL };
enum space { NEEDS_NONE, NEEDS_SPACE };

static struct {
  int fault, at, host, count;
  char struck[1008];
} *control;
static char root[PATH_MAX];

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void map_control(void) {
  const char *file = getenv("FAULTS_CONTROL"), *below = getenv("FAULTS_BELOW");
  int fd = file && below ? REAL(open)(file, O_RDWR) : -1;
  if (fd < 0) return;
  snprintf(root, sizeof root, "%s/", below);
  void *mapped = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (mapped != MAP_FAILED) control = mapped;
  close(fd);
}

static int is_armed(void) { return control && control->fault != OFF; }

static int exists(int folder, const char *name) {
  int saved = errno, found = faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
  errno = saved;
  return found;
}

// Whether the call has to fail. With an empty name, `fd` is the file itself.
static int strikes(const char *call, int fd, const char *name, enum space space) {
  if (!is_armed()) return 0;
  char link[40] = "/proc/self/cwd", start[PATH_MAX] = "", path[2 * PATH_MAX];
  if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (*name != '/' && readlink(link, start, sizeof start - 1) < 0) return 0;
  snprintf(path, sizeof path, "%s%s%s", start, *start && *name ? "/" : "", name);
  if (strncmp(path, root, strlen(root)) != 0) return 0;

  int number = __atomic_add_fetch(&control->count, 1, __ATOMIC_SEQ_CST), fault = control->fault;
  if (fault == COUNT || (fault == FULL_DISK ? number < control->at || space == NEEDS_NONE : number != control->at)) return 0;
  if (!*control->struck) snprintf(control->struck, sizeof control->struck, "%.20s %.900s by %.40s", call, path + strlen(root), program_invocation_short_name);
  if (fault == KILL) {
    kill(control->host, SIGKILL);
    raise(SIGKILL);
  }
  errno = ENOSPC;
  return 1;
}

// Even a full disk answers "it exists" first.
static int strikes_new(const char *call, int folder, const char *name) {
  return is_armed() && !exists(folder, name) && strikes(call, folder, name, NEEDS_SPACE);
}

static int strikes_old(const char *call, int folder, const char *name) {
  return is_armed() && exists(folder, name) && strikes(call, folder, name, NEEDS_NONE);
}

static int strikes_open(int folder, const char *name, int flags) {
  return ((flags & O_CREAT) && strikes_new("create", folder, name)) || ((flags & O_TRUNC) && strikes_old("truncate", folder, name));
}

#define WRAP(type, name, parameters, arguments, fails) \
  type name parameters {                               \
    static __typeof__(&name) real;                     \
    if (!real) real = REAL(name);                      \
    return (fails) ? -1 : real arguments;              \
  }

#define WRAP_OPEN(name, parameters, arguments, folder)           \
  int name parameters {                                          \
    static __typeof__(&name) real;                               \
    if (!real) real = REAL(name);                                \
    va_list more;                                                \
    va_start(more, flags);                                       \
    int mode = va_arg(more, int);                                \
    va_end(more);                                                \
    return strikes_open(folder, p, flags) ? -1 : real arguments; \
  }

#define WRITES(fd) strikes("write", fd, "", NEEDS_SPACE)
typedef const char *text;

WRAP_OPEN(open, (text p, int flags, ...), (p, flags, mode), AT_FDCWD)
WRAP_OPEN(openat, (int d, text p, int flags, ...), (d, p, flags, mode), d)
WRAP(ssize_t, write, (int f, const void *b, size_t n), (f, b, n), WRITES(f))
WRAP(ssize_t, writev, (int f, const struct iovec *v, int n), (f, v, n), WRITES(f))
WRAP(ssize_t, pwrite, (int f, const void *b, size_t n, off_t o), (f, b, n, o), WRITES(f))
WRAP(ssize_t, copy_file_range, (int i, off_t *a, int f, off_t *b, size_t n, unsigned x), (i, a, f, b, n, x), WRITES(f))
WRAP(int, fsync, (int f), (f), strikes("fsync", f, "", NEEDS_NONE))
WRAP(int, fdatasync, (int f), (f), strikes("fsync", f, "", NEEDS_NONE))
WRAP(int, rename, (text p, text q), (p, q), strikes_old("rename", AT_FDCWD, p))
WRAP(int, renameat, (int d, text p, int e, text q), (d, p, e, q), strikes_old("rename", d, p))
WRAP(int, link, (text p, text q), (p, q), strikes_new("link", AT_FDCWD, q))
WRAP(int, linkat, (int d, text p, int e, text q, int x), (d, p, e, q, x), strikes_new("link", e, q))
WRAP(int, symlink, (text p, text q), (p, q), strikes_new("symlink", AT_FDCWD, q))
WRAP(int, symlinkat, (text p, int e, text q), (p, e, q), strikes_new("symlink", e, q))
WRAP(int, mkdir, (text p, mode_t m), (p, m), strikes_new("mkdir", AT_FDCWD, p))
WRAP(int, mkdirat, (int d, text p, mode_t m), (d, p, m), strikes_new("mkdir", d, p))
WRAP(int, unlink, (text p), (p), strikes_old("unlink", AT_FDCWD, p))
WRAP(int, unlinkat, (int d, text p, int x), (d, p, x), strikes_old("unlink", d, p))
WRAP(int, rmdir, (text p), (p), strikes_old("rmdir", AT_FDCWD, p))

#ifdef __GLIBC__
WRAP_OPEN(open64, (text p, int flags, ...), (p, flags, mode), AT_FDCWD)
WRAP_OPEN(openat64, (int d, text p, int flags, ...), (d, p, flags, mode), d)
WRAP(ssize_t, pwrite64, (int f, const void *b, size_t n, off64_t o), (f, b, n, o), WRITES(f))
WRAP(int, renameat2, (int d, text p, int e, text q, unsigned x), (d, p, e, q, x), strikes_old("rename", d, p))
#endif
