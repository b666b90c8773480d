import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { listenOnLoopback } from "./process.js";

/**
 * A chat backend in the test's own process. It stores every repeat, so a double cannot hide.
 * The token "ana" or "ana.2" is Ana's. Every room has Ana and Ben in it.
 */
export async function startBackend(t) {
  const backend = {
    stored: [],
    revoked: new Set(),
    texts: (room = "ops") => backend.stored.filter((m) => m.room === room).map((m) => m.text),
    /** These may return a status to answer with. */
    onPost: (_message) => {},
    onFetch: (_message) => {},
  };

  async function answer(request) {
    const url = new URL(request.url, "http://backend");
    const token = request.headers.authorization ?? url.searchParams.get("token");
    const user = token?.split(".")[0];
    const [, first, room, kind, id] = url.pathname.split("/").map(decodeURIComponent);
    if (first === "") return [200, {}];
    if (!user || backend.revoked.has(token)) return [401, {}];
    if (first === "me") return [200, { id: user }];
    if (kind === "members") return [200, { members: ["ana", "ben"] }];
    if (request.method === "GET") {
      const message = backend.stored[id - 1];
      return [backend.onFetch(message) ?? 200, message];
    }
    const message = { room, user, text: (await json(request)).text };
    const status = await backend.onPost(message);
    return status ? [status, {}] : [201, { id: backend.stored.push(message) }];
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request);
    response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
  });
  backend.url = await listenOnLoopback(t, server);
  return backend;
}
