/*
** The usual case of the library functions that are called most, served with no frame and no API calls.
** Each gives what the function itself would, or declines before it has changed anything.
*/

typedef enum {
  NOT_BUILTIN,
  /* These allocate nothing, and are part of the interpreter's loop. */
  TYPE, BYTE, FLOOR, ABS, SQRT, MIN, MAX, ASSERT, SELECT,
  /* These are a call away. */
  PAIRS, IPAIRS, SETMETATABLE, GETMETATABLE, RAWGET, TOSTRING, SUB, CHAR, INSERT, REMOVE, WRITE,
} Builtin;

/* A function's address is its index in the module's table, and so a small number. */
static unsigned char builtin_by_address[4096];
static TString *type_names[LUA_NUMTYPES], *name_of_metatable, *name_of_pairs, *name_of_tostring, *name_of_output;

static TString *lasting_string(lua_State *L, const char *text) {
  TString *string = luaS_new(L, text);
  /* A reserved word is there already, and is never collected. */
  if (G(L)->allgc == obj2gco(string)) luaC_fix(L, obj2gco(string));
  return string;
}

/* For a state that has only just been made. */
static void prepare_builtins(lua_State *L) {
  /* Volatile, or the compiler would fold each function into a memory address, and get that wrong. */
  const volatile lua_CFunction functions[] = {
    [TYPE] = luaB_type, [BYTE] = str_byte, [FLOOR] = math_floor, [ABS] = math_abs, [SQRT] = math_sqrt,
    [MIN] = math_min, [MAX] = math_max, [ASSERT] = luaB_assert, [SELECT] = luaB_select,
    [PAIRS] = luaB_pairs, [IPAIRS] = luaB_ipairs, [SETMETATABLE] = luaB_setmetatable,
    [GETMETATABLE] = luaB_getmetatable, [RAWGET] = luaB_rawget, [TOSTRING] = luaB_tostring,
    [SUB] = str_sub, [CHAR] = str_char, [INSERT] = tinsert, [REMOVE] = tremove, [WRITE] = io_write,
  };
  for (size_t builtin = TYPE; builtin < sizeof functions / sizeof *functions; builtin++)
    if ((uintptr_t)functions[builtin] < sizeof builtin_by_address)
      builtin_by_address[(uintptr_t)functions[builtin]] = builtin;
  for (int type = 0; type < LUA_NUMTYPES; type++) type_names[type] = lasting_string(L, ttypename(type));
  name_of_metatable = lasting_string(L, "__metatable");
  name_of_pairs = lasting_string(L, "__pairs");
  name_of_tostring = lasting_string(L, "__tostring");
  name_of_output = lasting_string(L, IO_OUTPUT);
}

ALWAYS_INLINE Builtin builtin_at(const TValue *function) {
  uintptr_t address = (uintptr_t)val_(function).f;
  return ttislcf(function) && address < sizeof builtin_by_address ? builtin_by_address[address] : NOT_BUILTIN;
}

ALWAYS_INLINE int may_have(const Table *metatable, const TString *name) {
  const TValue *field = metatable ? find_name(metatable, name) : &absentkey;
  return !field || !isempty(field);
}

static int has_tostring(lua_State *L, int type) { return may_have(G(L)->mt[type], name_of_tostring); }

/* Whether `a < b`; -1 unless both are integers or both are floats. */
ALWAYS_INLINE int is_less(const TValue *a, const TValue *b) {
  if (ttisinteger(a) && ttisinteger(b)) return ivalue(a) < ivalue(b);
  return ttisfloat(a) && ttisfloat(b) ? fltvalue(a) < fltvalue(b) : -1;
}

/* Leaves one result in the function's place, for a caller that wants one, none or all. */
ALWAYS_INLINE int call_in_place(lua_State *L, Builtin builtin, StkId function, int count, int wanted) {
  TValue *result = s2v(function);
  const TValue *first = s2v(function + 1), *second = s2v(function + 2), *chosen;
  lua_Integer integer;
  int less;
  if (count == 0 || wanted > 1) return 0;
  switch (builtin) {
    case TYPE:
      val_(result).gc = obj2gco(type_names[ttype(first)]);
      settt_(result, ctb(LUA_VSHRSTR));
      return 1;
    case BYTE:
      if (!ttisstring(first) || count > 2 || (count == 2 && !ttisinteger(second))) return 0;
      integer = count == 2 ? ivalue(second) : 1;
      if (l_castS2U(integer) - 1 >= tsslen(tsvalue(first))) return 0;
      setivalue(result, uchar(getstr(tsvalue(first))[integer - 1]));
      return 1;
    case FLOOR:
      if (ttisinteger(first)) integer = ivalue(first);
      else if (!ttisfloat(first) || !lua_numbertointeger(floor(fltvalue(first)), &integer)) return 0;
      setivalue(result, integer);
      return 1;
    case ABS:
      if (ttisfloat(first)) setfltvalue(result, fabs(fltvalue(first)))
      else if (ttisinteger(first)) setivalue(result, ivalue(first) < 0 ? intop(-, 0, ivalue(first)) : ivalue(first))
      else return 0;
      return 1;
    case SQRT:
      if (!ttisnumber(first)) return 0;
      setfltvalue(result, sqrt(nvalue(first)));
      return 1;
    case MIN:
    case MAX:
      if (count < 2 || count > 3) return 0;
      chosen = first;
#pragma unroll
      for (int argument = 2; argument <= 3; argument++) {
        if (argument > count) break;
        const TValue *other = s2v(function + argument);
        if ((less = builtin == MIN ? is_less(other, chosen) : is_less(chosen, other)) < 0) return 0;
        if (less) chosen = other;
      }
      break;
    case ASSERT:
      if (l_isfalse(first) || (wanted == LUA_MULTRET && count > 1)) return 0;
      chosen = first;
      break;
    case SELECT:
      if (ttisshrstring(first) && *getstr(tsvalue(first)) == '#') {
        setivalue(result, count - 1);
        return 1;
      }
      if (!ttisinteger(first) || wanted != 1 || l_castS2U(ivalue(first)) - 1 >= cast_uint(count - 1)) return 0;
      chosen = s2v(function + 1 + ivalue(first));
      break;
    default:
      return 0;
  }
  setobj(L, result, chosen);
  return 1;
}

