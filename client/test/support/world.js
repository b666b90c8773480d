import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startBackend } from "./backend.js";
import { startNetwork } from "./network.js";
import { runPostern, until } from "./process.js";

const route = (name, match, more) => ({
  name,
  match,
  room: "path:room",
  event_id: "json:id",
  when_unsure: "report",
  ...more,
});

const CONFIG = {
  listen: "127.0.0.1:0",
  admin: { listen: "127.0.0.1:0" },
  log: { format: "json" },
  identity: { credentials: ["header:Authorization", "query:token"], request: "GET /me", user: "json:id" },
  routes: [
    route("header", "POST /rooms/{room}/messages"),
    route("path", "PUT /rooms/{room}/send/{key}", { key: "path:key" }),
    route("body", "POST /rooms/{room}/say", { key: "json:nonce" }),
  ],
  recipients: { request: "GET /rooms/{room}/members", users: "json:members" },
  inbox: { expand: { request: "GET /rooms/{room}/messages/{event_id}" } },
  delivery: { backoff: "20ms to 100ms" },
};

/** Runs in the page: an app that keeps its client, its session and what it applied on `window`. */
async function startApp({ account = "ana", keyIn = "header", ...options }) {
  const { createClient } = await import(`${options.url ?? ""}/_postern/client.js`);
  const posts = {
    header: (key, text) => ({ path: "messages", headers: { "Idempotency-Key": key }, json: { text } }),
    path: (key, text) => ({ path: `send/${key}`, method: "PUT", json: { text } }),
    body: (nonce, text) => ({ path: "say", json: { nonce, text } }),
    nowhere: (_, text) => ({ path: "unrouted", json: { text } }),
  };
  window.session = { account, headers: { Authorization: account } };
  window.applied = [];
  window.apply = (rows) => applied.push(...rows.map((row) => row.message?.text ?? row.type));
  window.client = createClient({
    account,
    credentials: () => window.session,
    post({ room, key, content }) {
      const { path, method, headers, json } = posts[keyIn](key, content);
      return {
        method,
        path: `/rooms/${encodeURIComponent(room)}/${path}`,
        headers: { "Content-Type": "application/json", ...headers },
        body: JSON.stringify(json),
      };
    },
    inbox: { expand: true, apply: (rows, page) => window.apply(rows, page) },
    backoff: { min: 20, max: 100 },
    // Long, so that a busy machine adds no attempts. Tests that wait for a timeout set their own.
    timeout: 200_000,
    ...options,
  });
  window.bubbles = () =>
    client.snapshot().messages.map(({ content, row, state, reason }) => {
      const text = content ?? row.message?.text ?? row.message_status;
      return `${text}: ${state}${reason ? ` (${reason})` : ""}`;
    });
}

async function openTab(profile, url, options) {
  const page = await profile.newPage();
  const act = (action) => (text) =>
    page.evaluate(
      ([action, text]) => client[action](client.snapshot().messages.find((m) => m.content === text).id),
      [action, text],
    );
  const tab = {
    page,
    async load(changes) {
      await page.goto(url);
      await page.evaluate(startApp, { ...options, ...changes });
    },
    send: (...texts) => page.evaluate((texts) => Promise.all(texts.map((text) => client.send("ops", text))), texts),
    retry: act("retry"),
    discard: act("discard"),
    /** Waits until the tab shows exactly these, each as "text: state (reason)". */
    shows: (...expected) => until(async () => assert.deepEqual(await page.evaluate(() => bubbles()), expected)),
    is: (state) => until(async () => assert.equal(await page.evaluate(() => client.snapshot().connection), state)),
    error: () => page.evaluate(() => client.snapshot().error && String(client.snapshot().error)),
    signIn: (token) =>
      page.evaluate((token) => {
        window.session = { account: token.split(".")[0], headers: { Authorization: token } };
        client.resume();
      }, token),
  };
  await tab.load();
  return tab;
}

/** A browser profile, a network, the real Postern on its own Valkey, and a backend: all private to one test. */
export async function startWorld(t, newProfile, config = {}) {
  const profile = await newProfile(t);
  const backend = await startBackend(t);
  const folder = mkdtempSync(join(tmpdir(), "postern-"));
  const file = join(folder, "postern.yaml");
  const settings = { ...CONFIG, data_dir: join(folder, "data"), upstream: { url: backend.url } };
  for (const [key, value] of Object.entries(config)) {
    settings[key] = Array.isArray(value) ? value : { ...settings[key], ...value };
  }
  writeFileSync(file, JSON.stringify(settings));
  const { match } = await runPostern(t, ["serve", "--config", file], /"listen":"([\d.:]+)"/);
  t.after(() => rmSync(folder, { recursive: true }));
  const postern = `http://${match[1]}`;
  const network = await startNetwork(t, postern);

  const uncaught = [];
  profile.on("weberror", (event) => uncaught.push(event.error().message));
  t.after(() => assert.deepEqual(uncaught, []));

  const asUser = (user, path, init) => fetch(postern + path, { ...init, headers: { Authorization: user } });
  return {
    backend,
    network,
    profile,
    postern,
    uncaught,
    open: (options) => openTab(profile, network.url, options),
    /** The rows that Postern holds for a user. */
    rows: async (user, query = "") => (await (await asUser(user, `/_postern/v1/inbox?${query}`)).json()).rows,
    /** Ben posts from somewhere else. */
    async benSays(...texts) {
      for (const text of texts) {
        const reply = await asUser("ben", "/rooms/ops/messages", { method: "POST", body: JSON.stringify({ text }) });
        assert.equal(reply.status, 201);
      }
    },
  };
}

export const delivered = (...texts) => texts.map((text) => `${text}: delivered`);

/** Timers too slow to fire during a test, so that only an event can have caused what follows. */
export const NO_TIMERS = { backoff: { min: 600_000, max: 600_000 } };
