/**
 * How far a message has come.
 *
 *     unsaved ┄▶ sending ──▶ accepted ──▶ delivered
 *                 ▲  │          │
 *           retry │  ▼          ▼
 *                 └─ failed or unknown ┄▶ delivered, if its inbox row turns up
 *
 * - `unsaved`: IndexedDB refused it, so it lives only in this tab. Saving is retried.
 * - `sending`: it waits in this browser, or is on its way to Postern.
 * - `accepted`: Postern has it on disk, and will deliver it even if the browser closes.
 * - `delivered`: the backend has it. Other people's messages are always in this state.
 * - `failed`: it was given up, and nothing suggests that the backend has it.
 * - `unknown`: the backend may have it. Only the user can decide to send it again.
 */
export type State = "unsaved" | "sending" | "accepted" | "delivered" | "failed" | "unknown";

/** An inbox row. `Body` is the backend's JSON for one message. */
export interface Row<Body = unknown> {
  readonly cursor: string;
  readonly type: "message" | "message.failed" | "message.unknown";
  readonly room: string;
  readonly event_id?: string;
  readonly sender?: string;
  readonly at: string;
  readonly preview?: string;
  /** Postern's id and the idempotency key, on the sender's own rows. */
  readonly id?: string;
  readonly key?: string;
  readonly reason?: string;
  /** With `expand`: the message, or else the status with which the backend refused it. */
  readonly message?: Body;
  readonly message_status?: number;
}

/** One bubble. The object is replaced when it changes, and only then. */
export interface Message<Content = unknown, Body = unknown> {
  /** Never changes. For a message written in this browser it is the idempotency key. */
  readonly id: string;
  readonly room: string;
  readonly state: State;
  /** What was given to `send`, and when by this browser's clock. */
  readonly content?: Content;
  readonly writtenAt?: number;
  /** Present once the message has come through the inbox. */
  readonly row?: Row<Body>;
  /** Why it is `failed` or `unknown`. */
  readonly reason?: string;
}

/** `paused` waits for new credentials. `closed` is final. */
export type Connection = "connecting" | "online" | "offline" | "paused" | "closed";

export interface Snapshot<Content = unknown, Body = unknown> {
  /** Every room: what came through the inbox in its order, then the rest in the order of sending. */
  readonly messages: readonly Message<Content, Body>[];
  readonly connection: Connection;
  /** Rows were missed: reload history from the backend, then call `clearReset`. */
  readonly reset: boolean;
  /** What holds up work, other than the network: IndexedDB, `apply`, or a refusal by Postern. */
  readonly error?: Error;
}

export interface Credentials {
  /** Whose credentials these are. The client closes if that is not its own account. */
  account: string;
  headers?: Record<string, string>;
  query?: Record<string, string>;
  /** Send cookies to a Postern on another origin. */
  cookies?: boolean;
}

/** The backend's own request for posting a message. */
export interface Post {
  /** Appended to `Options.url`. It starts with a slash, and its values are already escaped. */
  path: string;
  /** Default: POST. */
  method?: string;
  headers?: Record<string, string>;
  body?: BodyInit;
}

export interface InboxOptions<Body = unknown> {
  /** Have Postern fetch each row's message from the backend. */
  expand?: boolean;
  /**
   * Writes new rows to the app's own storage. They are acknowledged only after it resolves,
   * and offered again if it throws. A crash or a second tab can repeat a row.
   */
  apply?(rows: readonly Row<Body>[], page: { reset: boolean }): void | Promise<void>;
}

export interface Options<Content = unknown, Body = unknown> {
  /** Each account has its own queue and inbox. */
  account: string;
  /** Called before every request. Return nothing while nobody is signed in. */
  credentials(): Credentials | undefined | Promise<Credentials | undefined>;
  /** Called for every attempt. Apart from credentials, it must give the same request each time. */
  post(message: { room: string; key: string; content: Content }): Post;
  /** Where Postern is. Default: the page's origin. */
  url?: string;
  /** `false` where Postern has no inbox. */
  inbox?: InboxOptions<Body> | false;
  /** With `block`, a message leaves only once the one before it is delivered or discarded. */
  onFailure?: "continue" | "block";
  /** Milliseconds for one request. Default: 10 s. */
  timeout?: number;
  /** Milliseconds between tries. Default: 1 s, doubling to 30 s. */
  backoff?: { min: number; max: number };
  /** Postern's `delivery.remember`, in milliseconds. Default: 24 h. */
  remember?: number;
  /** How many delivered messages stay in IndexedDB and in the snapshot. Default: 10,000. */
  keep?: number;
}

export type Settings<Content = unknown, Body = unknown> = Required<Options<Content, Body>>;

/** The methods need no `this`, so they can be passed around. */
export interface Client<Content = unknown, Body = unknown> {
  /** Shows the message at once. Resolves to whether it is on disk; if not, it is `unsaved`. */
  send(room: string, content: Content): Promise<boolean>;
  /** Sends a `failed` or `unknown` message again. Resolves to false for any other. */
  retry(id: string): Promise<boolean>;
  /** Drops a message that was given up or has not left yet. Resolves to false for any other. */
  discard(id: string): Promise<boolean>;
  /** Tries everything now. Call it when the credentials have changed. */
  resume(): void;
  clearReset(): Promise<void>;
  /** The same object until something changes. */
  snapshot(): Snapshot<Content, Body>;
  /** Calls `listener` after each change, until the returned function is called. */
  subscribe(listener: () => void): () => void;
  /** Stops and shows nothing more. What is stored waits for this account's next client. */
  close(): void;
  /** Closes this account's client in every tab and deletes its data, unsent messages included. */
  erase(): Promise<void>;
}
