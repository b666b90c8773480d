// The operator API. The types follow those of internal/admin.

export type ListName = "stuck" | "unknown" | "failed" | "fanout" | "queued";
export type Action = "retry" | "mark-delivered" | "discard";

export interface Post {
  id: string;
  room: string;
  sender: string;
  key?: string;
  state: string;
  event_id?: string;
  cause: string;
  list?: ListName;
  actions: Action[];
  may_double?: boolean;
  waiting?: number;
  attempts: number;
  accepted_at: string;
  next_attempt_at?: string;
}

export interface Page {
  posts: Post[];
  next?: string;
}

export interface Replica {
  id: string;
  host: string;
  version: string;
  mode: string;
  state: string;
  started_at: string;
  backend_error?: string;
  backend_since: string;
  sessions: number;
}

export interface Status {
  now: string;
  findings: { severity: string; text: string; list?: ListName }[];
  upstream: string;
  valkey: {
    error?: string;
    topology?: string;
    version?: string;
    primaries: { address: string; used_memory: number; max_memory: number; replicas: number }[];
  };
  replicas: Replica[];
  queue?: {
    posts: number;
    rooms: number;
    in_flight: number;
    age_seconds: number;
    lists: Record<ListName, number>;
    stuck: Post[];
    paused: { all: boolean; partly?: boolean; rooms: string[] };
  };
}

export interface Point {
  at: string;
  accepted: number;
  delivered: number;
  ended_badly: number;
  depth: number;
  age_seconds: number;
  delivery_lag?: number;
  fanout_lag?: number;
  ack_lag?: number;
}

export interface Pulse {
  from: string;
  to: string;
  step_seconds: number;
  points: Point[];
}

export interface Story {
  now: string;
  post: Post;
  trace_id?: string;
  trace_url?: string;
  stages: { name: string; start: string; end?: string; detail: string; outcome?: string }[];
  obstacles: string[];
  head?: Post;
  audience: {
    total: number;
    members: { user: string; row_at?: string; acknowledged?: string[]; behind?: string[] }[];
    next?: string;
  };
}

export interface Outcome {
  done: number;
  skipped: number;
  skipped_posts: { id: string; why: string }[];
}

export type Params = Record<string, string | undefined>;

export class Unauthorized extends Error {}

/** The token lasts as long as the tab, and is sent only in a header. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value: string) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

export function query(params: Params): string {
  const given = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function call<T>(path: string, init: RequestInit): Promise<T> {
  const bytes = String.fromCharCode(...new TextEncoder().encode(token.get() ?? "")); // a header takes bytes, not text
  const headers = { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/${path}`, { ...init, headers }).catch(() => {
    throw new Error("Postern does not answer");
  });
  if (reply.status === 401) throw new Unauthorized("That token is not accepted.");
  if (reply.ok) return reply.json();
  const problem = await reply.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The answer was ${reply.status}`);
}

export const get = <T>(path: string, params: Params = {}) =>
  call<T>(path + query(params), { signal: AbortSignal.timeout(15_000) });

export const post = <T>(path: string, body: object) => call<T>(path, { method: "POST", body: JSON.stringify(body) });
