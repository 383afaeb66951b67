/*
** Lua's patterns, compiled. Lua's own matcher reads the pattern again for each character, and recurses
** for each item. It still serves every pattern that is long, is malformed or has a back-reference, so
** nothing here raises an error.
*/

#define MAX_PATTERN_BYTES 64
#define MAX_ITEMS 30
#define CACHED_PATTERNS 64

typedef union { uint32_t words[8]; v128_t halves[2]; } Set;

typedef enum { ONE, OPTIONAL, GREEDY, LAZY, OPEN, CLOSE, POSITION, BALANCED, FRONTIER, AT_END, DONE } Kind;

typedef struct {
  Set set;
  Kind kind;
  /* The capture's number, or the two characters of `%b`. */
  unsigned char first, second;
  /* What the text must start with, for the items after this one to match. NULL if anything may. */
  const Set *follower;
} Item;

typedef struct {
  char text[MAX_PATTERN_BYTES];
  size_t length;
  /* Zero if Lua's own matcher is needed. */
  int is_compiled, captures;
  const Set *starter;
  Item items[MAX_ITEMS + 1];
} Pattern;

/* Each class by its letter, in lower case. A letter that names none has an empty set. */
static Set classes['z' - 'a' + 1];

ALWAYS_INLINE int has(const Set *set, unsigned char c) { return set->words[c / 32] >> c % 32 & 1; }
ALWAYS_INLINE void include(Set *set, unsigned char c) { set->words[c / 32] |= 1u << c % 32; }

static __attribute__((constructor)) void fill_classes(void) {
  for (const char *letter = "acdglpsuwxz"; *letter; letter++)
    for (int c = 0; c <= UCHAR_MAX; c++)
      if (match_class(c, *letter)) include(&classes[*letter - 'a'], c);
}

/* Adds what `%` and `letter` stand for. */
static void include_escaped(Set *set, unsigned char letter) {
  const Set *class = isalpha(letter) ? &classes[tolower(letter) - 'a'] : NULL;
  if (!class || !wasm_v128_any_true(class->halves[0])) return include(set, letter);
  for (int half = 0; half < 2; half++)
    set->halves[half] |= islower(letter) ? class->halves[half] : ~class->halves[half];
}

/* Reads one character or class into `set`, and gives what follows it; NULL if it is malformed. */
static const char *read_set(Set *set, const char *p, const char *end) {
  *set = (Set){0};
  if (*p == L_ESC) return p + 1 == end ? NULL : (include_escaped(set, p[1]), p + 2);
  if (*p != '[' && *p != '.') return include(set, *p), p + 1;
  int is_negated = *p == '.' || p[1] == '^';
  const char *last = p;
  if (*p == '[') {
    last = p += 1 + is_negated;
    do {
      if (last >= end) return NULL;
      if (*last++ == L_ESC && last < end) last++;
    } while (*last != ']');
  }
  for (; p < last; p++) {
    if (*p == L_ESC) {
      include_escaped(set, *++p);
    } else if (p[1] == '-' && p + 2 < last) {
      for (int c = uchar(p[0]); c <= uchar(p[2]); c++) include(set, c);
      p += 2;
    } else {
      include(set, *p);
    }
  }
  if (is_negated) set->halves[0] = ~set->halves[0], set->halves[1] = ~set->halves[1];
  return last + 1;
}

/* Reads the items, and gives the one past the last; NULL to leave the pattern to Lua. */
static Item *read_items(Pattern *pattern, const char *p, const char *end) {
  unsigned char open[MAX_ITEMS];
  int depth = 0;
  Item *item = pattern->items;
  for (pattern->captures = 0; p != end; item++) {
    /* `+` takes two items. */
    if (item + 2 > pattern->items + MAX_ITEMS) return NULL;
    if (*p == '(') {
      item->first = pattern->captures++;
      item->kind = p[1] == ')' ? POSITION : OPEN;
      if (item->kind == OPEN) open[depth++] = item->first;
      p += 1 + (item->kind == POSITION);
    } else if (*p == ')') {
      if (depth == 0) return NULL;
      item->kind = CLOSE, item->first = open[--depth], p++;
    } else if (*p == '$' && p + 1 == end) {
      item->kind = AT_END, p++;
    } else if (*p == L_ESC && p[1] == 'b') {
      if (end - p < 4) return NULL;
      item->kind = BALANCED, item->first = p[2], item->second = p[3], p += 4;
    } else if (*p == L_ESC && p[1] == 'f') {
      item->kind = FRONTIER;
      if (p[2] != '[' || !(p = read_set(&item->set, p + 2, end))) return NULL;
    } else {
      if ((*p == L_ESC && isdigit(p[1])) || !(p = read_set(&item->set, p, end))) return NULL;
      item->kind = *p == '?' ? OPTIONAL : *p == '*' ? GREEDY : *p == '-' ? LAZY : ONE;
      if (*p == '+') {
        item[1].set = item->set;
        (++item)->kind = GREEDY;
      }
      p += item->kind != ONE;
    }
  }
  return depth == 0 ? item : NULL;
}

