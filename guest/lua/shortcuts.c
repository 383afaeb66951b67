/*
** Common cases that the VM finishes without a call, which under fuel is dear. Each gives what
** the general path would, or declines and leaves it to that path.
*/

static int luaB_next(lua_State *L);
static int ipairsaux(lua_State *L);

/* A method in the table that is the `__index` of a table's or a string's metatable, or NULL. */
static inline __attribute__((always_inline)) const TValue *inherited(lua_State *L, const TValue *object,
                                                                     TString *name) {
  Table *meta = ttistable(object)    ? hvalue(object)->metatable
                : ttisstring(object) ? G(L)->mt[LUA_TSTRING]
                                     : NULL;
  if (meta == NULL || name->tt != LUA_VSHRSTR) return NULL;
  const TValue *index = luaH_getshortstr(meta, G(L)->tmname[TM_INDEX]);
  if (!ttistable(index)) return NULL;
  const TValue *method = luaH_getshortstr(hvalue(index), name);
  return isempty(method) ? NULL : method;
}

/* One step of `pairs` or `ipairs`, for a generic `for` whose state starts at `loop`. */
static inline __attribute__((always_inline)) int iterate(lua_State *L, StkId loop, int variables) {
  if (!ttislcf(s2v(loop)) || !ttistable(s2v(loop + 1)) || variables > 2) return 0;
  Table *table = hvalue(s2v(loop + 1));
  const TValue *control = s2v(loop + 2);
  if (fvalue(s2v(loop)) == luaB_next) {
    /* `next` raises for a key that is not in the table. Only the general path raises. */
    unsigned size = luaH_realasize(table);
    unsigned index = ttisinteger(control) ? arrayindex(ivalue(control)) : 0;
    if (!ttisnil(control) && index - 1u >= size) {
      const TValue *slot = ttisshrstring(control) ? luaH_getshortstr(table, tsvalue(control))
                                                  : getgeneric(table, control, 1);
      if (isabstkey(slot)) return 0;
      index = cast_uint(nodefromval(slot) - gnode(table, 0)) + 1 + size;
    }
    for (; index < size; index++) {
      if (isempty(&table->array[index])) continue;
      setivalue(s2v(loop + 4), index + 1);
      setobj2s(L, loop + 5, &table->array[index]);
      return 1;
    }
    for (index -= size; cast_int(index) < sizenode(table); index++) {
      Node *node = gnode(table, index);
      if (isempty(gval(node))) continue;
      getnodekey(L, s2v(loop + 4), node);
      setobj2s(L, loop + 5, gval(node));
      return 1;
    }
    setnilvalue(s2v(loop + 4));
    return 1;
  }
  if (fvalue(s2v(loop)) != ipairsaux || !ttisinteger(control)) return 0;
  lua_Unsigned index = l_castS2U(ivalue(control));
  if (index >= table->alimit || isempty(&table->array[index])) return 0;
  setivalue(s2v(loop + 4), index + 1);
  setobj2s(L, loop + 5, &table->array[index]);
  return 1;
}
