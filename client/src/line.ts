import { bodyOf, busy, type Link, MAX_DELAY, type Send } from "./link.js";
import { Later } from "./loop.js";
import { afterReceipt, afterRefusal, type Patch, type Receipt, receiptIn } from "./outcome.js";
import { bySeq, type Entry, type Store } from "./store.js";
import type { Settings } from "./types.js";

/** Whether an entry still needs something from Postern. */
export const isActive = ({ state }: Entry): boolean =>
  state === "sending" || state === "accepted" || state === "discarded";

/**
 * One room's messages, on their way out.
 *
 * Any tab may work on a line. It marks the head before sending it, which keeps other tabs away
 * until the request has timed out, and it records the result only if the entry is still as it
 * left it. So a tab that freezes or closes costs one timeout, and its key makes the repeat harmless.
 */
export class Line {
  readonly #room: string;
  readonly #settings: Settings;
  readonly #store: Store;
  readonly #link: Link;

  constructor(room: string, settings: Settings, store: Store, link: Link) {
    this.#room = room;
    this.#settings = settings;
    this.#store = store;
    this.#link = link;
  }

  get idle(): boolean {
    return !this.#entries().some(isActive);
  }

  /** Goes as far as it can, and says how long to rest, if it knows. */
  async flush(): Promise<number | undefined> {
    await this.#store.refresh();
    await this.#settle();
    let rest: number | undefined;
    for (let head = this.#head(); head; head = this.#head()) {
      const wait = (head.notBefore ?? 0) - Date.now();
      // No wait is set any longer than this, so a longer one means that the clock was put back.
      if (wait > 0 && wait <= MAX_DELAY + this.#settings.timeout) return wait;
      await this.#attempt(head);
      rest = 0;
    }
    return rest;
  }

  #entries(): Entry[] {
    const entries = [];
    for (const entry of this.#store.entries.values()) {
      if (entry.seq && entry.room === this.#room) entries.push(entry);
    }
    return entries.sort(bySeq);
  }

  /** Learns how the posts that Postern holds have ended. They end in order, so it stops at the first that has not. */
  async #settle(): Promise<void> {
    for (const { id } of this.#entries().filter(isActive)) {
      const entry = this.#store.entries.get(id);
      const path = `/messages/${encodeURIComponent(entry?.postId ?? "")}`;
      if (entry?.state === "discarded") {
        // A Postern that blocks on failure holds the room until it hears this. It will not hear it in
        // an outage, when it still takes posts, so the line does not wait.
        const told = await this.#link.call("DELETE", path).catch(() => {});
        if (told) await this.#store.update((draft) => this.#isCurrent(entry) && draft.remove(id));
      } else if (entry?.state === "accepted") {
        const reply = await this.#link.call<Receipt>("GET", path);
        const patch: Patch =
          reply.status === 404 ? { state: "unknown", reason: "forgotten" } : afterReceipt(entry, bodyOf(reply));
        if (patch.state === "accepted") return;
        await this.#record(entry, patch);
      }
    }
  }

  /** The message that may leave now. */
  #head(): Entry | undefined {
    const line = this.#entries().filter(({ state }) => state !== "delivered");
    const at = line.findIndex(({ state }) => state === "sending");
    if (at > 0 && this.#settings.onFailure === "block") return undefined;
    // One that Postern handed back waits to see whether those behind it come back too.
    if (line.slice(at + 1).some(({ state }) => state === "accepted")) return undefined;
    return line[at];
  }

  /** Why sending `head` would risk a double or the wrong order. */
  #objection(head: Entry): Patch | undefined {
    const { remember, timeout } = this.#settings;
    if (head.triedAt && Date.now() + timeout - head.triedAt > remember) return { state: "unknown", reason: "too_old" };
    const overtaken = (entry: Entry) => bySeq(entry, head) > 0 && ["delivered", "unknown"].includes(entry.state);
    if (head.postId && this.#entries().some(overtaken)) return { state: "failed", reason: "unauthorized" };
    return undefined;
  }

  async #attempt(head: Entry): Promise<void> {
    const send = this.#objection(head) ?? (await this.#prepare(head));
    if (typeof send !== "function") {
      await this.#record(head, send);
      return;
    }

    const now = Date.now();
    const lease = now + this.#settings.timeout;
    const marked = await this.#record(head, { triedAt: head.triedAt ?? now, unsure: true, notBefore: lease });
    if (!marked) return;

    let patch: Patch = { notBefore: 0 };
    try {
      if (Date.now() > lease) throw new Later();
      patch = await this.#exchange(head, send);
    } finally {
      await this.#record(marked, patch);
    }
    if (!patch.state && !patch.notBefore) throw new Later();
  }

  async #prepare({ id: key, room, content }: Entry): Promise<Send | Patch> {
    try {
      return await this.#link.prepare(() => {
        const post = this.#settings.post({ room, key, content });
        return { ...post, headers: { ...post.headers, Prefer: "respond-async" } };
      });
    } catch (error) {
      if (error instanceof Later) throw error;
      reportError(error);
      return { state: "failed", reason: "invalid" };
    }
  }

  /** With no answer from Postern this throws, and so uses none of the message's attempts. */
  async #exchange(head: Entry, send: Send): Promise<Patch> {
    const reply = await send();
    const receipt = receiptIn(reply);
    if (receipt?.state === "unknown" && head.force) return this.#force(head, receipt);
    if (receipt) return afterReceipt(head, receipt);
    // A portal or a gateway may be answering in Postern's place, and that is only being offline.
    if (!reply.problem && !busy(reply.status)) await this.#link.probe();
    return afterRefusal(head, reply, this.#settings);
  }

  /** One choice by the user buys one resend: if its answer is lost, the receipt tells what happened. */
  async #force(head: Entry, { id }: Receipt): Promise<Patch> {
    await this.#link.call("POST", `/messages/${encodeURIComponent(id)}/retry`).catch(() => {});
    return afterReceipt(head, { id, state: "queued" });
  }

  #isCurrent({ id, rev }: Entry): boolean {
    return this.#store.entries.get(id)?.rev === rev;
  }

  /** Changes an entry, unless another tab, the inbox or the user got there first. */
  #record(entry: Entry, patch: Patch): Promise<Entry | false> {
    return this.#store.update((draft) => this.#isCurrent(entry) && draft.put({ ...entry, ...patch }));
  }
}
