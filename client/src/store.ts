import { Later } from "./loop.js";
import type { Message, Settings, State } from "./types.js";

/** A message as it is stored. */
export interface Entry extends Omit<Message, "state"> {
  /** A `discarded` entry is hidden, and stays until Postern has been told. */
  readonly state: State | "discarded";
  /** The write that made this version. */
  readonly rev?: number;
  /** Its place in the order of sending, and in the order of the inbox. */
  readonly seq?: number;
  readonly place?: number;
  /** Postern's id for it. */
  readonly postId?: string;
  /** Real failures so far. */
  readonly failures?: number;
  /** When it first left, if Postern may have it. */
  readonly triedAt?: number;
  /** An attempt ended with no word on whether Postern stored it. */
  readonly unsure?: boolean;
  /** No tab sends it before this time. It is both the sender's lease and the wait after a failure. */
  readonly notBefore?: number;
  /** The user chose to send it again although its fate is unknown. */
  readonly force?: boolean;
}

export interface Meta {
  /** Names this database in acknowledgements, and tells it from one that was wiped. */
  readonly device: string;
  /** One counter gives out every `rev`, `seq` and `place`. */
  readonly clock: number;
  /** The clock at the last deletion. A tab that is further behind reads everything again. */
  readonly purged: number;
  readonly cursor?: string;
  readonly reset?: boolean;
}

/** The writes of one transaction. They show in the store only once they are on disk. */
export interface Draft {
  tick(): number;
  put(entry: Entry): Entry;
  remove(id: string): void;
  set(meta: Partial<Meta>): void;
}

export interface StoreEvents {
  changed(): void;
  /** The browser wiped the database while this tab still knew of these undelivered messages. */
  wiped(undelivered: Entry[]): void;
  /** Another tab called `erase`. */
  erased(): void;
}

/** Unlike `crypto.randomUUID`, this also works on pages that are served over plain HTTP. */
export const randomId = (): string =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(16).padStart(8, "0")).join("");

export const bySeq = (a: Entry, b: Entry): number => (a.seq ?? 0) - (b.seq ?? 0);

const result = <T>(request: IDBRequest<T>): Promise<T> =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

/**
 * One account's IndexedDB database, and a copy of it in memory.
 *
 * Every transaction first reads what other tabs have written since the last one. So a change
 * decides on current data, under IndexedDB's own lock, and no tab needs to be the leader.
 */
export class Store {
  readonly entries = new Map<string, Entry>();
  meta: Meta = { device: "", clock: 0, purged: 0 };

  readonly #name: string;
  readonly #keep: number;
  readonly #events: StoreEvents;
  readonly #tabs: BroadcastChannel;
  #db?: IDBDatabase;
  #turn: Promise<unknown> = Promise.resolve();
  #closed = false;

