/* All of Lua in one translation unit, so that the compiler inlines across its files. */

#include "config.h"

#define LUA_CORE
#define LUA_LIB
#include "luaconf.h"

#undef LUAI_FUNC
#undef LUAI_DDEC
#undef LUAI_DDEF
#define LUAI_FUNC static
#define LUAI_DDEC(declaration)
#define LUAI_DDEF static

struct airsl_vm airsl_vm = {.steps_left = INT64_MAX, .heap_limit = SIZE_MAX};

#include "fast/libc.c"
#include "fast/numbers.c"
#include "heap.c"
#include "fast/inlining.h"
#include "fast/strings.c"

#include "lzio.c"
#include "lctype.c"
#include "lopcodes.c"
#include "lmem.c"
#include "lundump.c"
#include "ldump.c"
#include "lstate.c"
#include "lgc.c"
#include "llex.c"
#include "lcode.c"
#include "lparser.c"
#include "ldebug.c"
#include "lfunc.c"
#include "lobject.c"
#include "ltm.c"
#include "lstring.c"
#include "ltable.c"
#include "ldo.c"
#include "lvm.c"
#include "lapi.c"

/* Each of these opens files for a purpose of its own, and the host allows each something else. */
#define fopen(path, mode) airsl_open_source(path)
#include "lauxlib.c"
#undef fopen
#define fopen(path, mode) airsl_find_source(path)
#include "loadlib.c"
#undef fopen
#define fopen airsl_fopen
#include "fast/api.c"
#include "fast/format.c"
#include "fast/pieces.c"
/* `io.write` is the only caller of these two. */
#define fwrite(bytes, one, length, file) airsl_write(file, bytes, length)
#define fprintf(file, format, number) ({ \
  char digits[MAXNUMBER2STR]; \
  (int)airsl_write(file, digits, l_sprintf(digits, sizeof digits, format, number)); })
#include "liolib.c"
#undef fwrite
#undef fprintf

static void keep_frames(lua_State *coroutine);
#include "lbaselib.c"
#include "lcorolib.c"
#include "ldblib.c"
#include "lmathlib.c"
#include "loslib.c"
#include "lstrlib.c"
#include "ltablib.c"
#include "lutf8lib.c"

#include "fast/tables.c"
#include "fast/builtins.c"
#include "fast/calls.c"
#include "fast/operands.c"
#include "fast/interpreter.c"

#include "modules.c"
#include "traceback.c"

/* What the guest needs of Lua's internals, beyond the C API. */

lua_State *airsl_new_state(void) {
  lua_State *L = lua_newstate(lua_heap, NULL);
  prepare_builtins(L);
  return L;
}

/* As in the `lua` program: warnings go to stderr, once a script has called warn("@on"). */
void airsl_allow_warnings(lua_State *L) { lua_setwarnf(L, warnfoff, L); }

/* The first half of lua_close. Freeing is wasted work: the instance is thrown away. */
void airsl_run_finalizers(lua_State *L) {
  G(L)->gcstp = GCSTPCLS;
  luaC_changemode(L, KGC_INC);
  separatetobefnz(G(L), 1);
  callallpendingfinalizers(L);
}

/* Pushes a live string, given what lua_tolstring returned for it, without allocating. */
void airsl_push_live_string(lua_State *L, const char *contents) {
  setsvalue2s(L, L->top.p, (TString *)(contents - offsetof(TString, contents)));
  api_incr_top(L);
}

/* Seeds the generator behind the function at `index`, which is math.random. */
void airsl_seed_random(lua_State *L, int index, uint64_t high, uint64_t low) {
  lua_getupvalue(L, index, 1);
  setseed(L, ((RanState *)lua_touserdata(L, -1))->s, high, low);
  lua_pop(L, 3);
}
