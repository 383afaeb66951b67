/* Lua's configuration for the guest. Included ahead of Lua's own sources. */
#ifndef AIRSL_CONFIG_H
#define AIRSL_CONFIG_H

/* libc comes first, so that the macros below rename Lua's calls and not libc's declarations. */
#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The lua-src crate turns features off under WASI; the host supplies them here. */
#undef __wasi__

#define LUA_COMPAT_5_3
#define LUA_USE_JUMPTABLE 0

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE static __attribute__((noinline))

struct lua_State;

/* Shared with src/vm.rs, which mirrors the layout. */
struct airsl_vm {
  int64_t steps_left;    /* instructions until the next call of airsl_checkpoint */
  int64_t steps_reserve; /* the rest of the budget, held back while profiling */
  size_t heap_used, heap_peak, heap_limit;
  int heap_refused;      /* the ceiling really refused memory; error text can be forged */
  int halting;           /* no pcall may catch the error in flight */
  int binary_chunks;
  int profiling;
  struct lua_State *running;
};
extern struct airsl_vm airsl_vm;

void airsl_checkpoint(void);
void airsl_note_memory_error(void);

/* Errors and yields unwind through a flag that the linker tool adds; see unwind.c. */
_Noreturn void airsl_throw(void);
void airsl_try(void (*body)(struct lua_State *, void *), struct lua_State *L, void *data);

#define luai_jmpbuf int
#define LUAI_THROW(L, c) \
  { if ((c)->status == LUA_ERRMEM) airsl_note_memory_error(); airsl_throw(); }
#define LUAI_TRY(L, c, a) { \
  lua_State *outer = airsl_vm.running; \
  airsl_vm.running = L; \
  airsl_try(f, L, ud); \
  if (airsl_vm.halting) airsl_throw(); \
  airsl_vm.running = outer; }

/* A snapshot would freeze these anyway, and a constant keeps fuel repeatable. */
#define luai_makeseed(L) 0x9e3779b9u
#define l_randomizePivot() 0x9e3779b9u

/* Everything that leaves the sandbox goes to src/libc/, and from there to the host. */
FILE *airsl_standard_stream(int number);
FILE *airsl_fopen(const char *path, const char *mode);
FILE *airsl_open_source(const char *path);
FILE *airsl_find_source(const char *path);
FILE *airsl_tmpfile(void);
FILE *airsl_popen(const char *command, const char *mode);
int airsl_pclose(FILE *pipe);
size_t airsl_write(FILE *file, const char *bytes, size_t length);
size_t airsl_left_in_batch(FILE *file);
char *airsl_extend_batch(size_t length);
int airsl_fflush(FILE *file);
int airsl_setvbuf(FILE *file, char *buffer, int mode, size_t size);
int airsl_system(const char *command);
int airsl_remove(const char *path);
int airsl_rename(const char *source, const char *target);
int airsl_tmpname(char *buffer, size_t size);
const char *airsl_strerror(int code);
int airsl_bad_descriptor(void);
const char *airsl_getenv(const char *name);
const char *airsl_setlocale(const char *locale);
_Noreturn void airsl_exit(int code);
void airsl_print(const char *text, size_t length);
void airsl_print_line(void);
time_t airsl_time(void);
clock_t airsl_clock(void);
struct tm *airsl_calendar_time(const time_t *instant, struct tm *fields, int local);
time_t airsl_mktime(struct tm *fields);
size_t airsl_strftime(char *buffer, size_t size, const char *format, const struct tm *fields);

#undef stdin
#undef stdout
#undef stderr
#define stdin airsl_standard_stream(0)
#define stdout airsl_standard_stream(1)
#define stderr airsl_standard_stream(2)
/* Lua reopens only to switch to binary mode, which POSIX does not have. */
#define freopen(path, mode, file) (rewind(file), (file))
#define fflush airsl_fflush
#define setvbuf airsl_setvbuf
#define tmpfile airsl_tmpfile
#define l_popen(L, command, mode) (fflush(NULL), airsl_popen(command, mode))
#define l_pclose(L, pipe) airsl_pclose(pipe)
#define l_system airsl_system
#define l_inspectstat(status, what) if (status > 255) { status -= 256; what = "signal"; }
#define l_fseek fseeko
#define l_ftell ftello
#define l_seeknum off_t
#define remove airsl_remove
#define rename airsl_rename
#define LUA_TMPNAMBUFSIZE 1024
#define lua_tmpnam(buffer, failed) { \
  if ((failed = airsl_tmpname(buffer, LUA_TMPNAMBUFSIZE))) \
    return luaL_error(L, "unable to generate a unique filename: %s", airsl_strerror(errno)); }
#define strerror airsl_strerror
#define getenv airsl_getenv
#define setlocale(category, locale) ((void)(category), airsl_setlocale(locale))
#define lua_getlocaledecpoint() '.'
#define exit airsl_exit
#define lua_writestring airsl_print
#define lua_writeline airsl_print_line
#define lua_writestringerror(format, text) fprintf(stderr, format, text)
#define time(unused) airsl_time()
#define clock airsl_clock
#define l_gmtime(instant, fields) airsl_calendar_time(instant, fields, 0)
#define l_localtime(instant, fields) airsl_calendar_time(instant, fields, 1)
#define mktime airsl_mktime
#define strftime airsl_strftime

#endif
