/* What the modules need of Lua's internals, to keep their cost in proportion. */

/*
** The byte that holds a live string's collector marks, given what lua_tolstring returned for it.
** Its top bit is Lua's TESTBIT: clear in a new object, and left alone by the collector.
*/
lu_byte *airsl_string_marks(char *contents) {
  _Static_assert(TESTBIT == 7, "src/text.rs takes this bit");
  return &((TString *)(contents - offsetof(TString, contents)))->marked;
}

/* luaS_hash, unrolled. Under fuel, a loop's own steps cost as much as the hashing. */
static inline unsigned hash_short(const unsigned char *bytes, size_t length, unsigned seed) {
  _Static_assert(LUAI_MAXSHORTLEN == 40, "there is a case for each length");
  unsigned hash = seed ^ length;
#define MIX(n) case n: hash ^= (hash << 5) + (hash >> 2) + bytes[n - 1];
#define MIX_FIVE(n) MIX(n) MIX(n - 1) MIX(n - 2) MIX(n - 3) MIX(n - 4)
  switch (length) {
    MIX_FIVE(40) MIX_FIVE(35) MIX_FIVE(30) MIX_FIVE(25)
    MIX_FIVE(20) MIX_FIVE(15) MIX_FIVE(10) MIX_FIVE(5)
  }
#undef MIX_FIVE
#undef MIX
  return hash;
}

static inline uint32_t word_at(const char *bytes) {
  uint32_t word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}

static inline int same_short(const char *a, const char *b, size_t length) {
  if (length < 4)
    return length == 0 || (a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1]);
  for (size_t at = 0; at < length - 4; at += 4)
    if (word_at(a + at) != word_at(b + at)) return 0;
  return word_at(a + length - 4) == word_at(b + length - 4);
}

/* Gives what luaS_newlstr would. Strings are most of what a row costs. */
static inline TString *cell_string(lua_State *L, const char *text, size_t length) {
  stringtable *strings = &G(L)->strt;
  if (length > LUAI_MAXSHORTLEN || strings->nuse >= strings->size) return luaS_newlstr(L, text, length);
  unsigned hash = hash_short((const unsigned char *)text, length, G(L)->seed);
  for (TString *known = strings->hash[lmod(hash, strings->size)]; known; known = known->u.hnext) {
    if (known->hash != hash || known->shrlen != length || !same_short(text, getshrstr(known), length)) continue;
    if (isdead(G(L), known)) changewhite(known);
    return known;
  }
  TString *made = createstrobj(L, length, LUA_VSHRSTR, hash);
  TString **chain = &strings->hash[lmod(hash, strings->size)];
  made->shrlen = cast_byte(length);
  memcpy(getshrstr(made), text, length);
  made->u.hnext = *chain;
  *chain = made;
  strings->nuse++;
  return made;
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
    TString *value = cell_string(L, text + cell.start, cell.end - cell.start);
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
