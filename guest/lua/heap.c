/*
** The Lua heap: the memory ceiling, and free lists for small objects.
**
** Lua passes the size of each block it frees, so small blocks need no header. They are cut from
** slabs; everything else goes to the guest's general allocator (src/allocator.rs).
*/

void *airsl_alloc(size_t size, size_t align);

#define GRAIN 8
#define SMALL_MAX 256
#define CLASSES (SMALL_MAX / GRAIN)
#define class_of(size) (((size) - 1) / GRAIN)
#define is_small(size) ((size) - 1 < SMALL_MAX)

#define SLAB_ALIGN 4096
/* Leaves room for the general allocator's header, so that slabs pack without gaps. */
#define SLAB_SIZE (SLAB_ALIGN - GRAIN)
#define slab_of(block) ((Slab *)((uintptr_t)(block) & -SLAB_ALIGN))
#define blocks_per_slab(class) ((SLAB_SIZE - sizeof(Slab)) / (((class) + 1) * GRAIN))

typedef struct Cell { struct Cell *next; } Cell;
typedef struct { uint32_t free_seen, dropped; } Slab; /* counters for release_empty_slabs */

static Cell *free_cells[CLASSES];
static size_t slab_bytes;
static size_t release_above = 1 << 20;

/* Without this, memory freed in one size class could never serve another. */
static void release_empty_slabs(void) {
  for (size_t class = 0; class < CLASSES; class++) {
    size_t per_slab = blocks_per_slab(class);
    for (Cell *cell = free_cells[class]; cell; cell = cell->next) slab_of(cell)->free_seen++;
    for (Cell **link = &free_cells[class], *cell; (cell = *link);) {
      Slab *slab = slab_of(cell);
      if (slab->free_seen != per_slab) {
        slab->free_seen = 0;
        link = &cell->next;
        continue;
      }
      *link = cell->next;
      if (++slab->dropped == per_slab) {
        free(slab);
        slab_bytes -= SLAB_ALIGN;
      }
    }
  }
}

/* The threshold rises with what could not be released, which keeps the cost amortised. */
static void release_if_mostly_free(void) {
  if (slab_bytes < release_above || slab_bytes / 2 < airsl_vm.heap_used) return;
  release_empty_slabs();
  release_above = slab_bytes + slab_bytes / 4 + (1 << 20);
}

static __attribute__((noinline)) Cell *new_slab(size_t class) {
  release_if_mostly_free();
  Slab *slab = airsl_alloc(SLAB_SIZE, SLAB_ALIGN);
  if (!slab) return NULL;
  slab_bytes += SLAB_ALIGN;
  *slab = (Slab){0, 0};
  size_t size = (class + 1) * GRAIN;
  char *first = (char *)(slab + 1), *last = first + (blocks_per_slab(class) - 1) * size;
  for (char *at = first; at < last; at += size) ((Cell *)at)->next = (Cell *)(at + size);
  ((Cell *)last)->next = NULL;
  return (Cell *)first;
}

static __attribute__((noinline)) void *take_large(size_t size) {
  release_if_mostly_free();
  return malloc(size);
}

static inline void *take(size_t size) {
  if (!is_small(size)) return take_large(size);
  Cell *cell = free_cells[class_of(size)];
  if (__builtin_expect(!cell, 0) && !(cell = new_slab(class_of(size)))) return NULL;
  free_cells[class_of(size)] = cell->next;
  return cell;
}

static inline void give_back(void *block, size_t size) {
  if (is_small(size)) {
    ((Cell *)block)->next = free_cells[class_of(size)];
    free_cells[class_of(size)] = block;
  } else if (block) {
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
    moved = realloc(block, new_size);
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
