/*
** The Lua heap: the memory ceiling, and free lists for small objects.
**
** Lua passes the size of each block it frees, so small blocks need no header. They are cut from
** slabs; everything else goes to the guest's general allocator (src/allocator.rs).
**
** A freed small block waits on the list for its size, where it is of no use to any other size.
** So when the heap holds much more than Lua has ever needed, the lists are emptied: neighbouring
** free blocks merge into holes, which serve any size that fits, and empty slabs are given back.
*/

#define GRAIN 8
#define SMALL_MAX 256
#define CLASSES (SMALL_MAX / GRAIN)
#define class_of(size) (((size) - 1) / GRAIN)
#define size_of(class) (((class) + 1) * GRAIN)
#define is_small(size) ((size) - 1 < SMALL_MAX)

typedef struct Cell { struct Cell *next; } Cell;
typedef struct Hole { struct Hole *next; size_t size; } Hole;
typedef struct Slab { struct Slab *next; _Alignas(GRAIN) char room[4096 - 2 * GRAIN]; } Slab;

static Slab *slabs;
static Cell *free_cells[CLASSES];
/* Holes by the largest class that fits. Bit n of `hole_classes` says that list n has one. */
static Hole *holes[CLASSES];
static uint32_t hole_classes;

/* Bytes taken from the general allocator, and how many of those are in holes. */
static size_t held, in_holes;

static void add_hole(void *start, size_t size) {
  size_t class = is_small(size) ? class_of(size) : CLASSES - 1;
  *(Hole *)start = (Hole){holes[class], size};
  holes[class] = start;
  hole_classes |= 1u << class;
  in_holes += size;
}

/* The smallest hole that a block of this class fits. There must be one. */
static Hole *take_hole(size_t class) {
  class += __builtin_ctz(hole_classes >> class);
  Hole *hole = holes[class];
  if (!(holes[class] = hole->next)) hole_classes &= ~(1u << class);
  in_holes -= hole->size;
  return hole;
}

/* While merging, a map has one bit for each grain of memory, set where the grain is free. */
#define grain_at(address) ((uintptr_t)(address) / GRAIN)

static void mark_free(uint64_t *map, void *start, size_t size) {
  for (size_t at = grain_at(start), end = at + size / GRAIN, count; at < end; at += count) {
    count = 64 - at % 64 < end - at ? 64 - at % 64 : end - at;
    map[at / 64] |= UINT64_MAX >> (64 - count) << at % 64;
  }
}

/* The first grain from `at` that is free, or that is not; `end` if none comes before it. */
static size_t next_grain(const uint64_t *map, size_t at, size_t end, int is_free) {
  for (; at < end; at += 64 - at % 64) {
    uint64_t bits = (is_free ? map[at / 64] : ~map[at / 64]) >> at % 64;
    if (bits) {
      at += __builtin_ctzll(bits);
      break;
    }
  }
  return at < end ? at : end;
}

static void merge_free_blocks(void) {
  size_t map_size = __builtin_wasm_memory_size(0) * (65536 / GRAIN / CHAR_BIT);
  uint64_t *map = malloc(map_size);
  if (!map) return;
  memset(map, 0, map_size);
  for (size_t class = 0; class < CLASSES; class++) {
    for (Cell *cell = free_cells[class]; cell; cell = cell->next) mark_free(map, cell, size_of(class));
    for (Hole *hole = holes[class]; hole; hole = hole->next) mark_free(map, hole, hole->size);
    free_cells[class] = NULL;
    holes[class] = NULL;
  }
  hole_classes = in_holes = 0;
  for (Slab **link = &slabs, *slab; (slab = *link);) {
    size_t at = grain_at(slab->room), end = at + sizeof slab->room / GRAIN;
    if (next_grain(map, at, end, 0) == end) {
      *link = slab->next;
      held -= sizeof *slab;
      free(slab);
      continue;
    }
    while ((at = next_grain(map, at, end, 1)) < end) {
      size_t start = at;
      at = next_grain(map, at, end, 0);
      add_hole((void *)(start * GRAIN), (at - start) * GRAIN);
    }
    link = &slab->next;
  }
  free(map);
}

#define SLACK (256 << 10)

/*
** Called before the heap takes `growth` more bytes. A merge costs in proportion to the heap, so
** the next one waits until a good part of the heap has been freed again.
*/
static void merge_if_wasteful(size_t growth) {
  /* `padding` is what no merge can recover: slab headers, and sizes rounded up to a grain. */
  static size_t most_needed, padding;
  if (airsl_vm.heap_peak > most_needed) most_needed = airsl_vm.heap_peak;
  if ((uint64_t)held + growth < (uint64_t)most_needed + most_needed / 4 + SLACK) return;
  if (held - in_holes - airsl_vm.heap_used < padding + held / 8 + SLACK) return;
  merge_free_blocks();
  padding = held - in_holes - airsl_vm.heap_used;
}

