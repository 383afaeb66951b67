import { handles, newId, NO_REQUEST, type Worker } from "./worker.js";

export function checkFuel(fuel: number): void {
  if (!Number.isSafeInteger(fuel) || fuel < 0) {
    throw new RangeError(`fuel must be a whole number from 0 to 2^53 - 1, not ${String(fuel)}`);
  }
}

/** The side of an account that only engines use. */
export class Books {
  readonly handle = newId();
  balance = 0;
  #worker?: Worker;

  refill(wanted: number): void {
    const fuel = Math.min(wanted, Number.MAX_SAFE_INTEGER - this.balance);
    this.balance += fuel;
    this.#send(fuel);
  }

  /** Gives the handle, once `worker` has been told of it. */
  join(worker: Worker): number {
    if (this.#worker !== worker) {
      this.#worker = worker;
      this.#send(this.balance);
    }
    return this.handle;
  }

  bill(fuel: number): void {
    this.balance = Math.max(this.balance - fuel, 0);
  }

  #send(fuel: number): void {
    this.#worker?.send(NO_REQUEST, { type: "refill", handle: this.handle, fuel });
  }
}

export let booksOf: (account: FuelAccount) => Books;

/**
 * A balance of fuel that engines and plugins share. Calls that run at once cannot overdraw it.
 *
 * The worker enforces it. The balance is also kept here, so that it outlives the worker.
 */
export class FuelAccount {
  readonly #books = new Books();

  static {
    booksOf = (account) => account.#books;
  }

  constructor(fuel: number) {
    this.refill(fuel);
    handles.register(this.#books, this.#books.handle);
  }

  /** All that was put in, less the fuel of the calls that have ended. */
  get balance(): number {
    return this.#books.balance;
  }

  /** Adds fuel. */
  refill(fuel: number): void {
    checkFuel(fuel);
    this.#books.refill(fuel);
  }
}
