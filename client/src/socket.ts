import { API, bodyOf, type Link } from "./link.js";
import type { Settings } from "./types.js";

/** How many heartbeats may pass in silence before the socket counts as half open. */
const PATIENCE = 2.5;

interface Hint {
  type: string;
  cursor: string;
}

interface Ticket {
  ticket: string;
  heartbeat_ms: number;
}

/**
 * Opens one socket and passes on its hints. It resolves when the socket closes, falls silent or
 * is cancelled. If Postern closed it over the credentials, the next ticket is refused, which pauses the link.
 */
export async function listen(
  { url, timeout }: Settings,
  link: Link,
  cancel: AbortSignal,
  hinted: (cursor: string) => void,
): Promise<void> {
  const { ticket, heartbeat_ms } = bodyOf(await link.call<Ticket>("POST", "/live/ticket"));
  if (cancel.aborted) return;
  const socket = new WebSocket(`${url.replace(/^http/, "ws")}${API}/live?ticket=${encodeURIComponent(ticket)}`);

  let watchdog: number | undefined;
  await new Promise((end) => {
    watchdog = setTimeout(end, timeout);
    socket.onclose = cancel.onabort = end;
    socket.onmessage = ({ data }) => {
      const hint: Hint = JSON.parse(data);
      if (hint.type !== "inbox.updated") return;
      clearTimeout(watchdog);
      watchdog = setTimeout(end, heartbeat_ms * PATIENCE);
      hinted(hint.cursor);
    };
  });
  clearTimeout(watchdog);
  socket.close();
}
