import { bodyOf, busy, type Link } from "./link.js";
import { backoff, Later, type Loop, type Loops, UNTIL_WOKEN } from "./loop.js";
import { listen } from "./socket.js";
import type { Draft, Store } from "./store.js";
import type { InboxOptions, Row, Settings } from "./types.js";

/** Short of the 30 s after which many proxies cut an idle request. */
const POLL_SECONDS = 25;

/** The rest after reading rows. In a busy room it makes one request and one write serve many. */
const GATHER = 250;

interface Page {
  rows: Row[];
  cursor: string;
  more: boolean;
  reset: boolean;
}

/** Postern could not fetch this row's message just now. Passing the row would lose its text for good. */
const postponed = ({ message_status: status = 200 }: Row): boolean => busy(status) || status === 502 || status === 504;

/**
 * Reads rows from the saved cursor into the store.
 *
 * A socket's first hint comes once it is subscribed, and every hint that differs from the cursor
 * starts a read, so no row can fall between the two. Whenever there is no socket, reads are long polls.
 */
export class Inbox {
  readonly #settings: Settings;
  readonly #options: InboxOptions;
  readonly #store: Store;
  readonly #link: Link;
  readonly #settled: (room: string) => void;
  readonly #reader: Loop;
  readonly #closing = new AbortController();
  #poll?: AbortController;
  #subscribed = false;
  #caughtUp = false;
  #acknowledged?: string;
  #limit = Number.POSITIVE_INFINITY;

  /** `settled` hears of each room in which one of this account's own posts has ended. */
  constructor(settings: Settings, store: Store, link: Link, loops: Loops, settled: (room: string) => void) {
    this.#settings = settings;
    this.#options = settings.inbox || {};
    this.#store = store;
    this.#link = link;
    this.#settled = settled;
    loops.start(() => this.#subscribe());
    this.#reader = loops.start(() => this.#read());
  }

  /** Reads now, and gives up a long poll, whose connection may be dead. */
  wake(): void {
    this.#caughtUp = false;
    this.#poll?.abort();
    this.#reader.wake();
  }

  close(): void {
    this.#closing.abort();
  }

  async #subscribe(): Promise<number | undefined> {
    // The last socket's end is acted on only now, after the jitter, to spare a Postern that is restarting.
    if (this.#subscribed) {
      this.#subscribed = false;
      this.wake();
    }
    await listen(this.#settings, this.#link, this.#closing.signal, (cursor) => {
      if (!this.#subscribed || cursor !== this.#store.meta.cursor) this.wake();
      this.#subscribed = true;
    });
    return this.#subscribed ? backoff(this.#settings.backoff, 0) : undefined;
  }

  async #read(): Promise<number> {
    await this.#store.refresh();
    const { device, cursor: after } = this.#store.meta;
    // A browser has six connections to a host, and hidden tabs must not use them up.
    const polling = () => !this.#subscribed && !document.hidden;
    const wait = this.#caughtUp && polling();
    const page = await this.#fetch(after ? { after } : { device }, wait);

    const stop = page.rows.findIndex(postponed);
    if (stop === 0) throw new Later();
    const rows = stop < 0 ? page.rows : page.rows.slice(0, stop);
    const cursor = page.rows[stop - 1]?.cursor ?? page.cursor;
    if (cursor !== after || page.reset) await this.#commit(after, { ...page, rows, cursor });
    await this.#acknowledge();

    this.#caughtUp = !page.more && stop < 0;
    if (!this.#caughtUp) return 0;
    if (rows.length > 0) await new Promise((resolve) => setTimeout(resolve, GATHER));
    // A replica that is shutting down ends each long poll at once, and empty.
    if (polling()) return wait && rows.length === 0 ? this.#settings.backoff.min : 0;
    return this.#subscribed ? UNTIL_WOKEN : POLL_SECONDS * 1000;
  }

  async #fetch(from: Record<string, string>, wait: boolean): Promise<Page> {
    const { expand } = this.#options;
    // A page that is too big for a slow link would never arrive, so each failure halves the next.
    const limit = Math.min(this.#limit, expand ? 100 : 500);
    this.#limit = Math.ceil(limit / 2);
    this.#caughtUp = false;
    this.#poll = wait ? new AbortController() : undefined;

    const query = new URLSearchParams({ ...from, limit: String(limit) });
    if (wait) query.set("wait", String(POLL_SECONDS));
    if (expand) query.set("expand", "true");
    const options = { wait: wait ? POLL_SECONDS * 1000 : 0, cancel: this.#poll };
    const page = bodyOf(await this.#link.call<Page>("GET", `/inbox?${query}`, options));
    this.#limit = limit * 2;
    return page;
  }

  /** Gives a page to the app, and then stores its rows and its cursor together. */
  async #commit(after: string | undefined, { rows, cursor, reset }: Page): Promise<void> {
    const fresh = new Map<string, Row>();
    for (const row of rows) {
      const id = this.#idOf(row);
      if (!this.#store.entries.get(id)?.row) fresh.set(id, row);
    }
    if (fresh.size > 0 || reset) await this.#options.apply?.([...fresh.values()], { reset });

    await this.#store.update((draft) => {
      if (this.#store.meta.cursor !== after) return; // Another tab was faster.
      if (reset) this.#noteReset(draft);
      for (const [id, row] of fresh) {
        // The row of a failure may be older than a retry, so it only prompts a look at the receipt.
        if (row.type !== "message") continue;
        const own = this.#store.entries.get(id);
        draft.put({ ...own, id, room: row.room, state: "delivered", reason: undefined, row, place: draft.tick() });
      }
      draft.set({ cursor });
    });
    for (const row of rows) if (row.key) this.#settled(this.#store.entries.get(row.key)?.room ?? row.room);
  }

  /** A row joins the message that was sent under its key. Any other is known by its event. */
  #idOf({ type, key, room, event_id, cursor }: Row): string {
    if (type !== "message") return cursor;
    const own = this.#store.entries.get(key ?? "");
    if (own && (!own.row || own.row.event_id === event_id)) return own.id;
    return JSON.stringify([room, event_id || cursor]);
  }

  #noteReset(draft: Draft): void {
    draft.set({ reset: true });
    // Their rows may be among those that were missed, and they would wait at the end of the list for ever.
    for (const { id, state, row } of this.#store.entries.values()) if (state === "delivered" && !row) draft.remove(id);
  }

  async #acknowledge(): Promise<void> {
    const { device, cursor } = this.#store.meta;
    if (cursor === this.#acknowledged) return;
    bodyOf(await this.#link.call("POST", "/inbox/ack", { json: { device, cursor } }));
    this.#acknowledged = cursor;
  }
}
