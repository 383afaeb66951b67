/*
** The loop that runs Lua while no hook is set. It serves the usual case of each instruction. For any other
** it changes nothing and goes to `general`, where Lua's own loop runs that one instruction.
**
** It is shaped for Cranelift, which has five registers that survive a call and checks fuel, with a call,
** at the head of every loop. So there is no inner loop, and no operand is needed again after a call.
*/

#include "instructions.h"

void luaV_execute(lua_State *L, CallInfo *ci) {
  int steps = 0, order;
  if (l_unlikely(L->hookmask)) {
    if ((steps = execute_generally(L, ci, 0, 0)) == FINISHED) return;
    ci = L->ci;
  }
  StkId base;
  TValue *k;
  const Instruction *pc;
  for (ENTER_FRAME();;) {
    Instruction i;
    switch (*(const unsigned char *)pc) {
      INSTRUCTION(MOVE) FUSED(MOVE(), THEN(CALL) THEN_AGAIN(MOVE, MOVE()) THEN(CALL));
      INSTRUCTION(LOADI) setivalue(OPERAND_A, GETARG_sBx(i)); break;
      INSTRUCTION(LOADF) setfltvalue(OPERAND_A, cast_num(GETARG_sBx(i))); break;
      INSTRUCTION(LOADK) setobj2s(L, RA(i), k + GETARG_Bx(i)); THEN(CALL) break;
      INSTRUCTION(LOADFALSE) setbfvalue(OPERAND_A); break;
      INSTRUCTION(LFALSESKIP) setbfvalue(OPERAND_A); pc++; break;
      INSTRUCTION(LOADTRUE) setbtvalue(OPERAND_A); break;
      INSTRUCTION(LOADNIL) if (clear_few(RA(i), RA(i) + GETARG_B(i))) break; goto general;
      INSTRUCTION(GETUPVAL) setobj2s(L, RA(i), clLvalue(s2v(base - 1))->upvals[GETARG_B(i)]->v.p);
        THEN(MOVE) THEN(ADDI) break;
      INSTRUCTION(SETUPVAL) {
        UpVal *upvalue = clLvalue(s2v(base - 1))->upvals[GETARG_B(i)];
        setobj(L, upvalue->v.p, OPERAND_A);
        luaC_barrier(L, upvalue, OPERAND_A);
        break;
      }

      INSTRUCTION(GETTABUP) {
        const TValue *object = clLvalue(s2v(base - 1))->upvals[GETARG_B(i)]->v.p;
        FUSED(GET_NAME(object, KC(i)), THEN(GETFIELD) THEN(MOVE));
      }
      INSTRUCTION(GETFIELD) FUSED(GET_NAME(vRB(i), KC(i)), THEN_AGAIN(GETFIELD, GET_NAME(vRB(i), KC(i))) THEN(MOVE));
      INSTRUCTION(GETTABLE) {
        const TValue *object = vRB(i), *key = vRC(i);
        if (l_likely(ttistable(object))) {
          if (ttisinteger(key)) GIVE_SLOT(hvalue(object), find_position(hvalue(object), ivalue(key)))
          else if (ttisshrstring(key)) GIVE_SLOT(hvalue(object), find_name(hvalue(object), tsvalue(key)));
        }
        GET_SLOWLY(object, key);
      }
      INSTRUCTION(GETI) {
        const TValue *object = vRB(i);
        if (l_likely(ttistable(object))) GIVE_SLOT(hvalue(object), find_position(hvalue(object), GETARG_C(i)));
        GET_SLOWLY(object, boxed(GETARG_C(i)));
      }
      INSTRUCTION(SELF) {
        const TValue *object = vRB(i), *key = RKC(i);
        const TValue *method = ttisshrstring(key) ? find_method(L, object, tsvalue(key)) : NULL;
        setobj2s(L, RA(i) + 1, object);
        if (l_unlikely(!method)) GET_SLOWLY(object, key);
        setobj2s(L, RA(i), method);
        THEN(MOVE) THEN(LOADK) THEN(CALL) break;
      }

      INSTRUCTION(SETTABUP) {
        const TValue *object = clLvalue(s2v(base - 1))->upvals[GETARG_A(i)]->v.p;
        if (l_unlikely(!ttistable(object))) goto general;
        Table *table = hvalue(object);
        SET_NAME(table, KB(i));
      }
      INSTRUCTION(SETFIELD) {
        if (l_unlikely(!ttistable(OPERAND_A))) goto general;
        Table *table = hvalue(OPERAND_A);
        SET_NAME(table, KB(i));
      }
      INSTRUCTION(SETTABLE) {
        if (l_unlikely(!ttistable(OPERAND_A))) goto general;
        Table *table = hvalue(OPERAND_A);
        const TValue *key = vRB(i);
        if (ttisinteger(key)) SET_POSITION(table, ivalue(key), THEN(FORLOOP))
        else if (ttisshrstring(key)) SET_NAME(table, key);
        SET_SLOWLY(table, key);
      }
      INSTRUCTION(SETI) {
        if (l_unlikely(!ttistable(OPERAND_A))) goto general;
        Table *table = hvalue(OPERAND_A);
        SET_POSITION(table, GETARG_B(i), );
        SET_SLOWLY(table, boxed(GETARG_B(i)));
      }
      INSTRUCTION(NEWTABLE)
        if (l_unlikely(TESTARG_k(i) || GETARG_B(i) > 16)) goto general;
        pc++;
        savepc(L);
        new_table(L, RA(i), GETARG_B(i), GETARG_C(i));
        CARRY_ON();
      INSTRUCTION(SETLIST) {
        if (l_unlikely(TESTARG_k(i))) goto general;
        unsigned count = GETARG_B(i) ? GETARG_B(i) : L->top.p - RA(i) - 1;
        if (GETARG_B(i)) L->top.p = ci->top.p;
        set_list(L, RA(i), GETARG_C(i), count);
        break;
      }

      INSTRUCTION(ADDI)
        if (ttisinteger(vRB(i))) FUSED(GIVE_INTEGER(intop(+, ivalue(vRB(i)), GETARG_sC(i))), THEN(CALL));
        if (ttisfloat(vRB(i))) GIVE_FLOAT(fltvalue(vRB(i)) + GETARG_sC(i));
        break;
      INSTRUCTION(ADD) OPERATOR(vRC(i), +, luai_numadd);
      INSTRUCTION(ADDK) OPERATOR(KC(i), +, luai_numadd);
      INSTRUCTION(SUB) OPERATOR(vRC(i), -, luai_numsub);
      INSTRUCTION(SUBK) OPERATOR(KC(i), -, luai_numsub);
      INSTRUCTION(MUL) OPERATOR(vRC(i), *, luai_nummul);
      INSTRUCTION(MULK) OPERATOR(KC(i), *, luai_nummul);
      INSTRUCTION(DIV) FLOAT_OPERATOR(vRC(i), luai_numdiv);
      INSTRUCTION(DIVK) FLOAT_OPERATOR(KC(i), luai_numdiv);
      INSTRUCTION(MOD) DIVISION(vRC(i), floor_remainder, FLOAT_FUNCTION(vRC(i), float_remainder));
      INSTRUCTION(MODK) DIVISION(KC(i), floor_remainder, FLOAT_FUNCTION(KC(i), float_remainder));
      INSTRUCTION(IDIV) DIVISION(vRC(i), floor_quotient, FLOAT_OPERATOR(vRC(i), luai_numidiv));
      INSTRUCTION(IDIVK) DIVISION(KC(i), floor_quotient, FLOAT_OPERATOR(KC(i), luai_numidiv));
      INSTRUCTION(POW) FLOAT_FUNCTION(vRC(i), power);
      INSTRUCTION(POWK) FLOAT_FUNCTION(KC(i), power);
      INSTRUCTION(BAND) INTEGER_OPERATOR(vRC(i), l_band);
      INSTRUCTION(BANDK) INTEGER_OPERATOR(KC(i), l_band);
      INSTRUCTION(BOR) INTEGER_OPERATOR(vRC(i), l_bor);
      INSTRUCTION(BORK) INTEGER_OPERATOR(KC(i), l_bor);
      INSTRUCTION(BXOR) INTEGER_OPERATOR(vRC(i), l_bxor);
      INSTRUCTION(BXORK) INTEGER_OPERATOR(KC(i), l_bxor);
      INSTRUCTION(SHL) INTEGER_OPERATOR(vRC(i), luaV_shiftl);
      INSTRUCTION(SHR) INTEGER_OPERATOR(vRC(i), luaV_shiftr);
      INSTRUCTION(SHLI) if (ttisinteger(vRB(i))) GIVE_INTEGER(luaV_shiftl(GETARG_sC(i), ivalue(vRB(i)))); goto general;
      INSTRUCTION(SHRI) if (ttisinteger(vRB(i))) GIVE_INTEGER(luaV_shiftl(ivalue(vRB(i)), -GETARG_sC(i))); goto general;
      INSTRUCTION(UNM)
        if (ttisinteger(vRB(i))) setivalue(OPERAND_A, intop(-, 0, ivalue(vRB(i))))
        else if (ttisfloat(vRB(i))) setfltvalue(OPERAND_A, -fltvalue(vRB(i)))
        else goto general;
        break;
      INSTRUCTION(BNOT)
        if (!ttisinteger(vRB(i))) goto general;
        setivalue(OPERAND_A, ~ivalue(vRB(i)));
        break;
      INSTRUCTION(NOT) settt_(OPERAND_A, l_isfalse(vRB(i)) ? LUA_VTRUE : LUA_VFALSE); break;
      INSTRUCTION(LEN) {
        const TValue *object = vRB(i);
        lua_Integer length;
        if (ttistable(object) && lacks(hvalue(object)->metatable, TM_LEN)) length = known_length(hvalue(object));
        else if (ttisstring(object)) length = tsslen(tsvalue(object));
        else goto general;
        if (length >= 0) setivalue(OPERAND_A, length)
        else search_length(RA(i), hvalue(object));
        THEN(ADDI) break;
      }
      INSTRUCTION(CONCAT)
        savepc(L);
        concatenate(L, RA(i), GETARG_B(i));
        CARRY_ON();

      INSTRUCTION(JMP)
        if (GETARG_sJ(i) <= 0) { NEEDS_STEPS(); PAY_STEPS(); }
        pc += GETARG_sJ(i);
        break;
      INSTRUCTION(EQ) EQUALITY(vRB(i));
      INSTRUCTION(EQK) EQUALITY(KB(i));
      INSTRUCTION(EQI)
        if (ttisinteger(OPERAND_A)) JUMP_IF(ivalue(OPERAND_A) == GETARG_sB(i));
        JUMP_IF(ttisfloat(OPERAND_A) && fltvalue(OPERAND_A) == GETARG_sB(i));
      INSTRUCTION(LT) ORDER(<);
      INSTRUCTION(LE) ORDER(<=);
      INSTRUCTION(LTI) ORDER_WITH_IMMEDIATE(<);
      INSTRUCTION(LEI) ORDER_WITH_IMMEDIATE(<=);
      INSTRUCTION(GTI) ORDER_WITH_IMMEDIATE(>);
      INSTRUCTION(GEI) ORDER_WITH_IMMEDIATE(>=);
      INSTRUCTION(TEST) JUMP_IF(!l_isfalse(OPERAND_A));
      INSTRUCTION(TESTSET)
        if (l_isfalse(vRB(i)) == GETARG_k(i)) { pc++; break; }
        setobjs2s(L, RA(i), RB(i));
        JUMP_AS_NEXT();

      INSTRUCTION(CALL) {
        StkId function = RA(i), top = GETARG_B(i) ? function + GETARG_B(i) : L->top.p;
        int wanted = GETARG_C(i) - 1;
        NEEDS_STEPS();
        if (ttisLclosure(s2v(function))) {
          const Proto *callee = clLvalue(s2v(function))->p;
          StkId last_parameter = function + callee->numparams;
          if (l_unlikely(!ci->next || L->stack_last.p <= top + callee->maxstacksize)) goto general;
          if (l_unlikely(top <= last_parameter)) {
            if (!clear_few(top, last_parameter)) goto general;
            top = last_parameter + 1;
          }
          PAY_STEPS();
          L->top.p = top;
          L->ci = ci = ci->next;
          base = function + 1, k = callee->k, pc = callee->code;
          ci->func.p = function, ci->top.p = base + callee->maxstacksize;
          ci->nresults = wanted, ci->callstatus = 0;
          savepc(L);
          break;
        }
        PAY_STEPS();
        if (call_in_place(L, builtin_at(s2v(function)), function, top - function - 1, wanted)) {
          L->top.p = function + 1;
          break;
        }
        L->top.p = top;
        if (l_likely(!call_other(L, function, wanted))) CARRY_ON();
        ci = L->ci;
        ENTER_FRAME();
        CARRY_ON();
      }
      INSTRUCTION(TAILCALL) {
        StkId function = RA(i);
        NEEDS_STEPS();
        if (l_unlikely(!ttisfunction(s2v(function)) || (TESTARG_k(i) && is_open(L, base)))) goto general;
        PAY_STEPS();
        if (GETARG_B(i)) L->top.p = function + GETARG_B(i);
        if (ttisLclosure(s2v(function))) {
          tail_call(L, ci, function, i);
          ENTER_FRAME();
        } else {
          /* The OP_RETURN that follows passes the results on. Lua's loop skips it, so it is no step. */
          steps = -1;
          call_other(L, function, LUA_MULTRET);
        }
        CARRY_ON();
      }
      INSTRUCTION(RETURN0)
        NEEDS_STEPS();
        if (l_unlikely(ci->nresults > 0) && !clear_few(base - 1, base - 2 + ci->nresults)) goto general;
        PAY_STEPS();
        L->top.p = base - 1 + (ci->nresults > 0 ? ci->nresults : 0);
        goto leave_frame;
      INSTRUCTION(RETURN) {
        int count = GETARG_B(i) ? GETARG_B(i) - 1 : L->top.p - RA(i);
        if (count == 1 && !TESTARG_k(i) && !GETARG_C(i)) goto return_one;
        NEEDS_STEPS();
        if (l_unlikely(L->tbclist.p >= base)) goto general;
        PAY_STEPS();
        return_values(L, ci, RA(i), count, i);
        goto leave_frame;
      }
      INSTRUCTION(RETURN1)
      return_one: {
        int wanted = ci->nresults;
        NEEDS_STEPS();
        if (l_unlikely(wanted > 4)) goto general;
        PAY_STEPS();
        if (wanted != 0) setobjs2s(L, base - 1, RA(i));
        if (l_unlikely(wanted > 1)) clear_few(base, base - 2 + wanted);
        L->top.p = wanted == LUA_MULTRET ? base : base - 1 + wanted;
      }
      leave_frame:
        L->ci = ci->previous;
        if (ci->callstatus & CIST_FRESH) return;
        ci = ci->previous;
        ENTER_FRAME();
        break;
      INSTRUCTION(CLOSURE)
        savestate(L, ci);
        new_closure(L, base, RA(i), GETARG_Bx(i));
        CARRY_ON();
      INSTRUCTION(CLOSE)
        if (l_unlikely(L->tbclist.p >= RA(i))) goto general;
        [[clang::noinline]] luaF_closeupval(L, RA(i));
        break;
      INSTRUCTION(VARARGPREP)
        savepc(L);
        [[clang::noinline]] luaT_adjustvarargs(L, GETARG_A(i), ci, clLvalue(s2v(base - 1))->p);
        CARRY_ON();
      INSTRUCTION(VARARG)
        savestate(L, ci);
        [[clang::noinline]] luaT_getvarargs(L, ci, RA(i), GETARG_C(i) - 1);
        CARRY_ON();

      INSTRUCTION(FORPREP) {
        StkId loop = RA(i);
        const TValue *first = s2v(loop), *step = s2v(loop + 2);
        TValue *last = s2v(loop + 1);
        if (!ttisinteger(first) || !ttisinteger(last) || !ttisinteger(step) || ivalue(step) == 0) goto general;
        lua_Integer low = ivalue(ivalue(step) > 0 ? first : last), high = ivalue(ivalue(step) > 0 ? last : first);
        lua_Unsigned stride = ivalue(step) > 0 ? ivalue(step) : intop(-, 0, ivalue(step));
        lua_Unsigned distance = intop(-, high, low);
        setivalue(s2v(loop + 3), ivalue(first));
        if (high < low) pc += GETARG_Bx(i) + 1;
        else chgivalue(last, stride == 1 ? distance : distance / stride);
        break;
      }
      INSTRUCTION(FORLOOP) {
        StkId loop = RA(i);
        NEEDS_STEPS();
        if (l_unlikely(!ttisinteger(s2v(loop + 2)))) goto general;
        PAY_STEPS();
        if (ivalue(s2v(loop + 1)) == 0) break;
        lua_Integer index = intop(+, ivalue(s2v(loop)), ivalue(s2v(loop + 2)));
        chgivalue(s2v(loop + 1), intop(-, ivalue(s2v(loop + 1)), 1));
        chgivalue(s2v(loop), index);
        setivalue(s2v(loop + 3), index);
        pc -= GETARG_Bx(i);
        break;
      }
      INSTRUCTION(TFORPREP)
        /* Lua calls even `next` from C, which is an error when no more such calls may nest. */
        if (l_unlikely(!l_isfalse(s2v(RA(i) + 3)) || getCcalls(L) + 1 >= LUAI_MAXCCALLS)) goto general;
        /* In Lua's loop, this and the first OP_TFORCALL are one step. */
        steps--;
        pc += GETARG_Bx(i);
        break;
      INSTRUCTION(TFORCALL) {
        StkId loop = RA(i);
        /* The OP_TFORLOOP that follows is run here, and is a step too. */
        if (l_unlikely(airsl_vm.steps_left <= (int64_t)(unsigned)steps)) goto general;
        steps++;
        PAY_STEPS();
        const TValue *control = s2v(loop + 2), *item;
        int is_plain = ttislcf(s2v(loop)) && ttistable(s2v(loop + 1)) && GETARG_C(i) <= 2;
        if (is_plain && fvalue(s2v(loop)) == ipairsaux && ttisinteger(control) &&
            (item = array_item(s2v(loop + 1), intop(+, ivalue(control), 1)))) {
          lua_Integer position = ivalue(control) + 1;
          setobj2s(L, loop + 5, item);
          setivalue(s2v(loop + 4), position);
          chgivalue(s2v(loop + 2), position);
          pc += 1 - GETARG_Bx(*pc);
          break;
        }
        iterate(L, loop, GETARG_C(i), is_plain);
        updatebase(ci);
        i = *pc++;
        if (!ttisnil(s2v(RA(i) + 4))) {
          setobjs2s(L, RA(i) + 2, RA(i) + 4);
          pc -= GETARG_Bx(i);
        }
        CARRY_ON();
      }

      default: goto hand_over;
    }
    continue;
  general:
    pc--;
    steps--;
  hand_over:
    savepc(L);
    if ((steps = execute_generally(L, ci, steps, 1)) == FINISHED) return;
    ci = L->ci;
    ENTER_FRAME();
  }
}
