/* The items of string.format that are used most, with no format string built for libc to parse again. */

/* Two digits at most, as Lua allows. */
ALWAYS_INLINE int small_number(const char **text) {
  if (!isdigit(**text)) return 0;
  int number = *(*text)++ - '0';
  return isdigit(**text) ? number * 10 + *(*text)++ - '0' : number;
}

static void add_padding(luaL_Buffer *buffer, char filler, int count) {
  while (count-- > 0) luaL_addchar(buffer, filler);
}

static int has_tostring(lua_State *L, int type);

/*
** Adds the argument for `[-0][width][.precision]` and one of `dsxXfg`, and moves `*format` past that.
** False for any other item, and for an argument that would have to be converted.
*/
static int add_plain_item(luaL_Buffer *buffer, const char **format, int argument) {
  const TValue *value = value_at(buffer->L, argument);
  const char *at = *format, *text;
  char flag = *at == '-' || *at == '0' ? *at++ : 0;
  if (*at == '0') return 0;
  int width = small_number(&at), precision = *at == '.' ? (at++, small_number(&at)) : -1;
  /* Room for a sign, fifteen digits, a point and the longest precision. */
  char room[128], *end = room + sizeof room, *first = end;
  size_t length;
  switch (*at) {
    case 's':
      if (!ttisstring(value) || flag == '0' || precision >= 0 || has_tostring(buffer->L, LUA_TSTRING)) return 0;
      text = text_of(value, &length);
      if (at != *format && memchr(text, 0, length)) return 0;
      break;
    case 'd':
      if (!ttisinteger(value) || precision >= 0) return 0;
      text = integer_before(end, ivalue(value));
      length = end - text;
      break;
    case 'x':
    case 'X':
      if (!ttisinteger(value) || precision >= 0) return 0;
      for (lua_Unsigned rest = ivalue(value); rest || first == end; rest >>= 4)
        *--first = (*at == 'x' ? "0123456789abcdef" : "0123456789ABCDEF")[rest & 15];
      text = first;
      length = end - first;
      break;
    case 'f':
    case 'g':
      if (!ttisnumber(value) || !(fabs(nvalue(value)) < 1e15)) return 0;
      length = write_float(room, sizeof room, nvalue(value), precision < 0 ? 6 : precision, *at);
      text = room;
      break;
    default:
      return 0;
  }
  *format = at + 1;
  int padding = length < (size_t)width ? width - (int)length : 0;
  if (padding && flag == '0' && *text == '-') {
    luaL_addchar(buffer, *text++);
    length--;
  }
  if (padding && flag != '-') add_padding(buffer, flag ? '0' : ' ', padding);
  luaL_addlstring(buffer, text, length);
  if (padding && flag == '-') add_padding(buffer, ' ', padding);
  return 1;
}