static int add_slab(void) {
  Slab *slab = malloc(sizeof *slab);
  if (!slab) return 0;
  held += sizeof *slab;
  slab->next = slabs;
  slabs = slab;
  add_hole(slab->room, sizeof slab->room);
  return 1;
}

/* While the heap is small, so is each list, and a short script then writes to few pages. */
#define SMALL_HEAP (192 << 10)
#define SHORT_LIST_BYTES 256

/* Cuts a hole into a list of cells. */
static __attribute__((noinline)) Cell *new_cells(size_t class) {
  if (!(hole_classes >> class)) merge_if_wasteful(sizeof(Slab));
  if (!(hole_classes >> class) && !add_slab()) return NULL;
  Hole *hole = take_hole(class);
  size_t size = size_of(class), wanted = held < SMALL_HEAP && hole->size > SHORT_LIST_BYTES ? SHORT_LIST_BYTES : hole->size;
  size_t spare = hole->size - wanted / size * size;
  char *first = (char *)hole, *last = first + hole->size - spare - size;
  if (spare) add_hole(last + size, spare);
  for (char *at = first; at < last; at += size) ((Cell *)at)->next = (Cell *)(at + size);
  ((Cell *)last)->next = NULL;
  return (Cell *)first;
}

static __attribute__((noinline)) void *take_large(size_t size) {
  merge_if_wasteful(size);
  void *block = malloc(size);
  if (block) held += size;
  return block;
}

static void *resize_large(void *block, size_t size, size_t new_size) {
  if (new_size > size) merge_if_wasteful(new_size - size);
  if ((block = realloc(block, new_size))) held += new_size - size;
  return block;
}

static inline void *take(size_t size) {
  if (!is_small(size)) return take_large(size);
  Cell *cell = free_cells[class_of(size)];
  if (__builtin_expect(!cell, 0) && !(cell = new_cells(class_of(size)))) return NULL;
  free_cells[class_of(size)] = cell->next;
  return cell;
}

static inline void give_back(void *block, size_t size) {
  if (is_small(size)) {
    ((Cell *)block)->next = free_cells[class_of(size)];
    free_cells[class_of(size)] = block;
  } else if (block) {
    held -= size;
    free(block);
  }
}

static inline int fits(size_t growth) {
  if (__builtin_expect(growth <= airsl_vm.heap_peak - airsl_vm.heap_used, 1)) return 1;
  if ((uint64_t)airsl_vm.heap_used + growth > airsl_vm.heap_limit) {
    airsl_vm.heap_refused = 1;
    return 0;
  }
  airsl_vm.heap_peak = airsl_vm.heap_used + growth;
  return 1;
}

static __attribute__((noinline)) void *resize(void *block, size_t size, size_t new_size) {
  if (new_size > size && !fits(new_size - size)) return NULL;
  void *moved;
  if (!is_small(size) && !is_small(new_size)) {
    moved = resize_large(block, size, new_size);
  } else if ((moved = take(new_size))) {
    memcpy(moved, block, size < new_size ? size : new_size);
    give_back(block, size);
  }
  if (moved) airsl_vm.heap_used += new_size - size;
  return moved;
}

/* A lua_Alloc. Inlined at its callers, where most of these tests fold away. */
static inline __attribute__((always_inline)) void *lua_heap(void *unused, void *block,
                                                            size_t size, size_t new_size) {
  if (new_size == 0) {
    give_back(block, size);
    airsl_vm.heap_used -= size;
    return NULL;
  }
  if (block) return resize(block, size, new_size);
  if (!fits(new_size) || !(block = take(new_size))) return NULL;
  airsl_vm.heap_used += new_size;
  return block;
}

/*
** For the snapshot: gives up the free blocks that set-up has left all over the heap. An instance that used
** them would need its own copy of each page that they are in.
*/
void airsl_forget_free_blocks(void) {
  for (size_t class = 0; class < CLASSES; class++) free_cells[class] = NULL, holes[class] = NULL;
  hole_classes = in_holes = 0;
  /* A block this large comes from the end, so the general allocator's gaps all lie before it. */
  void *volatile end = malloc(SMALL_HEAP), *volatile filler;
  free(end);
  do filler = malloc(1); while (filler < end);
}

#define CACHED_BYTES (8 << 20)
#define FUEL_PER_UNCACHED_BYTE 6

/*
** Marking a heap larger than the processor's caches is mostly waiting for memory, which fuel does
** not see. memory.fill burns one fuel a byte in next to no time, and makes up the difference.
*/
static void pay_for_marking(void) {
  static char scratch[4096];
  for (size_t paid = CACHED_BYTES; paid < airsl_vm.heap_used; paid += sizeof scratch / FUEL_PER_UNCACHED_BYTE) {
    __builtin_memset(scratch, 0, sizeof scratch);
    __asm__ volatile("" : : "r"(scratch) : "memory");
  }
}