NEVER_INLINE void compile_pattern(Pattern *pattern, const char *p, size_t length) {
  memcpy(pattern->text, p, length);
  pattern->length = length;
  Item *item = read_items(pattern, p, p + length);
  if (!(pattern->is_compiled = item != NULL)) return;
  item->kind = DONE;
  const Set *required = NULL;
  while (item-- != pattern->items) {
    item->follower = required;
    if (item->kind == ONE || item->kind == FRONTIER) required = item->kind == ONE ? &item->set : NULL;
    else if (item->kind != OPEN && item->kind != CLOSE && item->kind != POSITION) required = NULL;
  }
  pattern->starter = required;
}

/* Found by its address, and known by its text: a collected pattern's address may be used again. */
ALWAYS_INLINE const Pattern *compiled(const char *p, size_t length) {
  static Pattern patterns[CACHED_PATTERNS];
  /* Entries are handed out in turn, so that a few patterns touch few pages. */
  static unsigned char entry_by_address[1024], next_entry;
  if (length == 0 || length > MAX_PATTERN_BYTES) return NULL;
  unsigned char *entry = &entry_by_address[(uintptr_t)p / 8 % sizeof entry_by_address];
  Pattern *pattern = &patterns[*entry];
  if (l_unlikely(pattern->length != length || !same_short(pattern->text, p, length))) {
    *entry = next_entry++ % CACHED_PATTERNS;
    compile_pattern(pattern = &patterns[*entry], p, length);
  }
  return pattern->is_compiled ? pattern : NULL;
}

/* The first place from `s` whose character is in the set, or is not; `end` if there is none. */
ALWAYS_INLINE const char *scan(const Set *set, const char *s, const char *end, int wanted) {
  for (; end - s >= 4; s += 4) {
    if (has(set, s[0]) == wanted) return s;
    if (has(set, s[1]) == wanted) return s + 1;
    if (has(set, s[2]) == wanted) return s + 2;
    if (has(set, s[3]) == wanted) return s + 3;
  }
  if (s == end || has(set, *s) == wanted) return s;
  if (++s == end || has(set, *s) == wanted) return s;
  return ++s == end || has(set, *s) == wanted ? s : end;
}

static const char *after_balanced(const Item *item, const char *s, const char *end) {
  if (s == end || uchar(*s) != item->first) return NULL;
  for (int depth = 1; ++s < end;) {
    if (uchar(*s) == item->second && --depth == 0) return s + 1;
    depth += uchar(*s) == item->first && item->first != item->second;
  }
  return NULL;
}

/* An item that could have taken more or less than it did: from `least` up to `at`. */
typedef struct { const Item *item; const char *least, *at; } Choice;

/* Moves a choice on to its next way of matching that the rest may accept. False if there is none. */
ALWAYS_INLINE int choose_again(Choice *choice, const char *end) {
  const Set *set = &choice->item->set, *follower = choice->item->follower;
  const char *at = choice->at;
  if (choice->item->kind == LAZY) {
    do {
      if (at == end || !has(set, *at++)) return 0;
    } while (follower && !has(follower, *at));
  } else {
    do {
      if (at-- == choice->least) return 0;
    } while (follower && !has(follower, *at));
  }
  choice->at = at;
  return 1;
}

/*
** As `match`, but it may move `*start` on to the first place where the pattern matches, or to the end
** if there is none. An anchored search does not move.
*/
static const char *search(MatchState *ms, const char **start, const char *p, int is_anchored) {
  const Pattern *pattern = compiled(p, ms->p_end - p);
  if (!pattern) return match(ms, *start, p);
  const char *end = ms->src_end, *from = *start;
  Choice choices[MAX_ITEMS], *choice = choices;
  if (pattern->starter && !is_anchored) from = scan(pattern->starter, from, end, 1);
  const char *s = from;
  for (const Item *item = pattern->items;; item++) {
    if (item->kind == ONE) {
      if (s < end && has(&item->set, *s++)) continue;
    } else if (item->kind == DONE) {
      ms->level = pattern->captures;
      *start = from;
      return s;
    } else switch (item->kind) {
      case OPTIONAL:
        if (s < end && has(&item->set, *s)) *choice++ = (Choice){item, s, s + 1}, s++;
        continue;
      case GREEDY:
        *choice = (Choice){item, s, scan(&item->set, s, end, 0)};
        s = choice++->at;
        continue;
      case LAZY:
        *choice++ = (Choice){item, s, s};
        continue;
      case OPEN:
      case POSITION:
        ms->capture[item->first].init = s;
        ms->capture[item->first].len = CAP_POSITION;
        continue;
      case CLOSE:
        ms->capture[item->first].len = s - ms->capture[item->first].init;
        continue;
      case BALANCED:
        if ((s = after_balanced(item, s, end))) continue;
        break;
      case FRONTIER:
        if (!has(&item->set, s == ms->src_init ? '\0' : s[-1]) && has(&item->set, *s)) continue;
        break;
      default:
        if (s == end) continue;
    }
    while (choice != choices && !choose_again(choice - 1, end)) choice--;
    if (choice != choices) {
      item = choice[-1].item;
      s = choice[-1].at;
    } else if (is_anchored || from == end) {
      *start = from;
      return NULL;
    } else {
      s = from = pattern->starter ? scan(pattern->starter, from + 1, end, 1) : from + 1;
      item = pattern->items - 1;
    }
  }
}
