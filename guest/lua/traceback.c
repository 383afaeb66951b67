/*
** Tracebacks that allocate nothing and run no Lua, so that they can be taken when the heap is
** full, and after a trap.
*/

#define INNERMOST_FRAMES 40
#define OUTERMOST_FRAMES 8
#define MAX_NAME 300
#define KEPT_BYTES 4096

typedef struct { char *at, *end; } Text;

static void put(Text *text, const char *piece) {
  while (*piece && text->at < text->end) *text->at++ = *piece++;
}

/* Names come from the script, and must not be able to start a frame of their own. */
static void put_name(Text *text, const char *name) {
  for (int n = 0; name[n] && n < MAX_NAME && text->at < text->end; n++)
    *text->at++ = (unsigned char)name[n] < ' ' ? '?' : name[n];
}

static void put_number(Text *text, unsigned number) {
  if (number > 9) put_number(text, number / 10);
  put(text, (char[]){'0' + number % 10, 0});
}

static void put_frame(Text *text, lua_State *L, CallInfo *ci) {
  lua_Debug frame = {.i_ci = ci};
  lua_getinfo(L, "Sln", &frame);
  put(text, "\t");
  put_name(text, *frame.source == '@' ? frame.source + 1 : frame.short_src);
  if (*frame.what != 'C') {
    put(text, ":");
    put_number(text, frame.currentline > 0 ? frame.currentline : frame.linedefined);
  }
  if (*frame.namewhat) {
    put(text, ": in function '");
    put_name(text, frame.name);
    put(text, "'\n");
  } else if (*frame.what == 'm') {
    put(text, ": in main chunk\n");
  } else if (*frame.what == 'C') {
    put(text, ": in ?\n");
  } else {
    put(text, ": in function at line ");
    put_number(text, frame.linedefined);
    put(text, "\n");
  }
}

/* Describes `L`, less its `skip` innermost frames. */
static void put_frames(Text *text, lua_State *L, int skip) {
  CallInfo *outermost = &L->base_ci;
  /* The main thread's first frame is the guest's own entry point. */
  if (L == G(L)->mainthread && L->ci != outermost) outermost = outermost->next;
  CallInfo *ci = L->ci;
  for (int n = 0; ci != outermost && n < skip + INNERMOST_FRAMES; n++, ci = ci->previous)
    if (n >= skip) put_frame(text, L, ci);
  CallInfo *resume = outermost;
  for (int n = 0; resume != ci && n < OUTERMOST_FRAMES; n++) resume = resume->next;
  if (resume != ci) put(text, "\t...\n");
  for (; resume != outermost; resume = resume->previous) put_frame(text, L, resume);
}

/*
** A function from coroutine.wrap empties a failed coroutine's stack before it raises the error
** again. The frames are kept first, so that the traceback can begin where the error did.
*/

static struct {
  lua_State *coroutine;
  size_t length;
  char frames[KEPT_BYTES + 1];
} failed;

/* Whether the frame `level` places from the top of `L` is passing on the error of `failed`. */
static int passes_on(lua_State *L, int level) {
  CallInfo *ci = L->ci;
  for (; level > 0 && ci != &L->base_ci; level--) ci = ci->previous;
  const TValue *function = s2v(ci->func.p);
  if (!ttisCclosure(function) || clCvalue(function)->f != luaB_auxwrap) return 0;
  const TValue *upvalue = &clCvalue(function)->upvalue[0];
  return ttisthread(upvalue) && thvalue(upvalue) == failed.coroutine;
}

static void keep_frames(lua_State *coroutine) {
  /* One that could not be resumed at all has not failed. */
  if (!errorstatus(coroutine->status)) {
    failed.coroutine = NULL;
    return;
  }
  int is_nested = passes_on(coroutine, 0);
  if (!is_nested) failed.length = 0;
  Text text = {failed.frames + failed.length, failed.frames + KEPT_BYTES};
  put_frames(&text, coroutine, is_nested);
  put(&text, "\t[C]: in function 'coroutine.wrap'\n");
  /* What does not fit is left out whole. */
  if (text.at < text.end) failed.length = text.at - failed.frames;
  failed.frames[failed.length] = 0;
  failed.coroutine = failed.length ? coroutine : NULL;
}

/* Describes the running coroutine, less its `skip` innermost frames. Returns the length. */
size_t airsl_traceback(char *buffer, size_t size, int skip) {
  lua_State *L = airsl_vm.running;
  if (!L) return 0;
  Text text = {buffer, buffer + size};
  /* Only a message handler skips frames. For any other caller, those kept may be stale. */
  if (skip > 0 && passes_on(L, skip)) {
    put(&text, failed.frames);
    skip++;
  }
  put_frames(&text, L, skip);
  return text.at - buffer;
}
