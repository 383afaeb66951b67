/*
** Placeholders for setjmp and longjmp, which the linker tool rewrites (linker/src/unwind/).
** They have an object file of their own so that nothing inlines them.
*/

struct lua_State;

_Noreturn void airsl_throw(void) { __builtin_trap(); }

void airsl_try(void (*body)(struct lua_State *, void *), struct lua_State *L, void *data) {
  body(L, data);
}
