/*
** Reading, writing and making tables, for the interpreter. Every key ends up in the node that Lua's own
** code would put it in, so the order of `pairs` and the result of `#` are what Lua's would be.
*/

/* Whether a metatable is known to lack the metamethod. Lua notes that the first time it looks. */
ALWAYS_INLINE int lacks(const Table *metatable, TMS event) {
  return !metatable || metatable->flags & 1u << event;
}

ALWAYS_INLINE int holds_name(const Node *node, const TString *name) {
  return keyval(node).gc == (const GCObject *)name && keyisshrstr(node);
}

/* luaH_getshortstr with no loop, at which fuel would be checked. NULL if the chain is too long to tell. */
ALWAYS_INLINE TValue *find_name(const Table *table, const TString *name) {
  Node *node = hashstr(table, name);
#pragma unroll
  for (int probe = 0; probe < 3; probe++) {
    if (holds_name(node, name)) return gval(node);
    if (gnext(node) == 0) return (TValue *)&absentkey;
    node += gnext(node);
  }
  return NULL;
}

/* The first two cases of luaH_getint: a place in the array part, or NULL. */
ALWAYS_INLINE TValue *find_position(Table *table, lua_Integer position) {
  lua_Unsigned index = l_castS2U(position) - 1, limit = table->alimit;
  if (l_unlikely(index >= limit)) {
    if (isrealasize(table) || (index & ~(limit - 1)) >= limit) return NULL;
    table->alimit = cast_uint(position);
  }
  __builtin_assume(&table->array[index] != NULL);
  return &table->array[index];
}

/* luaH_getn, where it would not search. Otherwise -1. */
ALWAYS_INLINE lua_Integer known_length(const Table *table) {
  unsigned limit = table->alimit;
  if (limit > 0 && isempty(&table->array[limit - 1])) return -1;
  int is_border = limitequalsasize(table) ? isdummy(table) : isempty(&table->array[limit]);
  return is_border ? (lua_Integer)limit : -1;
}

ALWAYS_INLINE lua_Integer length_of(Table *table) {
  lua_Integer length = known_length(table);
  return length >= 0 ? length : (lua_Integer)luaH_getn(table);
}

/* `object[key]` through any tables that are an `__index`. False if it takes a call, or is an error. */
NEVER_INLINE int get_slowly(lua_State *L, const TValue *object, const TValue *key, StkId result) {
  for (int depth = 0; depth < 100; depth++) {
    Table *metatable = ttisstring(object) ? G(L)->mt[LUA_TSTRING] : NULL;
    if (ttistable(object)) {
      Table *table = hvalue(object);
      const TValue *value = ttisshrstring(key) ? luaH_getshortstr(table, tsvalue(key))
                            : ttisinteger(key) ? luaH_getint(table, ivalue(key))
                                               : luaH_get(table, key);
      metatable = table->metatable;
      if (!isempty(value)) {
        setobj2s(L, result, value);
        return 1;
      }
      if (lacks(metatable, TM_INDEX)) {
        setnilvalue(s2v(result));
        return 1;
      }
    }
    if (!metatable) break;
    object = luaH_getshortstr(metatable, G(L)->tmname[TM_INDEX]);
  }
  return 0;
}

/* The node for a new name, as luaH_newkey finds it. NULL, with nothing changed, where that is needed. */
ALWAYS_INLINE Node *node_for(Table *table, const TString *name) {
  Node *main = hashstr(table, name);
  if (isdummy(table)) return NULL;
  if (isempty(gval(main))) return main;
  Node *spare = keyisshrstr(main) ? getfreepos(table) : NULL;
  if (!spare) return NULL;
  Node *other = hashstr(table, keystrval(main));
  if (other == main) {
    if (gnext(main) != 0) gnext(spare) = main + gnext(main) - spare;
    gnext(main) = spare - main;
    return spare;
  }
  while (other + gnext(other) != main) other += gnext(other);
  gnext(other) = spare - other;
  *spare = *main;
  if (gnext(main) != 0) gnext(spare) += main - spare;
  gnext(main) = 0;
  return main;
}

ALWAYS_INLINE void fill_node(lua_State *L, Node *node, TString *name, const TValue *value) {
  keytt(node) = ctb(LUA_VSHRSTR);
  keyval(node).gc = obj2gco(name);
  setobj2t(L, gval(node), value);
}

ALWAYS_INLINE void give_nodes(lua_State *L, Table *table, int log_size) {
  Node *nodes = luaM_newvector(L, 1u << log_size, Node), *end = nodes + (1u << log_size);
  for (Node *node = nodes; node != end; node++) {
    setempty(gval(node));
    setnilkey(node);
    gnext(node) = 0;
  }
  table->node = nodes;
  table->lsizenode = log_size;
  table->lastfree = end;
}

/* Up to this size, what `rehash` spends on counting keys is most of its cost. */
#define SMALL_TABLE 64

ALWAYS_INLINE int ceiling_log(unsigned size) { return size <= 1 ? 0 : 32 - __builtin_clz(size - 1); }

/* `rehash` for one more name, if the table is small, is full, and has only names. */
ALWAYS_INLINE int grow_for_name(lua_State *L, Table *table) {
  unsigned size = allocsizenode(table);
  Node *old = table->node;
  if (table->alimit != 0 || size > SMALL_TABLE) return 0;
  for (unsigned index = 0; index < size; index++)
    if (!keyisshrstr(&old[index]) || isempty(gval(&old[index]))) return 0;
  give_nodes(L, table, ceiling_log(size + 1));
  for (Node *node = old; node != old + size; node++)
    /* An emergency collection may have emptied part of a weak table. */
    if (!isempty(gval(node))) fill_node(L, node_for(table, keystrval(node)), keystrval(node), gval(node));
  if (size) luaM_freearray(L, old, size);
  return 1;
}

