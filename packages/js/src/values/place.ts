export const MAX_DEPTH = 1000;

const MAX_SHOWN_STEPS = 16;
const MAX_SHOWN_KEY_LENGTH = 64;

/** Adds where in a value a fault is, given the keys that lead there. A list counts from 1, as in Lua. */
export function placed(reason: string, path: unknown[]): string {
  const step = (key: unknown) => {
    const shown = String(key).slice(0, MAX_SHOWN_KEY_LENGTH);
    return typeof key === "string" ? `.${shown}` : `[${shown}]`;
  };
  const place = path.slice(0, MAX_SHOWN_STEPS).map(step).join("").replace(/^\./, "");
  return path.length === 0 ? reason : `${reason} at \`${place}${path.length > MAX_SHOWN_STEPS ? "…" : ""}\``;
}
