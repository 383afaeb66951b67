// The visitor's scripts, kept in the browser. Each has a key of its own, so that tabs do not undo each other's work.
import { decode, encode, type Draft } from "./draft.js";
import { isSettings, type Settings } from "./settings.js";

/** The digit is the version of what is stored. */
const PREFIX = "airsl-wasm-playground/1/";
const SCRIPTS = `${PREFIX}scripts/`;
const PLACE = `${PREFIX}place`;

/** What was open last: a sample or a saved script. */
export interface Place {
  name: string;
  settings: Settings;
}

export class Shelf {
  /** What the browser would not store. It lasts as long as the page. */
  readonly #unstored = new Map<string, string>();
  /** Each script as this tab last read or wrote it. */
  readonly #seen = new Map<string, string | null>();

  /** Whether closing the page would lose a script. */
  get hasUnstored(): boolean {
    return [...this.#unstored.keys()].some((key) => key.startsWith(SCRIPTS));
  }

  get names(): string[] {
    const keys = new Set([...attempt(() => Object.keys(localStorage), []), ...this.#unstored.keys()]);
    const names = [...keys].filter((key) => key.startsWith(SCRIPTS)).map((key) => key.slice(SCRIPTS.length));
    return names.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  }

  get place(): Place | undefined {
    const place = attempt(() => JSON.parse(this.#get(PLACE) ?? ""), undefined);
    return typeof place?.name === "string" && isSettings(place.settings) ? place : undefined;
  }

  set place(place: Place) {
    this.#set(PLACE, JSON.stringify(place));
  }

  open(name: string): Draft | undefined {
    const text = this.#get(SCRIPTS + name);
    this.#seen.set(name, text);
    return decode(text);
  }

  /** Gives the name that it is saved under: a new one, if `name` is not saved or another tab has changed it. */
  save(name: string, draft: Draft): string {
    const isOurs = this.#seen.get(name) === (this.#get(SCRIPTS + name) ?? "");
    return this.#write(isOurs ? name : this.#freeName("Script"), draft);
  }

  /** Keeps a script from a link, unless the same one is here already. Gives its name. */
  receive(draft: Draft): string {
    const text = encode(draft);
    return this.names.find((name) => this.#get(SCRIPTS + name) === text) ?? this.#write(this.#freeName("Shared script"), draft);
  }

  remove(name: string): void {
    this.#unstored.delete(SCRIPTS + name);
    attempt(() => localStorage.removeItem(SCRIPTS + name), undefined);
  }

  #freeName(stem: string): string {
    let number = 1;
    while (this.#get(`${SCRIPTS}${stem} ${number}`) !== null) number++;
    return `${stem} ${number}`;
  }

  #write(name: string, draft: Draft): string {
    const text = encode(draft);
    this.#set(SCRIPTS + name, text);
    this.#seen.set(name, text);
    return name;
  }

  #get(key: string): string | null {
    return this.#unstored.get(key) ?? attempt(() => localStorage.getItem(key), null);
  }

  #set(key: string, text: string): void {
    try {
      localStorage.setItem(key, text);
      this.#unstored.delete(key);
    } catch {
      this.#unstored.set(key, text);
    }
  }
}

/** Where storage is forbidden, even naming it throws. */
function attempt<T>(action: () => T, otherwise: T): T {
  try {
    return action();
  } catch {
    return otherwise;
  }
}