/* `rehash` for the position just past the end, if the table is a list with no holes. */
ALWAYS_INLINE TValue *grow_for_position(lua_State *L, Table *table, lua_Integer position) {
  unsigned size = table->alimit;
  if (!isdummy(table) || !limitequalsasize(table) || position != size + 1 || size >= 1u << 26) return NULL;
  for (unsigned index = 0; index < size; index++)
    if (isempty(&table->array[index])) return NULL;
  unsigned new_size = 1u << ceiling_log(size + 1);
  TValue *array = size ? luaM_saferealloc_(L, table->array, size * sizeof *array, new_size * sizeof *array)
                       : luaM_new(L, TValue);
  for (unsigned index = size; index < new_size; index++) setempty(&array[index]);
  table->array = array;
  table->alimit = new_size;
  setrealasize(table);
  return &array[size];
}

/* A raw `table[name] = value`, for a name that the table does not have. It may raise. */
NEVER_INLINE void add_name(lua_State *L, Table *table, const TValue *key, TValue *value) {
  if (ttisnil(value)) return;
  Node *node = node_for(table, tsvalue(key));
  if (!node && grow_for_name(L, table)) node = node_for(table, tsvalue(key));
  if (node) fill_node(L, node, tsvalue(key), value);
  else luaH_newkey(L, table, key, value);
  invalidateTMcache(table);
  luaC_barrierback(L, obj2gco(table), key);
  luaC_barrierback(L, obj2gco(table), value);
}

/* `table[key] = value`. False if that may take a metamethod. It may raise. */
NEVER_INLINE int set_slowly(lua_State *L, Table *table, const TValue *key, TValue *value) {
  const TValue *slot = ttisinteger(key) ? luaH_getint(table, ivalue(key)) : luaH_get(table, key), *added;
  if (isempty(slot) && !lacks(table->metatable, TM_NEWINDEX)) return 0;
  if (isabstkey(slot) && ttisinteger(key) && !ttisnil(value) && (added = grow_for_position(L, table, ivalue(key))))
    slot = added;
  luaH_finishset(L, table, key, slot, value);
  invalidateTMcache(table);
  luaC_barrierback(L, obj2gco(table), value);
  return 1;
}

/* OP_NEWTABLE, for sizes that fit the instruction. */
NEVER_INLINE void new_table(lua_State *L, StkId result, int log_nodes_plus_one, unsigned items) {
  L->top.p = result + 1;
  Table *table = luaH_new(L);
  sethvalue2s(L, result, table);
  if (log_nodes_plus_one) give_nodes(L, table, log_nodes_plus_one - 1);
  if (items) {
    TValue *array = luaM_newvector(L, items, TValue);
    for (unsigned index = 0; index < items; index++) setempty(&array[index]);
    table->array = array;
    table->alimit = items;
  }
  luaC_checkGC(L);
}

/* OP_SETLIST: the `count` values above `list` follow the first `before` of that table. */
NEVER_INLINE void set_list(lua_State *L, StkId list, unsigned before, unsigned count) {
  Table *table = hvalue(s2v(list));
  if (before + count > luaH_realasize(table)) luaH_resizearray(L, table, before + count);
  for (; count > 0; count--) {
    const TValue *value = s2v(list + count);
    setobj2t(L, &table->array[before + count - 1], value);
    luaC_barrierback(L, obj2gco(table), value);
  }
}

/* A value's last four bytes are padding. In a `for` loop's control variable, they say where `next` stood. */
#define last_node(control) (((unsigned *)(control))[3])

/* One step of `next` for the loop whose state starts at `loop`. False if it would raise. */
ALWAYS_INLINE int next_entry(lua_State *L, StkId loop) {
  _Static_assert(sizeof(StackValue) == 16 && offsetof(StackValue, tbclist.delta) < 12, "see last_node");
  Table *table = hvalue(s2v(loop + 1));
  TValue *control = s2v(loop + 2);
  unsigned size = luaH_realasize(table), nodes = sizenode(table);
  unsigned index = ttisinteger(control) ? arrayindex(ivalue(control)) : 0, at = 0;
  if (ttisnil(control) || index - 1u < size) {
    for (; index < size; index++) {
      if (isempty(&table->array[index])) continue;
      setivalue(s2v(loop + 4), index + 1);
      setobj2s(L, loop + 5, &table->array[index]);
      return 1;
    }
  } else {
    at = last_node(control) & (nodes - 1);
    if (!ttisshrstring(control) || !holds_name(gnode(table, at), tsvalue(control))) {
      const TValue *slot = getgeneric(table, control, 1);
      if (isabstkey(slot)) return 0;
      at = nodefromval(slot) - gnode(table, 0);
    }
    at++;
  }
  for (; at < nodes; at++) {
    Node *node = gnode(table, at);
    if (isempty(gval(node))) continue;
    last_node(control) = at;
    getnodekey(L, s2v(loop + 4), node);
    setobj2s(L, loop + 5, gval(node));
    return 1;
  }
  setnilvalue(s2v(loop + 4));
  return 1;
}
