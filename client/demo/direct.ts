import type { Connection, Snapshot } from "postern-client";
import { authorization, type Bubble, type Chat, type Content, type Person, ROOM, type Stored } from "./model.js";

const RETRY_AFTER = [1000, 2000, 4000];
const POLL_EVERY = 700;

const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * The client that most chat apps have, for comparison: it posts straight to the backend,
 * retries each message on its own timer, and polls the history while `inUse` says so.
 */
export function createDirectChat(person: Person, inUse: () => boolean): Chat {
  const url = `/demo/net/${person.id}/direct/api/rooms/${ROOM}/messages`;
  const listeners = new Set<() => void>();
  const pending = new Map<string, Bubble>();
  let history: Bubble[] = [];
  let connection: Connection = "connecting";
  let snapshot: Snapshot<Content, Stored> = { messages: [], connection, reset: false };

  function changed(): void {
    snapshot = { messages: [...history, ...pending.values()], connection, reset: false };
    for (const listener of listeners) listener();
  }

  function request(init: RequestInit, key = ""): Promise<Response | undefined> {
    const headers = { ...authorization(person), "Idempotency-Key": key };
    return fetch(url, { ...init, headers, signal: AbortSignal.timeout(4000) }).catch(() => undefined);
  }

  async function poll(): Promise<void> {
    const response = await request({});
    const page: { messages: Stored[] } | undefined = await response?.json().catch(() => undefined);
    connection = page ? "online" : "offline";
    if (page) {
      history = page.messages.reverse().map((message) => {
        const row = { cursor: "", type: "message", room: ROOM, sender: message.user, at: "", message } as const;
        return { id: message.id, room: ROOM, state: "delivered", row };
      });
      for (const { key } of page.messages) if (pending.get(key)?.state === "delivered") pending.delete(key);
    }
    changed();
  }

  async function post(bubble: Bubble): Promise<void> {
    const mark = (state: Bubble["state"]) => {
      pending.set(bubble.id, { ...bubble, state });
      changed();
    };
    mark("sending");
    const body = JSON.stringify({ ...bubble.content, direct: true });
    for (const delay of [0, ...RETRY_AFTER]) {
      await sleep(delay * (0.5 + Math.random()));
      const response = await request({ method: "POST", body }, bubble.id);
      if (response?.ok) return mark("delivered");
      if (response && response.status < 500) break;
    }
    mark("failed");
  }

  void (async () => {
    for (;;) {
      if (inUse()) await poll();
      await sleep(POLL_EVERY);
    }
  })();

  return {
    async send(room, content) {
      void post({ id: `${person.id}-${content.written}`, room, state: "sending", content });
      return false;
    },
    async retry(id) {
      const bubble = pending.get(id);
      if (bubble) void post(bubble);
      return !!bubble;
    },
    async discard(id) {
      const found = pending.delete(id);
      changed();
      return found;
    },
    snapshot: () => snapshot,
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}
