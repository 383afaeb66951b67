/* What the interpreter does out of line: calls, returns, and instructions that allocate. No hook is set. */

/* Calls anything but a Lua function. It gives a frame to run if `__call` leads to one. */
NEVER_INLINE CallInfo *call_other(lua_State *L, StkId function, int wanted) {
  Builtin builtin = builtin_at(s2v(function));
  /* A stack has EXTRA_STACK slots to spare, which is room for the results of `pairs`. */
  int count = builtin >= PAIRS ? call_directly(L, builtin, function, L->top.p - function - 1) : -1;
  if (count >= 0) {
    for (; count < wanted; count++) setnilvalue(s2v(function + count));
    L->top.p = function + (wanted == LUA_MULTRET ? count : wanted);
    if (builtin >= TOSTRING && builtin <= CHAR) luaC_checkGC(L);
    return NULL;
  }
  if (!ttisfunction(s2v(function))) return luaD_precall(L, function, wanted);
  lua_CFunction body = ttislcf(s2v(function)) ? fvalue(s2v(function)) : clCvalue(s2v(function))->f;
  precallC(L, function, wanted, body);
  return NULL;
}

/* OP_TAILCALL of a Lua function, whose arguments end at the top of the stack. */
NEVER_INLINE void tail_call(lua_State *L, CallInfo *ci, StkId function, Instruction i) {
  __builtin_assume(ttisLclosure(s2v(function)));
  int shift = GETARG_C(i) ? ci->u.l.nextraargs + GETARG_C(i) : 0;
  [[clang::always_inline]] luaD_pretailcall(L, ci, function, L->top.p - function, shift);
}

/* OP_RETURN of `count` values from `first`, in a frame with no variable to close. */
NEVER_INLINE void return_values(lua_State *L, CallInfo *ci, StkId first, int count, Instruction i) {
  if (TESTARG_k(i)) luaF_closeupval(L, ci->func.p + 1);
  if (GETARG_C(i)) ci->func.p -= ci->u.l.nextraargs + GETARG_C(i);
  L->top.p = first + count;
  __builtin_assume(!hastocloseCfunc(ci->nresults));
  moveresults(L, ci->func.p, count, ci->nresults);
}

/* Whether `ipairs` has nothing after `position`, with no metamethod to ask. */
ALWAYS_INLINE int is_last(Table *table, const TValue *position) {
  return ttisinteger(position) && lacks(table->metatable, TM_INDEX) &&
         isempty(luaH_getint(table, intop(+, ivalue(position), 1)));
}

/* OP_TFORCALL. `is_plain` says that a light C function walks a table, for at most two variables. */
NEVER_INLINE void iterate(lua_State *L, StkId loop, int wanted, int is_plain) {
  if (is_plain && fvalue(s2v(loop)) == luaB_next && next_entry(L, loop)) return;
  if (is_plain && fvalue(s2v(loop)) == ipairsaux && is_last(hvalue(s2v(loop + 1)), s2v(loop + 2))) {
    setnilvalue(s2v(loop + 4));
    return;
  }
  for (int part = 0; part < 3; part++) setobjs2s(L, loop + 4 + part, loop + part);
  L->top.p = loop + 4 + 3;
  ccall(L, loop + 4, wanted, 1);
}

/* Whether a closure shares a variable of the frame that starts at `base`. */
ALWAYS_INLINE int is_open(const lua_State *L, StkId base) { return L->openupval && uplevel(L->openupval) >= base; }

NEVER_INLINE void new_closure(lua_State *L, StkId base, StkId result, int index) {
  LClosure *outer = clLvalue(s2v(base - 1));
  [[clang::always_inline]] pushclosure(L, outer->p->p[index], outer->upvals, base, result);
  luaC_condGC(L, L->top.p = result + 1, );
}

NEVER_INLINE void concatenate(lua_State *L, StkId first, int count) {
  L->top.p = first + count;
  char room[ROOM_FOR_PIECES], *start = join_pieces(room, first, L->top.p);
  if (start) {
    leave_string(L, first, start, room + sizeof room - start);
    L->top.p = first + 1;
  } else {
    luaV_concat(L, count);
  }
  luaC_checkGC(L);
}

/* `%` on floats. Programs from before Lua had integers use it on whole numbers, where `fmod` is slow. */
NEVER_INLINE void float_remainder(lua_State *L, StkId result, lua_Number a, lua_Number b) {
  int is_whole = a > 0 && b > 0 && a < 0x1p63 && b < 0x1p63 && floor(a) == a && floor(b) == b;
  setfltvalue(s2v(result), is_whole ? (lua_Number)((int64_t)a % (int64_t)b) : luaV_modf(L, a, b));
}

NEVER_INLINE void power(lua_State *L, StkId result, lua_Number a, lua_Number b) {
  setfltvalue(s2v(result), luai_numpow(L, a, b));
}

NEVER_INLINE void search_length(StkId result, Table *table) { setivalue(s2v(result), luaH_getn(table)); }
