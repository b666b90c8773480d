import { isActive, Line } from "./line.js";
import type { Link } from "./link.js";
import { type Loop, type Loops, UNTIL_WOKEN } from "./loop.js";
import { UNTRIED } from "./outcome.js";
import { type Entry, randomId, type Store } from "./store.js";
import type { Settings } from "./types.js";

const givenUp = ({ state }: Entry): boolean => state === "failed" || state === "unknown";

/** Takes messages from the app, stores them, and keeps a line running for each room that has work. */
export class Outbox {
  /** What is shown but not on disk yet, oldest first. */
  unsaved = new Map<string, Entry>();

  readonly #settings: Settings;
  readonly #store: Store;
  readonly #link: Link;
  readonly #loops: Loops;
  readonly #changed: () => void;
  readonly #lines = new Map<string, Loop>();
  readonly #saver: Loop;
  /** The write that the next message will join. */
  #batch?: Promise<void>;

  constructor(settings: Settings, store: Store, link: Link, loops: Loops, changed: () => void) {
    this.#settings = settings;
    this.#store = store;
    this.#link = link;
    this.#loops = loops;
    this.#changed = changed;
    this.#saver = loops.start(() => this.#save().then(() => UNTIL_WOKEN));
  }

  send(room: string, content: unknown): Promise<boolean> {
    if (this.#link.state === "closed") throw new Error("the Postern client is closed");
    if (!room || typeof room !== "string") throw new TypeError("room must be a string that is not empty");
    const id = randomId();
    // The copy keeps every attempt the same, and throws now if the content cannot be stored.
    this.unsaved.set(id, { id, room, state: "sending", content: structuredClone(content), writtenAt: Date.now() });
    this.#changed();
    return this.#save().then(
      () => true,
      () => {
        this.#saver.wake();
        return false;
      },
    );
  }

  /** Stores entries again, ahead of any that were written since. */
  restore(entries: Entry[]): void {
    if (entries.length === 0) return;
    this.unsaved = new Map([...entries, ...this.unsaved.values()].map((entry) => [entry.id, entry]));
    this.#saver.wake();
  }

  retry(id: string): Promise<boolean> {
    return this.#store.update((draft) => {
      const entry = this.#store.entries.get(id);
      if (!entry || !givenUp(entry)) return false;
      // If the line has moved on, the message now belongs after those that overtook it.
      const seq = this.#settings.onFailure === "block" ? entry.seq : draft.tick();
      const unsure = entry.state === "unknown";
      draft.put({ ...entry, ...UNTRIED, state: "sending", seq, failures: 0, reason: undefined, unsure, force: unsure });
      this.wake(entry.room);
      return true;
    });
  }

  async discard(id: string): Promise<boolean> {
    // A write that is under way may be saving it after all.
    await this.#store.refresh().catch(() => {});
    const unsaved = this.#store.entries.has(id) ? undefined : this.unsaved.get(id);
    if (unsaved?.state === "unsaved" && !unsaved.triedAt) {
      this.unsaved.delete(id);
      this.#changed();
      this.#saver.wake();
      return true;
    }
    return this.#store.update((draft) => {
      const entry = this.#store.entries.get(id);
      const stillHere = entry?.state === "sending" && !entry.triedAt;
      if (!entry || !(stillHere || givenUp(entry))) return false;
      if (entry.postId) draft.put({ ...entry, state: "discarded" });
      else draft.remove(id);
      this.wake(entry.room);
      return true;
    });
  }

  /** It may be called inside a transaction: the line begins with one of its own, which waits its turn. */
  wake(room: string): void {
    this.#lines.get(room)?.wake();
  }

  /** Starts the lines that stored entries need, whichever tab wrote them. */
  startLines(): void {
    if (this.#link.state === "closed") return;
    for (const entry of this.#store.entries.values()) {
      if (isActive(entry) && !this.#lines.has(entry.room)) this.#startLine(entry.room);
    }
  }

  #startLine(room: string): void {
    const line = new Line(room, this.#settings, this.#store, this.#link);
    const loop = this.#loops.start(async () => {
      const rest = await line.flush();
      if (line.idle) {
        this.#lines.delete(room);
        loop.stop();
      }
      return rest;
    });
    this.#lines.set(room, loop);
  }

  /** Writes all that is unsaved in one transaction, so that a later message is never stored without an earlier one. */
  #save(): Promise<void> {
    this.#batch ??= this.#writeBatch();
    return this.#batch;
  }

  async #writeBatch(): Promise<void> {
    try {
      const saved = await this.#store.update((draft) => {
        this.#batch = undefined;
        const entries = [...this.unsaved.values()];
        for (const entry of entries) {
          const state = entry.state === "unsaved" ? "sending" : entry.state;
          if (!this.#store.entries.has(entry.id)) draft.put({ ...entry, state, seq: draft.tick() });
          this.wake(entry.room);
        }
        return entries;
      });
      for (const { id } of saved) this.unsaved.delete(id);
    } catch (error) {
      this.#batch = undefined;
      for (const [id, entry] of this.unsaved) {
        if (entry.state === "sending") this.unsaved.set(id, { ...entry, state: "unsaved" });
      }
      this.#changed();
      throw error;
    }
  }
}
