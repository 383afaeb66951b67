// The host functions of the shared cases.
export const host = {
  add: (a, b) => a + b,
  echo: (value) => value,
  fail() {
    throw new Error("out of stock");
  },
};
