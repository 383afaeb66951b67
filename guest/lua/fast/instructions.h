/* The parts that the interpreter's cases are made of. In them too, `break` ends the instruction. */

/*
** The switch takes a whole byte, which is the opcode and one more bit. Each case reads the instruction for
** itself: one value that all of them shared would be kept in memory.
*/
#define INSTRUCTION(name) \
  case OP_##name: case OP_##name + 128: run_##name: __attribute__((unused)); \
    FETCH();
#define FETCH() (i = *(const volatile Instruction *)pc++, steps++)

/*
** After `work`, goes straight to the instruction that is likely to follow, if it does. These jumps must
** form no cycle, which would be a loop.
*/
#define FUSED(work, followers) { do work while (0); followers break; }
#define NEXT_IS(name) ((*(const unsigned char *)pc & 127) == OP_##name)
#define THEN(name) if (NEXT_IS(name)) goto run_##name;
#define THEN_AGAIN(name, work) if (NEXT_IS(name)) { FETCH(); do work while (0); }

#define OPERAND_A s2v(RA(i))

/* Steps are paid at the same instructions as in Lua's loop, which also deals with a spent budget. */
#define NEEDS_STEPS() if (l_unlikely(airsl_vm.steps_left < (int64_t)(unsigned)steps)) goto general
#define PAY_STEPS() (savepc(L), airsl_vm.steps_left -= (unsigned)steps, steps = 0)

#define ENTER_FRAME() \
  (base = ci->func.p + 1, k = clLvalue(s2v(base - 1))->p->k, pc = ci->u.l.savedpc)

/* After anything that may have run Lua code, which can move the stack or set a hook. */
#define CARRY_ON() { updatebase(ci); if (l_unlikely(L->hookmask)) goto hand_over; break; }

/* The instruction after a test is a jump, which is taken if the outcome is as the test's `k` says. */
#define JUMP_IF(outcome) { if ((outcome) != GETARG_k(i)) { pc++; break; } JUMP_AS_NEXT(); }
#define JUMP_AS_NEXT() { \
  int offset = GETARG_sJ(*pc); \
  if (offset <= 0) { NEEDS_STEPS(); PAY_STEPS(); } \
  pc += offset + 1; break; }

/* An operator that succeeds skips the instruction after it, which would call a metamethod. */
#define GIVE_INTEGER(value) { lua_Integer result = (value); setivalue(OPERAND_A, result); pc++; break; }
#define GIVE_FLOAT(value) { lua_Number result = (value); setfltvalue(OPERAND_A, result); pc++; break; }

#define FLOAT_OPERATOR(right, operate) { \
  const TValue *b = vRB(i), *c = (right); \
  if (ttisfloat(b) && ttisfloat(c)) GIVE_FLOAT(operate(L, fltvalue(b), fltvalue(c))); \
  if (ttisnumber(b) && ttisnumber(c)) GIVE_FLOAT(operate(L, nvalue(b), nvalue(c))); \
  break; }

#define OPERATOR(right, operator, operate) { \
  if (ttisinteger(vRB(i)) && ttisinteger(right)) GIVE_INTEGER(intop(operator, ivalue(vRB(i)), ivalue(right))); \
  FLOAT_OPERATOR(right, operate); }

#define INTEGER_OPERATOR(right, operate) { \
  if (ttisinteger(vRB(i)) && ttisinteger(right)) GIVE_INTEGER(operate(ivalue(vRB(i)), ivalue(right))); \
  goto general; }

#define DIVISION(right, operate, otherwise) { \
  if (ttisinteger(vRB(i)) && ttisinteger(right)) { \
    if (l_unlikely(ivalue(right) <= 0)) goto general; \
    GIVE_INTEGER(operate(ivalue(vRB(i)), ivalue(right))); } \
  otherwise; }

#define FLOAT_FUNCTION(right, function) \
  if (ttisnumber(vRB(i)) && ttisnumber(right)) pc++, function(L, RA(i), nvalue(vRB(i)), nvalue(right)); \
  break

#define ORDER(operator) { \
  const TValue *a = OPERAND_A, *b = vRB(i); \
  if (ttisinteger(a) && ttisinteger(b)) JUMP_IF(ivalue(a) operator ivalue(b)); \
  if (ttisfloat(a) && ttisfloat(b)) JUMP_IF(fltvalue(a) operator fltvalue(b)); \
  if (is_exact_float(a) && is_exact_float(b)) JUMP_IF(nvalue(a) operator nvalue(b)); \
  if (ttisstring(a) && ttisstring(b) && (order = first_order(tsvalue(a), tsvalue(b))) != UNKNOWN) \
    JUMP_IF(order operator 0); \
  goto general; }

#define ORDER_WITH_IMMEDIATE(operator) { \
  const TValue *a = OPERAND_A; \
  if (ttisinteger(a)) JUMP_IF(ivalue(a) operator GETARG_sB(i)); \
  if (ttisfloat(a)) JUMP_IF(fltvalue(a) operator cast_num(GETARG_sB(i))); \
  goto general; }

#define EQUALITY(right) { \
  int is_equal = equality(OPERAND_A, right); \
  if (l_unlikely(is_equal == UNKNOWN)) goto general; \
  JUMP_IF(is_equal); }

/* `slot` is where `table` has the key, or NULL if that is not known. */
#define GIVE_SLOT(table, slot) { \
  const TValue *found = (slot); \
  if (l_likely(found && !isempty(found))) { setobj2s(L, RA(i), found); break; } \
  if (found && lacks((table)->metatable, TM_INDEX)) { setnilvalue(OPERAND_A); break; } }

#define GET_SLOWLY(object, key) { if (get_slowly(L, object, key, RA(i))) break; goto general; }

#define GET_NAME(object, key) { \
  if (l_likely(ttistable(object))) GIVE_SLOT(hvalue(object), find_name(hvalue(object), tsvalue(key))); \
  GET_SLOWLY(object, key); }

#define MOVE() { setobjs2s(L, RA(i), RB(i)); }

#define STORE(table, slot, value) { \
  setobj2t(L, slot, value); luaC_barrierback(L, obj2gco(table), value); break; }

#define SET_POSITION(table, position, followers) { \
  TValue *slot = find_position(table, position); \
  if (l_likely(slot && (!isempty(slot) || lacks(table->metatable, TM_NEWINDEX)))) \
    FUSED(STORE(table, slot, RKC(i)), followers); }

#define SET_SLOWLY(table, key) { savestate(L, ci); if (set_slowly(L, table, key, RKC(i))) break; goto general; }

#define SET_NAME(table, key) { \
  TValue *slot = find_name(table, tsvalue(key)), *value = RKC(i); \
  if (l_likely(slot && !isempty(slot))) STORE(table, slot, value); \
  if (slot != &absentkey || !lacks(table->metatable, TM_NEWINDEX)) SET_SLOWLY(table, key); \
  Node *main = hashstr(table, tsvalue(key)); \
  if (isempty(gval(main)) && !isdummy(table) && !ttisnil(value) && !isblack(table)) { \
    fill_node(L, main, tsvalue(key), value); invalidateTMcache(table); break; } \
  savestate(L, ci); add_name(L, table, key, value); break; }
