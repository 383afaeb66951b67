/* Hashing and comparing strings, with the results that Lua's own code gives. */

/* luaS_hash, unrolled. Under fuel, a loop's own steps cost as much as the hashing. */
ALWAYS_INLINE unsigned hash_short(const char *text, size_t length, unsigned seed) {
  _Static_assert(LUAI_MAXSHORTLEN == 40, "there is a case for each length");
  const unsigned char *bytes = (const unsigned char *)text;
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

/* One bit for each of 16 bytes that differs. Reading past a text is safe: the allocator's own records end the memory. */
ALWAYS_INLINE uint32_t differences(const char *a, const char *b) {
  return wasm_i8x16_bitmask(wasm_i8x16_ne(wasm_v128_load(a), wasm_v128_load(b)));
}

/* Where two texts first differ; `length` or more if they do not. */
ALWAYS_INLINE size_t common_prefix(const char *a, const char *b, size_t length) {
  uint32_t differing = differences(a, b);
  if (differing || length <= 16) return __builtin_ctz(differing | 1 << 16);
  for (size_t at = 16; at < length; at += 16)
    if ((differing = differences(a + at, b + at))) return at + __builtin_ctz(differing);
  return length;
}

ALWAYS_INLINE int same_short(const char *a, const char *b, size_t length) {
  return common_prefix(a, b, length) >= length;
}

/* The order of two strings that are the same before `at`, and differ there unless one has ended. */
ALWAYS_INLINE int order_from(const TString *a, const TString *b, size_t at) {
  size_t a_length = tsslen(a), b_length = tsslen(b);
  if (at < a_length && at < b_length) return (unsigned char)getstr(a)[at] - (unsigned char)getstr(b)[at];
  return (a_length > b_length) - (a_length < b_length);
}

/* l_strcmp. In the C locale, which is the only one, strings are in the order of their bytes. */
ALWAYS_INLINE int order_of(const TString *a, const TString *b) {
  size_t shorter = tsslen(a) < tsslen(b) ? tsslen(a) : tsslen(b);
  return order_from(a, b, common_prefix(getstr(a), getstr(b), shorter));
}