ALWAYS_INLINE int leave_string(lua_State *L, StkId function, const char *text, size_t length) {
  TString *string = luaS_newlstr(L, text, length);
  setsvalue2s(L, function, string);
  return 1;
}

ALWAYS_INLINE int leave_iterator(StkId function, lua_CFunction step) {
  setfvalue(s2v(function), step);
  return 3;
}

/* Leaves the results from the function's place up, and gives their number; -1 to decline. */
ALWAYS_INLINE int call_directly(lua_State *L, Builtin builtin, StkId function, int count) {
  TValue *result = s2v(function), *first = s2v(function + 1), *second = s2v(function + 2);
  const TValue *third = s2v(function + 3);
  if (count == 0) return -1;
  Table *table = ttistable(first) ? hvalue(first) : NULL;
  switch (builtin) {
    case PAIRS:
      if (!table || may_have(table->metatable, name_of_pairs)) return -1;
      setnilvalue(second);
      return leave_iterator(function, luaB_next);
    case IPAIRS:
      setivalue(second, 0);
      return leave_iterator(function, ipairsaux);
    case SETMETATABLE:
      if (!table || table->metatable || count < 2 || !ttistable(second)) return -1;
      table->metatable = hvalue(second);
      luaC_objbarrier(L, table, hvalue(second));
      if (!lacks(hvalue(second), TM_GC)) luaC_checkfinalizer(L, obj2gco(table), hvalue(second));
      sethvalue(L, result, table);
      return 1;
    case GETMETATABLE:
      if (!table || may_have(table->metatable, name_of_metatable)) return -1;
      if (table->metatable) sethvalue(L, result, table->metatable)
      else setnilvalue(result);
      return 1;
    case RAWGET: {
      if (!table || count < 2) return -1;
      const TValue *value = luaH_get(table, second);
      if (isempty(value)) setnilvalue(result);
      else setobj(L, result, value);
      return 1;
    }
    case TOSTRING:
      if ((!ttisstring(first) && !ttisnumber(first)) || has_tostring(L, ttype(first))) return -1;
      if (ttisnumber(first)) luaO_tostring(L, first);
      setobj(L, result, first);
      return 1;
    case SUB: {
      if (!ttisstring(first) || count < 2 || !ttisinteger(second) || (count > 2 && !ttisinteger(third))) return -1;
      size_t length = tsslen(tsvalue(first)), start = posrelatI(ivalue(second), length);
      lua_Integer end = count > 2 ? ivalue(third) : -1;
      end = end < 0 ? end + length + 1 : end < length ? end : length;
      if (start > end) return leave_string(L, function, "", 0);
      return leave_string(L, function, getstr(tsvalue(first)) + start - 1, end - start + 1);
    }
    case CHAR:
      if (count != 1 || !ttisinteger(first) || l_castS2U(ivalue(first)) > UCHAR_MAX) return -1;
      return leave_string(L, function, &(char){ivalue(first)}, 1);
    case INSERT: {
      if (!table || count != 2 || !lacks(table->metatable, TM_LEN) || !lacks(table->metatable, TM_NEWINDEX)) return -1;
      setivalue(result, intop(+, length_of(table), 1));
      TValue *slot = find_position(table, ivalue(result));
      if (slot) luaV_finishfastset(L, first, slot, second)
      else set_slowly(L, table, result, second);
      return 0;
    }
    case REMOVE: {
      if (!table || count != 1 || !lacks(table->metatable, TM_LEN)) return -1;
      TValue *last = array_item(first, known_length(table));
      if (!last) return -1;
      setobj(L, result, last);
      setnilvalue(last);
      return 1;
    }
    case WRITE: {
      const TValue *file = find_name(hvalue(&G(L)->l_registry), name_of_output);
      if (!file || !ttisfulluserdata(file)) return -1;
      const LStream *stream = (LStream *)getudatamem(uvalue(file));
      if (isclosed(stream) || !add_to_batch(stream->f, function + 1, L->top.p)) return -1;
      setobj(L, result, file);
      return 1;
    }
    default:
      return -1;
  }
}
