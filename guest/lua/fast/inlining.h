/* Lua's own functions that cost less than a call to them does under fuel. */

#include "ldo.h"
#include "lgc.h"
#include "lmem.h"
#include "lobject.h"
#include "lstate.h"
#include "lstring.h"
#include "ltable.h"
#include "lvm.h"
/* After the others, which decide whether there are assertions. */
#include "lauxlib.h"

#define INLINED __attribute__((always_inline))

/* Making objects. */
INLINED static void *luaM_malloc_(lua_State *L, size_t size, int tag);
INLINED static GCObject *luaC_newobjdt(lua_State *L, int tt, size_t size, size_t offset);
INLINED static GCObject *luaC_newobj(lua_State *L, int tt, size_t size);
INLINED static Table *luaH_new(lua_State *L);

/* Collecting them. */
INLINED static void luaM_free_(lua_State *L, void *block, size_t size);
INLINED static void luaH_free(lua_State *L, Table *t);
INLINED static void freeobj(lua_State *L, GCObject *o);
INLINED static lu_mem propagatemark(global_State *g);

/* Protected calls and coroutines. */
INLINED static int luaD_rawrunprotected(lua_State *L, Pfunc f, void *ud);
INLINED static int luaD_pcall(lua_State *L, Pfunc f, void *u, ptrdiff_t old_top, ptrdiff_t handler);
INLINED static void luaV_finishOp(lua_State *L);
INLINED static void unroll(lua_State *L, void *ud);
INLINED static int auxresume(lua_State *L, lua_State *co, int arguments);
INLINED static void moveresults(lua_State *L, StkId results, int count, int wanted);
INLINED static void luaD_poscall(lua_State *L, CallInfo *ci, int count);
INLINED static CallInfo *luaD_precall(lua_State *L, StkId function, int wanted);
INLINED static void ccall(lua_State *L, StkId function, int wanted, l_uint32 increment);
INLINED static void luaD_callnoyield(lua_State *L, StkId function, int wanted);
INLINED static int precallC(lua_State *L, StkId function, int wanted, lua_CFunction body);
INLINED void lua_callk(lua_State *L, int arguments, int wanted, lua_KContext context, lua_KFunction k);
INLINED void lua_xmove(lua_State *from, lua_State *to, int count);
INLINED int lua_resume(lua_State *L, lua_State *from, int arguments, int *results);
INLINED int lua_pcallk(lua_State *L, int arguments, int wanted, int handler, lua_KContext context, lua_KFunction k);

/* Sorting and joining. */
INLINED static void addfield(lua_State *L, luaL_Buffer *buffer, lua_Integer position);
INLINED static int sort_comp(lua_State *L, int a, int b);
INLINED static void set2(lua_State *L, unsigned i, unsigned j);
