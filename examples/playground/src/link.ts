// A draft in the fragment of an address, which a browser does not send to the server.
import { decode, encode, type Draft } from "./draft.js";

/** The digit is the version of the format: JSON, deflated, in base64url. */
const PREFIX = "#script1=";
const MAX_BYTES = 512 << 10;
const TOO_LARGE = `A link can hold at most ${MAX_BYTES >> 10} KiB of script.`;
const DAMAGED = "This link is damaged or incomplete, so its script cannot be opened.";

export const holdsDraft = (fragment: string): boolean => /^#script\d+=/.test(fragment);

export async function linkTo(draft: Draft): Promise<string> {
  const text = new Blob([encode(draft)]);
  if (text.size > MAX_BYTES) throw new RangeError(TOO_LARGE);
  const packed = await new Response(text.stream().pipeThrough(new CompressionStream("deflate"))).arrayBuffer();
  const base64 = btoa(Array.from(new Uint8Array(packed), (byte) => String.fromCharCode(byte)).join(""));
  return new URL(PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", ""), location.href).href;
}

export async function draftIn(fragment: string): Promise<Draft> {
  if (!fragment.startsWith(PREFIX)) throw new Error("This link was made by a newer version of the playground.");
  const text = await inflate(fragment.slice(PREFIX.length)).catch(() => "");
  if (text === undefined) throw new RangeError(TOO_LARGE);
  const draft = decode(text);
  if (!draft) throw new Error(DAMAGED);
  return draft;
}

/** Gives nothing as soon as the text is too large. */
async function inflate(base64url: string): Promise<string | undefined> {
  const packed = Uint8Array.from(atob(base64url.replaceAll("-", "+").replaceAll("_", "/")), (byte) => byte.charCodeAt(0));
  const stream = new DecompressionStream("deflate");
  const [reader, pieces] = [inSlices(packed).pipeThrough(stream).getReader(), [] as BlobPart[]];
  for (let size = 0; size <= MAX_BYTES; ) {
    const { done, value } = await reader.read();
    if (done) return new Blob(pieces).text();
    pieces.push(value);
    size += value.length;
  }
  await reader.cancel();
  return undefined;
}

/** A browser inflates each piece whole, and a piece can grow a thousandfold. */
function inSlices(bytes: Uint8Array): ReadableStream<BufferSource> {
  let at = 0;
  return new ReadableStream({
    pull: (next) => (at < bytes.length ? next.enqueue(bytes.slice(at, (at += 1024))) : next.close()),
  });
}
