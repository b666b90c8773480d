import { createServer, request as httpRequest } from "node:http";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { listenOnLoopback } from "./process.js";

export const html = (status) => (call) => call.reply(status, { "Content-Type": "text/html" }, "<h1>Hello</h1>");
export const drop = (call) => call.drop();
export const stall = () => {};
export const loseReply = (call) => call.fetch().then(call.drop);

/** Applies each fault to one call, and then lets the rest through. */
export const inTurn =
  (...faults) =>
  (call) =>
    (faults.shift() ?? call.pass)(call);

const kindOf = ({ method, url }) => {
  if (!url.startsWith("/_postern/")) return method === "GET" ? "other" : "post";
  return /^\/_postern\/v1\/(?:inbox\/|live\/)?(ack|ticket|inbox|messages)/.exec(url)?.[1] ?? "other";
};

/**
 * The network between the browser and Postern. `faults` maps a kind of call (post, messages,
 * inbox, ack, ticket, or all) to a function that decides its fate. The page itself always loads.
 */
export async function startNetwork(t, postern) {
  const { hostname: host, port } = new URL(postern);
  const sockets = new Set();
  const network = {
    faults: {},
    calls: [],
    seen: (kind) => network.calls.filter((call) => call.kind === kind),
    /** Runs before a WebSocket is let through. If it gives false, the socket is refused. */
    onSocket: () => true,
    /** How many sockets have carried a hint. */
    subscriptions: 0,
    /** Leaves the present sockets open, and carries nothing more over them. */
    silenceSockets() {
      for (const socket of sockets) socket.unpipe();
    },
  };

  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const body = await buffer(request).catch(() => "");
    // Chromium repeats a request by itself if a connection that it reused breaks.
    const reply = (status, fields, content) =>
      response.writeHead(status, { ...fields, connection: "close" }).end(content);
    const fetch = () =>
      new Promise((resolve, reject) => {
        const onward = httpRequest({ host, port, method, path: url, headers, agent: false }, (answer) => {
          buffer(answer).then((content) => resolve([answer.statusCode, answer.headers, content]), reject);
        });
        onward.on("error", reject).end(body);
        if (method === "GET" && !response.destroyed) response.on("close", () => onward.destroy());
      });
    const drop = () => void response.destroy();
    const pass = () => fetch().then((answer) => reply(...answer), drop);
    const call = { kind: kindOf(request), method, url, headers, body: String(body), reply, fetch, drop, pass };

    if (url === "/") return html(200)(call);
    if (call.kind === "other") return pass();
    network.calls.push(call);
    await (network.faults[call.kind] ?? network.faults.all ?? pass)(call);
  });

  server.on("upgrade", async (request, browser) => {
    browser.on("error", () => {});
    if (network.faults.all || (await network.onSocket()) === false) return browser.destroy();
    const onward = connect(port, host).on("error", () => browser.destroy());
    const fields = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${request.url} HTTP/1.1\r\n${fields.join("")}\r\n`);
    onward.on("data", function count(chunk) {
      if (!chunk.includes("inbox.updated")) return;
      onward.off("data", count);
      network.subscriptions++;
    });
    browser.pipe(onward).pipe(browser);
    sockets.add(browser).add(onward);
  });

  t.after(() => {
    for (const socket of sockets) socket.destroy();
  });
  network.url = await listenOnLoopback(t, server);
  return network;
}
