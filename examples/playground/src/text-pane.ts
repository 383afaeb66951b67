/** In characters. The browser lays out only the blocks that are in view, so a flood costs it little. */
const BLOCK_LENGTH = 4096;

/** Text that grows at its end. */
export class TextPane {
  #waiting = "";

  constructor(private readonly element: HTMLElement) {}

  /** Cheap enough for every write of a script. Nothing shows until `flush`. */
  add(text: string): void {
    this.#waiting += text;
  }

  clear(): void {
    this.#waiting = "";
    this.element.replaceChildren();
  }

  flush(): void {
    if (this.#waiting === "") return;
    let block = this.element.lastElementChild as HTMLElement | null;
    const text = (block?.textContent ?? "") + this.#waiting;
    this.#waiting = "";
    for (let from = 0; from < text.length; block = null) {
      const piece = firstBlock(text.slice(from));
      block ??= this.element.appendChild(document.createElement("span"));
      // Appending keeps a selection that the visitor has made.
      const shown = block.textContent;
      if (piece.startsWith(shown)) block.append(piece.slice(shown.length));
      else block.textContent = piece;
      block.style.setProperty("--lines", String(piece.split("\n").length - 1 || 1));
      from += piece.length;
    }
  }
}

/** It ends with a line if it can, and never in the middle of a character. */
function firstBlock(text: string): string {
  if (text.length <= BLOCK_LENGTH) return text;
  const most = text.slice(0, BLOCK_LENGTH).replace(/[\uD800-\uDBFF]$/, "");
  return most.slice(0, most.lastIndexOf("\n") + 1) || most;
}
