// What `node.ts` and `browser.ts` each provide, as `#platform`.

/** The two interfaces of `wasi:filesystem`. */
export interface Filesystem {
  types: object;
  preopens: { getDirectories(): [object, string][] };
}

export const noFilesystem: Filesystem = {
  types: { Descriptor: Object, DirectoryEntryStream: Object },
  preopens: { getDirectories: () => [] },
};

export interface Thread {
  send(message: unknown): void;
  terminate(): void;
}

/** Messages are typed by the two ends. */
export type Listener = (message: never) => void;
