/* Numbers to and from text, as `printf` and `strtod` do it. wasi-libc's use 128-bit floats, in software. */

/* From src/libc/numbers.rs. */
int airsl_format_float(char *buffer, size_t size, double value, int precision, int conversion);
double airsl_parse_float(const char *text, char **end);

/* Writes the digits so that they end at `end`, and gives their start. */
static inline char *digits_before(char *end, unsigned long long number) {
  for (; number > UINT32_MAX; number /= 10) *--end = '0' + number % 10;
  uint32_t rest = number;
  do *--end = '0' + rest % 10; while (rest /= 10);
  return end;
}

static inline char *integer_before(char *end, long long value) {
  char *first = digits_before(end, value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value);
  if (value < 0) *--first = '-';
  return first;
}

static inline int format_integer(char *buffer, size_t size, const char *format, long long value) {
  if (__builtin_strcmp(format, "%lld") != 0) return snprintf(buffer, size, format, value);
  char digits[21] = {0}, *first = integer_before(digits + sizeof digits - 1, value);
  memcpy(buffer, first, digits + sizeof digits - first);
  return digits + sizeof digits - first - 1;
}

#define MOST_DECIMALS 19
#define NO_FIT UINT64_MAX

static const uint64_t powers_of_ten[MOST_DECIMALS + 1] = {
  1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
};

/* The magnitude of a float, times ten to the `decimals`, rounded exactly, with a tie going to the even side. */
static uint64_t scaled(uint64_t bits, int decimals) {
  int shift = 1075 - (int)(bits >> 52 & 0x7ff);
  if (bits << 1 == 0) return 0;
  if (shift < 1 || shift > 127 || decimals < 0 || decimals > MOST_DECIMALS) return NO_FIT;
  unsigned __int128 exact = (unsigned __int128)(bits << 12 >> 12 | 1ull << 52) * powers_of_ten[decimals];
  unsigned __int128 whole = exact >> shift, rest = exact << (128 - shift), half = (unsigned __int128)1 << 127;
  whole += rest > half || (rest == half && whole & 1);
  return whole >> 64 ? NO_FIT : (uint64_t)whole;
}

/* `conversion` is `e`, `f` or `g`, and `value` is finite. Numbers of everyday size need only integer arithmetic. */
static int write_float(char *buffer, size_t size, double value, int precision, int conversion) {
  uint64_t bits = __builtin_bit_cast(uint64_t, value), digits = NO_FIT;
  int decimals = precision;
  if (conversion == 'f' && decimals <= MOST_DECIMALS) {
    digits = scaled(bits, decimals);
  } else if (conversion == 'g' && precision > 0 && precision < MOST_DECIMALS) {
    /* The power of ten, or one less. 1233 / 4096 is the logarithm of two. */
    int exponent = value == 0 ? 0 : ((int)(bits >> 52 & 0x7ff) - 1023) * 1233 >> 12;
    digits = scaled(bits, decimals = precision - 1 - exponent);
    if (digits != NO_FIT && digits >= powers_of_ten[precision]) digits = scaled(bits, --decimals);
    /* Below that, `%g` writes an exponent. */
    if (precision - 1 - decimals < -4) digits = NO_FIT;
    for (; digits % 10 == 0 && decimals > 0; decimals--) digits /= 10;
  }
  if (digits == NO_FIT) return airsl_format_float(buffer, size, value, precision, conversion);
  char text[2 * MOST_DECIMALS + 4], *end = text + sizeof text - 1, *first = end;
  *end = '\0';
  for (int place = 0; place < decimals; place++, digits /= 10) *--first = '0' + digits % 10;
  if (decimals > 0) *--first = '.';
  first = digits_before(first, digits);
  if (signbit(value)) *--first = '-';
  memcpy(buffer, first, end - first + 1);
  return end - first;
}

/* Takes `%[width][.precision]` and `e`, `f` or `g`; flags and other forms go to libc. */
static inline int format_float(char *buffer, size_t size, const char *format, double value) {
  const char *at = format + 1;
  int width = 0, precision = 6;
  if (*at != '0')
    while (isdigit(*at)) width = width * 10 + *at++ - '0';
  if (*at == '.')
    for (precision = 0, at++; isdigit(*at);) precision = precision * 10 + *at++ - '0';
  if (*at < 'e' || *at > 'g' || at[1] || !isfinite(value)) return snprintf(buffer, size, format, value);
  int length = write_float(buffer, size, value, precision, *at);
  if (length >= width) return length;
  memmove(buffer + width - length, buffer, length + 1);
  memset(buffer, ' ', width - length);
  return width;
}

#undef l_sprintf
#undef lua_str2number
#undef lua_strx2number
#define l_sprintf(buffer, size, format, value) \
  _Generic((value), long long: format_integer, double: format_float, default: snprintf)(buffer, size, format, value)
#define lua_str2number airsl_parse_float
#define lua_strx2number strtod
