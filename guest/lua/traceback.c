/*
** Tracebacks that allocate nothing and run no Lua, so that they can be taken when the heap is
** full, and after a trap.
*/

#define INNERMOST_FRAMES 40
#define OUTERMOST_FRAMES 8
#define MAX_NAME 300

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

/* Describes the running coroutine, less its `skip` innermost frames. Returns the length. */
size_t airsl_traceback(char *buffer, size_t size, int skip) {
  lua_State *L = airsl_vm.running;
  if (!L) return 0;
  Text text = {buffer, buffer + size};
  CallInfo *outermost = &L->base_ci;
  /* The main thread's first frame is the guest's own entry point. */
  if (L == G(L)->mainthread && L->ci != outermost) outermost = outermost->next;
  CallInfo *ci = L->ci;
  for (int n = 0; ci != outermost && n < skip + INNERMOST_FRAMES; n++, ci = ci->previous)
    if (n >= skip) put_frame(&text, L, ci);
  CallInfo *resume = outermost;
  for (int n = 0; resume != ci && n < OUTERMOST_FRAMES; n++) resume = resume->next;
  if (resume != ci) put(&text, "\t...\n");
  for (; resume != outermost; resume = resume->previous) put_frame(&text, L, resume);
  return text.at - buffer;
}
