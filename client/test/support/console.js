import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { startBackend } from "./backend.js";
import { runPostern } from "./process.js";

export const TOKEN = "the+operator's&token";
export const TRACE = "4bf92f3577b34da6a3ce929d0e0e4736";

/** What the backend answers to a post, by its text. */
const STATUSES = { throttled: 429, refused: 403, unsure: 500 };

/** A backend and a Postern, and the means to give its operator something to look at. */
export async function startSite(t, settings = {}) {
  const backend = await startBackend(t);
  backend.onPost = ({ text }) => STATUSES[text];
  const folder = mkdtempSync(join(tmpdir(), "postern-"));
  const file = join(folder, "postern.yaml");
  const route = { match: "POST /rooms/{room}/messages", room: "path:room", event_id: "json:id", when_unsure: "report" };
  const config = {
    listen: "127.0.0.1:0",
    admin: { listen: "127.0.0.1:0", token: TOKEN, trace_url: `${backend.url}/trace/{trace_id}` },
    data_dir: join(folder, "data"),
    shutdown_delay: "0s",
    log: { format: "json" },
    upstream: { url: backend.url },
    identity: { request: "GET /me", user: "json:id" },
    routes: [{ name: "post", ...route }],
    recipients: { request: "GET /rooms/{room}/members", users: "json:members" },
    delivery: { max_stall: "never", wait: "60s" },
    ...settings,
  };
  writeFileSync(file, JSON.stringify(config));
  const { match, stop } = await runPostern(t, ["serve", "--config", file], /"listen":"([\d.:]+)","admin":"([\d.:]+)"/);
  t.after(() => rmSync(folder, { recursive: true }));
  const [postern, admin] = [`http://${match[1]}`, `http://${match[2]}`];

  const agent = new Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  const call = (url, headers, body) =>
    new Promise((resolve, reject) => {
      const answered = async (reply) => resolve({ ...(await json(reply).catch(() => ({}))), reply });
      request(url, { method: body ? "POST" : "GET", headers, agent }, answered)
        .on("error", reject)
        .end(JSON.stringify(body));
    });
  const say = async (user, room, text, headers) => {
    const url = `${postern}/rooms/${encodeURIComponent(room)}/messages`;
    const { reply } = await call(url, { Authorization: user, ...headers }, { text });
    return reply.headers["postern-message-id"];
  };
  return {
    backend,
    postern,
    admin,
    stop,
    link: `${admin}/#${new URLSearchParams({ token: TOKEN })}`,
    api: (path, body) => call(`${admin}/api/${path}`, { Authorization: `Bearer ${TOKEN}` }, body),
    /** These give the post's id: once it has ended, and at once. */
    say,
    enqueue: (user, room, text) => say(user, room, text, { Prefer: "respond-async" }),
    async acknowledge(user, device) {
      const { cursor } = await call(`${postern}/_postern/v1/inbox?limit=1000&device=${device}`, {
        Authorization: user,
      });
      await call(`${postern}/_postern/v1/inbox/ack`, { Authorization: user }, { device, cursor });
    },
  };
}
