// What an answer to a post means for its entry. Nothing here has side effects.

import { busy, type Reply } from "./link.js";
import { backoff } from "./loop.js";
import type { Entry } from "./store.js";
import type { Settings } from "./types.js";

const MAX_FAILURES = 5;

export interface Receipt {
  id: string;
  state: "queued" | "sending" | "delivered" | "failed" | "unknown";
  reason?: string;
}

export type Patch = Partial<Entry>;

/** The fields of an entry that has never left the browser. */
export const UNTRIED: Patch = { triedAt: undefined, unsure: false, notBefore: 0 };

/** Postern's word on a post, if the reply carries it. The headers are there even when the body is the backend's. */
export function receiptIn({ headers, body }: Reply): Receipt | undefined {
  const id = headers.get("Postern-Message-Id");
  const state = headers.get("Postern-State") as Receipt["state"] | null;
  if (!id || !state) return undefined;
  return { id, state, reason: (body as Receipt | undefined)?.reason };
}

export function afterReceipt(entry: Entry, { id: postId, state, reason }: Receipt): Patch {
  if (state === "queued" || state === "sending") return { postId, state: "accepted", force: false };
  if (state === "delivered") return { postId, state };
  const failures = (entry.failures ?? 0) + 1;
  // The token expired while the post waited in Postern's queue. It goes again under the next one.
  if (state === "failed" && reason === "unauthorized" && failures < MAX_FAILURES) {
    return { ...UNTRIED, postId, state: "sending", failures };
  }
  return { postId, state, reason };
}

/** `entry` is as it was before the attempt was marked. */
export function afterRefusal(entry: Entry, reply: Reply, settings: Settings): Patch {
  const { status, problem, headers, delay } = reply;
  if (busy(status)) {
    // After a 503 the post may be stored all the same.
    const marks = status === 503 ? {} : { triedAt: entry.triedAt, unsure: entry.unsure };
    return { ...marks, notBefore: delay && Date.now() + delay };
  }
  // Postern will say the same again. A 422 means that it holds another version under this key.
  if (problem && status < 500) return { state: status === 422 ? "unknown" : "failed", reason: problem.code };

  // Success without a receipt: no route matched, so the backend got the post directly and a repeat
  // would double it. A page or a redirect (status 0) may instead come from a portal that has just lifted.
  const page = status === 0 || headers.get("Content-Type")?.includes("html");
  if (status < 300 && !page) return { state: "unknown", reason: "not_intercepted" };

  const unsure = entry.unsure || status < 300 || status === 502 || status === 504;
  const failures = (entry.failures ?? 0) + 1;
  if (failures >= MAX_FAILURES) return { state: unsure ? "unknown" : "failed", reason: `http_${status}` };
  return { unsure, failures, notBefore: Date.now() + Math.max(delay, backoff(settings.backoff, failures - 1)) };
}
