import { Inbox } from "./inbox.js";
import { Link } from "./link.js";
import { Loops, UNTIL_WOKEN } from "./loop.js";
import { Outbox } from "./outbox.js";
import { bySeq, type Entry, Store } from "./store.js";
import type { Client, Message, Options, Settings, Snapshot } from "./types.js";

export type {
  Client,
  Connection,
  Credentials,
  InboxOptions,
  Message,
  Options,
  Post,
  Row,
  Snapshot,
  State,
} from "./types.js";

const RECONNECT_DELAY = 500;

/** Starts one account's outbox and inbox. Every tab makes its own client, and they share the stored queue. */
export function createClient<Content = unknown, Body = unknown>(
  options: Options<Content, Body>,
): Client<Content, Body> {
  const settings = withDefaults(options as Options);
  const listeners = new Set<() => void>();
  const closing = new AbortController();
  let snapshot: Snapshot | undefined;
  let announcing = false;
  let reconnecting: number | undefined;

  const loops = new Loops(settings.backoff, changed);
  const link = new Link(settings, { changed, reconnected, accountChanged: close });
  const store = new Store(settings, {
    changed() {
      outbox.startLines();
      changed();
    },
    wiped: (undelivered) => outbox.restore(undelivered),
    erased: close,
  });
  const outbox = new Outbox(settings, store, link, loops, changed);
  const inbox = settings.inbox ? new Inbox(settings, store, link, loops, (room) => outbox.wake(room)) : undefined;
  if (!inbox) loops.start(() => link.probe().then(() => UNTIL_WOKEN));

  const { signal } = closing;
  addEventListener("online", resume, { signal });
  // The browser's word is only a reason to check: it says "offline" even when localhost works.
  addEventListener("offline", wake, { signal });
  document.addEventListener("visibilitychange", () => document.hidden || resume(), { signal });

  function changed(): void {
    snapshot = undefined;
    if (announcing) return;
    announcing = true;
    queueMicrotask(() => {
      announcing = false;
      for (const listener of listeners) {
        try {
          listener();
        } catch (error) {
          reportError(error);
        }
      }
    });
  }

  function wake(): void {
    inbox?.wake();
    loops.wake();
  }

  function resume(): void {
    link.resume();
    wake();
  }

  /** Delayed, or one request that always fails and one that always works would wake each other without end. */
  function reconnected(): void {
    if (reconnecting) return;
    reconnecting = setTimeout(() => {
      reconnecting = undefined;
      wake();
    }, RECONNECT_DELAY);
  }

  function close(): void {
    closing.abort();
    link.close();
    loops.stop();
    inbox?.close();
    void store.close();
  }

  function takeSnapshot(): Snapshot {
    if (link.state === "closed") return { messages: [], connection: "closed", reset: false };
    const messages = [...store.entries.values()].filter(({ state }) => state !== "discarded").sort(byPlace);
    for (const entry of outbox.unsaved.values()) if (!store.entries.has(entry.id)) messages.push(entry);
    return { messages: messages as Message[], connection: link.state, reset: !!store.meta.reset, error: loops.error };
  }

  return {
    send: (room, content) => outbox.send(room, content),
    retry: (id) => outbox.retry(id),
    discard: (id) => outbox.discard(id),
    resume,
    clearReset: () => store.update((draft) => draft.set({ reset: false })),
    snapshot() {
      snapshot ??= takeSnapshot();
      return snapshot as Snapshot<Content, Body>;
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    close,
    erase() {
      close();
      return store.erase();
    },
  };
}

function byPlace(a: Entry, b: Entry): number {
  return (a.place ?? Number.MAX_VALUE) - (b.place ?? Number.MAX_VALUE) || bySeq(a, b);
}

function withDefaults(options: Options): Settings {
  const {
    account,
    credentials,
    post,
    url = "/",
    inbox = {},
    onFailure = "continue",
    timeout = 10_000,
    backoff = { min: 1000, max: 30_000 },
    remember = 86_400_000,
    keep = 10_000,
  } = options;
  if (!account || typeof credentials !== "function" || typeof post !== "function") {
    throw new TypeError("createClient needs account, credentials() and post()");
  }
  if (onFailure !== "continue" && onFailure !== "block") throw new TypeError("onFailure must be continue or block");
  if (![timeout, backoff.min, backoff.max, remember, keep].every((n) => n > 0)) {
    throw new RangeError("timeout, backoff, remember and keep must be above zero");
  }
  const base = new URL(url, location.href).href.replace(/\/$/, "");
  return { account, credentials, post, url: base, inbox, onFailure, timeout, backoff, remember, keep };
}
