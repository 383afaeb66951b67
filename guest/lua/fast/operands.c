/* What the interpreter works out in line. None of it has a loop or a call. */

#define UNKNOWN INT_MIN

/* As a value that lasts until the next call of this. A local one would give the loop a frame in memory. */
ALWAYS_INLINE const TValue *boxed(int integer) {
  static TValue box;
  setivalue(&box, integer);
  return &box;
}

/* For a positive divisor. */
ALWAYS_INLINE lua_Integer floor_quotient(lua_Integer a, lua_Integer b) {
  return a >= 0 ? (lua_Integer)(l_castS2U(a) / l_castS2U(b)) : ~(lua_Integer)(l_castS2U(~a) / l_castS2U(b));
}

ALWAYS_INLINE lua_Integer floor_remainder(lua_Integer a, lua_Integer b) {
  return intop(-, a, intop(*, floor_quotient(a, b), b));
}

ALWAYS_INLINE int is_exact_float(const TValue *value) {
  return ttisfloat(value) || (ttisinteger(value) && l_intfitsf(ivalue(value)));
}

/* As `order_of`, if the first 16 bytes tell. */
ALWAYS_INLINE int first_order(const TString *a, const TString *b) {
  size_t at = __builtin_ctz(differences(getstr(a), getstr(b)) | 1 << 16);
  return at == 16 && tsslen(a) > 16 ? UNKNOWN : order_from(a, b, at);
}

ALWAYS_INLINE int equality(const TValue *a, const TValue *b) {
  if (rawtt(a) != rawtt(b)) {
    if (!ttisnumber(a) || !ttisnumber(b)) return 0;
    return is_exact_float(a) && is_exact_float(b) ? nvalue(a) == nvalue(b) : UNKNOWN;
  }
  if (ttisshrstring(a) || ttisLclosure(a)) return gcvalue(a) == gcvalue(b);
  if (ttisinteger(a)) return ivalue(a) == ivalue(b);
  if (ttype(a) <= LUA_TBOOLEAN) return 1;
  if (ttisfloat(a)) return fltvalue(a) == fltvalue(b);
  if (!ttistable(a)) return UNKNOWN;
  if (hvalue(a) == hvalue(b)) return 1;
  return lacks(hvalue(a)->metatable, TM_EQ) && lacks(hvalue(b)->metatable, TM_EQ) ? 0 : UNKNOWN;
}

/* A method that the object has, or that the `__index` table of its metatable has. Otherwise NULL. */
ALWAYS_INLINE const TValue *find_method(lua_State *L, const TValue *object, const TString *name) {
  const Table *metatable = NULL;
  if (ttistable(object)) {
    const TValue *own = find_name(hvalue(object), name);
    if (!own || !isempty(own)) return own;
    metatable = hvalue(object)->metatable;
  } else if (ttisstring(object)) {
    metatable = G(L)->mt[LUA_TSTRING];
  }
  const TValue *index = metatable ? find_name(metatable, G(L)->tmname[TM_INDEX]) : NULL;
  const TValue *method = index && ttistable(index) ? find_name(hvalue(index), name) : NULL;
  return method && !isempty(method) ? method : NULL;
}

/* Fills the slots from `first` to `last` with nil. False if there are more than three. */
ALWAYS_INLINE int clear_few(StkId first, StkId last) {
  if (last - first > 2) return 0;
  setnilvalue(s2v(first));
  setnilvalue(s2v(first + (last != first)));
  setnilvalue(s2v(last));
  return 1;
}
