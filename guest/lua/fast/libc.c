/*
** Quicker stand-ins for the libc functions that Lua leans on. wasi-libc's go a byte at a time,
** through calls.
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
