/*
** The usual case of the API functions that Lua's libraries call most, inlined into those libraries.
** Any other case goes to the function itself.
*/

ALWAYS_INLINE TValue *value_at(lua_State *L, int index) {
  [[clang::always_inline]] return index2value(L, index);
}

ALWAYS_INLINE const char *text_of(const TValue *string, size_t *length) {
  if (length) *length = tsslen(tsvalue(string));
  return getstr(tsvalue(string));
}

ALWAYS_INLINE const char *quick_tolstring(lua_State *L, int index, size_t *length) {
  const TValue *value = value_at(L, index);
  if (l_likely(ttisstring(value))) return text_of(value, length);
  /* A copy, so that the caller's variable can stay in a register. */
  size_t converted;
  const char *text = lua_tolstring(L, index, &converted);
  if (length) *length = converted;
  return text;
}

ALWAYS_INLINE const char *quick_checklstring(lua_State *L, int index, size_t *length) {
  if (l_unlikely(!ttisstring(value_at(L, index)))) luaL_checklstring(L, index, NULL);
  return text_of(value_at(L, index), length);
}

ALWAYS_INLINE lua_Integer quick_checkinteger(lua_State *L, int index) {
  const TValue *value = value_at(L, index);
  [[clang::noinline]] return l_likely(ttisinteger(value)) ? ivalue(value) : luaL_checkinteger(L, index);
}

ALWAYS_INLINE lua_Integer quick_optinteger(lua_State *L, int index, lua_Integer otherwise) {
  return ttisnil(value_at(L, index)) ? otherwise : quick_checkinteger(L, index);
}

/* The place of a value that is in the array part of a table, or NULL. */
ALWAYS_INLINE TValue *array_item(const TValue *table, lua_Integer position) {
  if (!ttistable(table) || l_castS2U(position) - 1 >= hvalue(table)->alimit) return NULL;
  TValue *item = &hvalue(table)->array[position - 1];
  return isempty(item) ? NULL : item;
}

ALWAYS_INLINE int quick_geti(lua_State *L, int index, lua_Integer position) {
  const TValue *item = array_item(value_at(L, index), position);
  if (l_unlikely(!item)) return lua_geti(L, index, position);
  setobj2s(L, L->top.p, item);
  L->top.p++;
  return ttype(item);
}

ALWAYS_INLINE void quick_seti(lua_State *L, int index, lua_Integer position) {
  const TValue *table = value_at(L, index);
  TValue *item = array_item(table, position);
  if (l_unlikely(!item)) return lua_seti(L, index, position);
  const TValue *value = s2v(--L->top.p);
  luaV_finishfastset(L, table, item, value);
}

ALWAYS_INLINE int quick_compare(lua_State *L, int left, int right, int operator) {
  const TValue *a = value_at(L, left), *b = value_at(L, right);
  if (operator == LUA_OPLT && rawtt(a) == rawtt(b)) {
    if (ttisinteger(a)) return ivalue(a) < ivalue(b);
    if (ttisfloat(a)) return fltvalue(a) < fltvalue(b);
    if (ttisstring(a)) return order_of(tsvalue(a), tsvalue(b)) < 0;
  }
  return lua_compare(L, left, right, operator);
}

ALWAYS_INLINE void quick_checkstack(lua_State *L, int room, const char *message) {
  if (l_unlikely(L->ci->top.p - L->top.p <= room)) luaL_checkstack(L, room, message);
}

ALWAYS_INLINE void quick_addlstring(luaL_Buffer *buffer, const char *text, size_t length) {
  if (l_unlikely(buffer->size - buffer->n < length)) return luaL_addlstring(buffer, text, length);
  memcpy(buffer->b + buffer->n, text, length);
  buffer->n += length;
}

ALWAYS_INLINE void quick_addvalue(luaL_Buffer *buffer) {
  const TValue *value = s2v(buffer->L->top.p - 1);
  if (!ttisstring(value) || buffer->size - buffer->n < tsslen(tsvalue(value))) return luaL_addvalue(buffer);
  quick_addlstring(buffer, getstr(tsvalue(value)), tsslen(tsvalue(value)));
  buffer->L->top.p--;
}

/* The libraries mark nothing to be closed, except that a buffer does once it has outgrown the C stack. */
ALWAYS_INLINE void quick_pop(lua_State *L, int count) {
  if (l_unlikely(L->tbclist.p >= L->top.p - count)) return lua_settop(L, -count - 1);
  L->top.p -= count;
}

#define lua_tolstring quick_tolstring
#define luaL_checklstring quick_checklstring
#define luaL_checkinteger quick_checkinteger
#define luaL_optinteger quick_optinteger
#define lua_geti quick_geti
#define lua_seti quick_seti
#define lua_compare quick_compare
#define luaL_checkstack quick_checkstack
#define luaL_addlstring quick_addlstring
#define luaL_addvalue quick_addvalue
#undef lua_pop
#define lua_pop quick_pop
