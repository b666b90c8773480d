import { Later } from "./loop.js";
import type { Connection, Credentials, Post, Settings } from "./types.js";

export const API = "/_postern/v1";

/** The longest that a `Retry-After` is obeyed. */
export const MAX_DELAY = 300_000;

export interface Reply<Body = unknown> {
  status: number;
  headers: Headers;
  /** Absent unless the body is JSON. */
  body?: Body;
  /** Present if this is one of Postern's own errors. */
  problem?: { code: string; detail?: string };
  /** `Retry-After`, in milliseconds. */
  delay: number;
}

export interface LinkEvents {
  changed(): void;
  reconnected(): void;
  /** The app's credentials now belong to someone else. */
  accountChanged(): void;
}

/** A request that is ready to leave, with the credentials of the moment. */
export type Send = <Body>(wait?: number, cancel?: AbortController) => Promise<Reply<Body>>;

/** Whether a status says "not now", and nothing about the request itself. */
export const busy = (status: number): boolean => [401, 408, 425, 429, 503].includes(status);

/** Makes every HTTP request, and learns from them whether Postern can be reached. */
export class Link {
  state: Connection = "connecting";

  readonly #settings: Settings;
  readonly #events: LinkEvents;
  readonly #inFlight = new Set<AbortController>();
  /** The credentials that met a 401. `resume` swaps the holder, so that a late 401 pauses nothing. */
  #pause: { rejected?: string } = {};

  constructor(settings: Settings, events: LinkEvents) {
    this.#settings = settings;
    this.#events = events;
  }

  /** Lets rejected credentials be tried once more: a cookie can change without our seeing it. */
  resume(): void {
    this.#pause = {};
  }

  close(): void {
    this.#become("closed");
    for (const request of this.#inFlight) request.abort();
  }

  /** Throws `Later` while there are no usable credentials, and anything else if `post` is malformed. */
  async prepare(post: () => Post): Promise<Send> {
    const pause = this.#pause;
    const credentials = await this.#credentials();
    const { path, method = "POST", headers, body } = post();
    if (!path.startsWith("/")) throw new TypeError("a post's path must start with a slash");
    const query = String(new URLSearchParams(credentials.query));
    const request = new Request(this.#settings.url + path + (query && (path.includes("?") ? "&" : "?") + query), {
      method,
      body,
      headers: { ...credentials.headers, ...headers },
      credentials: credentials.cookies ? "include" : "same-origin",
      cache: "no-store",
      // A captive portal's redirect must not be given the message or the credentials.
      redirect: "manual",
    });

    return async <Body>(wait = 0, cancel = new AbortController()) => {
      const reply = await this.#fetch<Body>(request, wait, cancel);
      if (reply.status === 401) {
        pause.rejected = JSON.stringify(credentials);
        if (pause === this.#pause) this.#become("paused");
      } else if (reply.problem || reply.headers.has("Postern-State")) {
        this.#become("online");
      }
      return reply;
    };
  }

  /** Calls the client API. It returns only an answer of Postern's own, and otherwise throws `Later`. */
  async call<Body>(
    method: string,
    path: string,
    { json, wait, cancel }: { json?: object; wait?: number; cancel?: AbortController } = {},
  ): Promise<Reply<Body>> {
    const content = json && { headers: { "Content-Type": "application/json" }, body: JSON.stringify(json) };
    const send = await this.prepare(() => ({ method, path: API + path, ...content }));
    const reply = await send<Body>(wait, cancel);
    const { status, body, problem } = reply;
    const ours = problem || status === 204 || (body && (status === 200 || status === 202));
    if (status !== 401) this.#become(ours ? "online" : "offline");
    if (!ours || busy(status) || status >= 500) throw new Later(reply.delay);
    return reply;
  }

  /** Throws `Later` unless Postern itself answers. */
  async probe(): Promise<void> {
    await this.call("GET", "/messages/probe");
  }

  async #credentials(): Promise<Credentials> {
    const { account, credentials, timeout } = this.#settings;
    if (this.state === "closed") throw new Later();
    const current = await new Promise<Credentials | undefined>((resolve, reject) => {
      AbortSignal.timeout(timeout).onabort = reject;
      Promise.resolve().then(credentials).then(resolve, reject);
    }).catch(() => {
      // Refreshing a token needs the network too.
      throw this.#stall("offline");
    });
    if (current && current.account !== account) this.#events.accountChanged();
    if (current?.account !== account || JSON.stringify(current) === this.#pause.rejected) throw this.#stall("paused");
    return current;
  }

  async #fetch<Body>(request: Request, wait: number, cancel: AbortController): Promise<Reply<Body>> {
    if (this.state === "closed") throw new Later();
    const timer = setTimeout(() => cancel.abort("stalled"), this.#settings.timeout + wait);
    this.#inFlight.add(cancel);
    try {
      const response = await fetch(request, { signal: cancel.signal });
      const { status, headers } = response;
      const body = await response.json().catch((error) => {
        if (!(error instanceof SyntaxError)) throw error;
      });
      return {
        status,
        headers,
        body,
        problem: status >= 400 && String(body?.type).startsWith("urn:postern:") ? body : undefined,
        delay: Math.min(MAX_DELAY, Number(headers.get("Retry-After")) * 1000 || 0),
      };
    } catch {
      const { aborted, reason } = cancel.signal;
      throw aborted && reason !== "stalled" ? new Later() : this.#stall("offline");
    } finally {
      clearTimeout(timer);
      this.#inFlight.delete(cancel);
    }
  }

  #stall(state: Connection): Later {
    this.#become(state);
    return new Later();
  }

  #become(state: Connection): void {
    const before = this.state;
    if (before === state || before === "closed") return;
    this.state = state;
    this.#events.changed();
    if (state === "online" && before !== "connecting") this.#events.reconnected();
  }
}

/** The body of a successful call. A refusal becomes an error that the snapshot shows. */
export function bodyOf<Body>({ body, problem }: Reply<Body>): Body {
  if (problem) throw new Error(`Postern: ${problem.detail ?? problem.code}`);
  return body as Body;
}
