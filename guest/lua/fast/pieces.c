/* Short strings and integers, put together with no string made for each. `..` and `io.write` share this. */

#define ROOM_FOR_PIECES 256

/* Fills `room` from its end with the values from `first` up to `top`. Gives their start; NULL for anything else. */
ALWAYS_INLINE char *join_pieces(char room[ROOM_FOR_PIECES], StkId first, StkId top) {
  char *start = room + ROOM_FOR_PIECES;
  for (StkId piece = top; piece-- != first;) {
    const TValue *value = s2v(piece);
    if (start - room < LUAI_MAXSHORTLEN) return NULL;
    if (ttisinteger(value)) {
      start = integer_before(start, ivalue(value));
    } else if (ttisshrstring(value)) {
      start -= tsvalue(value)->shrlen;
      memcpy(start, getshrstr(tsvalue(value)), tsvalue(value)->shrlen);
    } else {
      return NULL;
    }
  }
  return start;
}

/* Adds the pieces to a batch of output that is waiting. False if they have to be written one by one. */
ALWAYS_INLINE int add_to_batch(FILE *file, StkId first, StkId top) {
  size_t left = airsl_left_in_batch(file);
  char room[ROOM_FOR_PIECES], *start = left ? join_pieces(room, first, top) : NULL;
  size_t length = start ? room + sizeof room - start : 0;
  if (length == 0 || length > left) return 0;
  memcpy(airsl_extend_batch(length), start, length);
  return 1;
}