  constructor({ url, account, keep }: Settings, events: StoreEvents) {
    this.#name = `postern ${url} ${account}`;
    this.#keep = keep;
    this.#events = events;
    this.#tabs = new BroadcastChannel(this.#name);
    this.#tabs.onmessage = ({ data }) => {
      if (data === "erased") events.erased();
      // If this fails, the next transaction catches up instead.
      else this.refresh().catch(() => {});
    };
  }

  refresh(): Promise<void> {
    return this.update(() => {});
  }

  /** Runs `change` in a transaction, and resolves once its writes are on disk. */
  update<T>(change: (draft: Draft) => T): Promise<T> {
    const attempt = () => this.#transact(change);
    // Browsers drop connections without notice. The second attempt has a new one.
    const done = this.#turn.then(attempt).catch(attempt);
    this.#turn = done.catch(() => {});
    return done;
  }

  /** Stops once the writes that were already asked for are done. */
  async close(): Promise<void> {
    this.#tabs.onmessage = null;
    this.#turn = this.#turn.then(() => {
      this.#closed = true;
      this.#tabs.close();
      this.#disconnect();
    });
    await this.#turn;
  }

  async erase(): Promise<void> {
    const tabs = new BroadcastChannel(this.#name);
    tabs.postMessage("erased");
    tabs.close();
    await this.close();
    await result(indexedDB.deleteDatabase(this.#name));
  }

  async #connect(): Promise<IDBDatabase> {
    const request = indexedDB.open(this.#name, 1);
    request.onupgradeneeded = () => {
      request.result.createObjectStore("entries", { keyPath: "id" }).createIndex("rev", "rev");
      request.result.createObjectStore("meta").put({ device: randomId(), clock: 0, purged: 0 }, 0);
    };
    const db = await result(request);
    db.onversionchange = () => this.#disconnect();
    return db;
  }

  #disconnect(): void {
    this.#db?.close();
    this.#db = undefined;
  }

  async #transact<T>(change: (draft: Draft) => T): Promise<T> {
    if (this.#closed) throw new Later();
    let tx: IDBTransaction | undefined;
    try {
      this.#db ??= await this.#connect();
      tx = this.#db.transaction(["entries", "meta"], "readwrite", { durability: "strict" });
      await this.#catchUp(tx);
      return await this.#write(tx, change);
    } catch (error) {
      try {
        tx?.abort();
      } catch {
        // It had aborted already.
      }
      this.#disconnect();
      throw error;
    }
  }

  async #catchUp(tx: IDBTransaction): Promise<void> {
    const meta: Meta = await result(tx.objectStore("meta").get(0));
    const wiped = meta.device !== this.meta.device;
    if (!wiped && meta.clock === this.meta.clock) return;

    const since = wiped || meta.purged > this.meta.clock ? 0 : this.meta.clock;
    const newer = IDBKeyRange.lowerBound(since, true);
    const entries: Entry[] = await result(tx.objectStore("entries").index("rev").getAll(newer));
    if (wiped) this.#events.wiped([...this.entries.values()].filter((e) => e.state !== "delivered").sort(bySeq));
    if (since === 0) this.entries.clear();
    for (const entry of entries) this.entries.set(entry.id, entry);
    this.meta = meta;
    this.#events.changed();
  }

  async #write<T>(tx: IDBTransaction, change: (draft: Draft) => T): Promise<T> {
    const table = tx.objectStore("entries");
    const written = new Map<string, Entry | undefined>();
    const meta = { ...this.meta };
    const draft: Draft = {
      tick: () => ++meta.clock,
      put: (entry) => {
        const next = { ...entry, rev: draft.tick() };
        table.put(next);
        written.set(next.id, next);
        return next;
      },
      remove: (id) => {
        table.delete(id);
        written.set(id, undefined);
        meta.purged = draft.tick();
      },
      set: (fields) => Object.assign(meta, fields, { clock: draft.tick() }),
    };
    this.#trim(draft);
    const outcome = change(draft);
    if (meta.clock === this.meta.clock) return outcome;

    tx.objectStore("meta").put(meta, 0);
    await new Promise((resolve, reject) => {
      tx.oncomplete = resolve;
      tx.onabort = () => reject(tx.error ?? new Error("IndexedDB aborted a write"));
    });
    for (const [id, entry] of written) {
      if (entry) this.entries.set(id, entry);
      else this.entries.delete(id);
    }
    this.meta = meta;
    this.#tabs.postMessage("changed");
    this.#events.changed();
    return outcome;
  }

  /** Drops the oldest delivered messages, many at a time because a deletion is dear for other tabs. */
  #trim(draft: Draft): void {
    const limit = this.#keep * 1.1;
    if (this.entries.size <= limit) return;
    const delivered = [...this.entries.values()].filter((e) => e.state === "delivered");
    if (delivered.length <= limit) return;
    delivered.sort((a, b) => (b.rev ?? 0) - (a.rev ?? 0));
    for (const { id } of delivered.slice(this.#keep)) draft.remove(id);
  }
}
