/* What the modules need of Lua's internals, to keep their cost in proportion. */

/*
** The byte that holds a live string's collector marks, given what lua_tolstring returned for it.
** Its top bit is Lua's TESTBIT: clear in a new object, and left alone by the collector.
*/
lu_byte *airsl_string_marks(char *contents) {
  _Static_assert(TESTBIT == 7, "src/text.rs takes this bit");
  return &((TString *)(contents - offsetof(TString, contents)))->marked;
}

#define ROOM_FOR_ROWS (512 << 10)

/* A small heap is collected very often, and each time all the libraries are marked. Rows put that off. */
static inline void collect_if_due(lua_State *L) {
  l_mem room = ROOM_FOR_ROWS - (l_mem)gettotalbytes(G(L));
  if (G(L)->gcstate == GCSpause && G(L)->GCdebt > -room && room > 0) luaE_setdebt(G(L), -room);
  luaC_checkGC(L);
}

struct airsl_cell { size_t start, end; };

/*
** Pushes a table with the keys of the one at `index`, which maps names to positions in `cells`.
** Each value is that cell of `text`. Copying the nodes saves inserting every key into every row.
*/
void airsl_push_row(lua_State *L, int index, const char *text, const struct airsl_cell *cells) {
  const Table *shape = hvalue(index2value(L, index));
  Table *row = luaH_new(L);
  sethvalue2s(L, L->top.p, row);
  api_incr_top(L);
  Node *nodes = luaM_newvector(L, sizenode(shape), Node), *end = nodes + sizenode(shape);
  for (Node *to = nodes, *from = shape->node; to < end;) *to++ = *from++;
  row->node = nodes;
  row->lsizenode = shape->lsizenode;
  row->lastfree = nodes + (shape->lastfree - shape->node);
  invalidateTMcache(row);
  for (Node *node = nodes; node < end; node++) {
    if (!ttisinteger(gval(node))) continue;
    struct airsl_cell cell = cells[ivalue(gval(node))];
    TString *value;
    [[clang::always_inline]] value = luaS_newlstr(L, text + cell.start, cell.end - cell.start);
    setsvalue(L, gval(node), value);
  }
  /* Only an emergency collection can have run. It is a full one, and may have aged the row. */
  if (isblack(row)) luaC_barrierback_(L, obj2gco(row));
  collect_if_due(L);
}

/*
** An iterator over lists of rows. Its upvalues are a function that gives the next list, that
** function's argument, the current list, and how many rows have been taken from it.
*/
int airsl_next_row(lua_State *L) {
  TValue *upvalues = clCvalue(s2v(L->ci->func.p))->upvalue, *batch = upvalues + 2, *taken = upvalues + 3;
  for (int is_fresh = 0;; is_fresh = 1) {
    if (ttistable(batch)) {
      TValue *row = (TValue *)luaH_getint(hvalue(batch), ivalue(taken) + 1);
      if (!isempty(row)) {
        setobj2s(L, L->top.p, row);
        api_incr_top(L);
        setempty(row); /* so that the collector need not mark it again */
        setivalue(taken, ivalue(taken) + 1);
        return 1;
      }
    }
    if (is_fresh) return lua_pushnil(L), 1;
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_call(L, 1, 1);
    lua_replace(L, lua_upvalueindex(3));
    setivalue(taken, 0);
  }
}
