/*
** Quicker stand-ins for the libc functions that Lua leans on. wasi-libc's go a byte at a time
** through calls, and do floating-point conversion in software 128-bit arithmetic.
*/

#include <wasm_simd128.h>

/* The C locale is the only one. */
#undef islower
#undef isupper
#undef isalpha
#undef isdigit
#undef isspace
#define islower(c) ((unsigned)(c) - 'a' < 26)
#define isupper(c) ((unsigned)(c) - 'A' < 26)
#define isalpha(c) islower((c) | 32)
#define isdigit(c) ((unsigned)(c) - '0' < 10)
static inline int ascii_space(int c) { return c == ' ' || (unsigned)c - '\t' < 5; }
static inline int ascii_alnum(int c) { return isalpha(c) || isdigit(c); }
static inline int ascii_lower(int c) { return isupper(c) ? c | 32 : c; }
static inline int ascii_upper(int c) { return islower(c) ? c & ~32 : c; }
#define isspace ascii_space
#define isalnum ascii_alnum
#define tolower ascii_lower
#define toupper ascii_upper
#define strcoll strcmp

/* For Lua's patterns: the classes that each character is in, and the class that each letter names. */
static uint16_t classes_of[256], class_named[256];

static __attribute__((constructor)) void fill_classes(void) {
  for (int c = 0; c < 256; c++) {
    int member[] = {isalpha(c), iscntrl(c), isdigit(c), isgraph(c), islower(c), ispunct(c),
                    isspace(c), isupper(c), isalnum(c), isxdigit(c), c == 0};
    for (int n = 0; n < 11; n++) {
      int letter = "acdglpsuwxz"[n];
      classes_of[c] |= (member[n] != 0) << n;
      class_named[letter] = class_named[toupper(letter)] = 1 << n;
    }
  }
}

static inline int in_class(int c, int letter) {
  if (!class_named[letter]) return c == letter;
  return ((classes_of[c] & class_named[letter]) != 0) == islower(letter);
}

/* With a constant set, as all of Lua's are, the compiler turns this test into a bit mask. */
static inline __attribute__((always_inline)) size_t span(const char *text, const char *set, int inside) {
  size_t length = 0;
  while (text[length] && (__builtin_strchr(set, text[length]) != NULL) == inside) length++;
  return length;
}
static inline __attribute__((always_inline)) char *first_of(const char *text, const char *set) {
  text += span(text, set, 0);
  return *text ? (char *)text : NULL;
}
#define strspn(text, set) span(text, set, 1)
#define strpbrk first_of

/* wasm's memory.copy is a call into the host, which costs more than a short copy. */
static inline void copy_short(char *to, const char *from, size_t size) {
  if (size > 32) {
    __builtin_memcpy(to, from, size);
  } else if (size >= 16) {
    __builtin_memcpy(to, from, 16);
    __builtin_memcpy(to + size - 16, from + size - 16, 16);
  } else if (size >= 8) {
    __builtin_memcpy(to, from, 8);
    __builtin_memcpy(to + size - 8, from + size - 8, 8);
  } else if (size >= 4) {
    __builtin_memcpy(to, from, 4);
    __builtin_memcpy(to + size - 4, from + size - 4, 4);
  } else if (size > 0) {
    to[0] = from[0], to[size / 2] = from[size / 2], to[size - 1] = from[size - 1];
  }
}
#define memcpy(to, from, size) copy_short((char *)(to), (const char *)(from), size)

/* For string.rep. Each copy doubles what is there, since under fuel a step costs far more than a byte. */
static void fill_repeating(char *to, size_t size, const char *text, size_t length, const char *between, size_t gap) {
  memcpy(to, text, length);
  if (size == length) return;
  memcpy(to + length, between, gap);
  for (size_t done = length + gap, count; done < size; done += count) {
    count = done < size - done ? done : size - done;
    memcpy(to + done, to, count);
  }
}

/* These two replace libc's for the whole guest. */

int memcmp(const void *left, const void *right, size_t size) {
  const unsigned char *a = left, *b = right;
  for (; size >= 16 && !wasm_v128_any_true(wasm_v128_load(a) ^ wasm_v128_load(b)); size -= 16)
    a += 16, b += 16;
  for (; size > 0; size--, a++, b++)
    if (*a != *b) return *a - *b;
  return 0;
}

void *memchr(const void *bytes, int wanted, size_t size) {
  const unsigned char *at = bytes;
  v128_t copies = wasm_i8x16_splat(wanted);
  /* libc passes a size beyond the end of a terminated string, so blocks stay aligned. */
  for (; size > 0; size--, at++) {
    while (size > 16 && (uintptr_t)at % 16 == 0 && !wasm_v128_any_true(wasm_i8x16_eq(wasm_v128_load(at), copies)))
      at += 16, size -= 16;
    if (*at == (unsigned char)wanted) return (void *)at;
  }
  return NULL;
}

/* From src/libc/numbers.rs. */
int airsl_format_float(char *buffer, size_t size, double value, int precision, int conversion);
double airsl_parse_float(const char *text, char **end);

static int format_integer(char *buffer, size_t size, const char *format, long long value) {
  if (strcmp(format, "%lld") != 0) return snprintf(buffer, size, format, value);
  char digits[21], *first = digits + sizeof digits;
  unsigned long long rest = value < 0 ? 0 - (unsigned long long)value : (unsigned long long)value;
  *--first = '\0';
  do *--first = '0' + rest % 10; while (rest /= 10);
  if (value < 0) *--first = '-';
  memcpy(buffer, first, digits + sizeof digits - first);
  return digits + sizeof digits - first - 1;
}

/* Takes `%[width][.precision]` and `e`, `f` or `g`; flags and other forms go to libc. */
static int format_float(char *buffer, size_t size, const char *format, double value) {
  const char *at = format + 1;
  int width = 0, precision = 6;
  if (*at != '0')
    while (isdigit(*at)) width = width * 10 + *at++ - '0';
  if (*at == '.')
    for (precision = 0, at++; isdigit(*at);) precision = precision * 10 + *at++ - '0';
  if (*at < 'e' || *at > 'g' || at[1] || !isfinite(value)) return snprintf(buffer, size, format, value);
  int length = airsl_format_float(buffer, size, value, precision, *at);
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
