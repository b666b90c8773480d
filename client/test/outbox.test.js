import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drop, html, inTurn, loseReply, stall } from "./support/network.js";
import { shareChromium, until } from "./support/process.js";
import { delivered, NO_TIMERS, startWorld } from "./support/world.js";

const chromium = shareChromium();
const textsOf = (calls) => calls.map((call) => JSON.parse(call.body).text);
const only = (text, fault) => (call) => (textsOf([call])[0] === text ? fault(call) : call.pass());

describe("sending", { concurrency: 3 }, () => {
  it("shows a message before it is stored, and tells subscribers", async (t) => {
    const tab = await (await startWorld(t, chromium)).open();
    await tab.is("online");
    const seen = await tab.page.evaluate(async () => {
      const before = client.snapshot();
      const stable = before === client.snapshot();
      const told = new Promise((resolve) => client.subscribe(resolve));
      const stored = client.send("ops", "Divert");
      const shown = bubbles();
      await told;
      return { stable, shown, untouched: before.messages, stored: await stored };
    });
    assert.deepEqual(seen, { stable: true, shown: ["Divert: sending"], untouched: [], stored: true });
    await tab.shows("Divert: delivered");
  });

  it("keeps messages written offline through a reload, and delivers them once and in order", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.all = drop;
    const tab = await open({ timeout: 3000 });
    await tab.send("Divert", "Cancel", "Continue");
    await until(() => network.seen("post").length > 10);
    await tab.load();
    await tab.shows("Divert: sending", "Cancel: sending", "Continue: sending");
    await tab.is("offline");
    assert.deepEqual([...new Set(textsOf(network.seen("post")))], ["Divert"]);

    network.faults = {};
    await tab.shows(...delivered("Divert", "Cancel", "Continue"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel", "Continue"]);
  });

  for (const keyIn of ["header", "path", "body"]) {
    it(`reuses a key in the ${keyIn} when replies are lost`, async (t) => {
      const { open, network, backend } = await startWorld(t, chromium);
      network.faults.post = inTurn(loseReply, loseReply);
      const tab = await open({ keyIn, inbox: false });
      await tab.send("Divert", "Cancel");
      await tab.shows(...delivered("Divert", "Cancel"));
      assert.deepEqual(textsOf(network.seen("post")), ["Divert", "Divert", "Divert", "Cancel"]);
      assert.deepEqual(backend.texts(), ["Divert", "Cancel"]);
    });
  }

  it("times out a stalled request, which does no harm when it arrives after all", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = inTurn(stall);
    const tab = await open({ timeout: 1500 });
    await tab.send("Divert", "Cancel");
    await tab.shows(...delivered("Divert", "Cancel"));
    const [, headers] = await network.seen("post")[0].fetch();
    assert.equal(headers["postern-state"], "delivered");
    assert.deepEqual(backend.texts(), ["Divert", "Cancel"]);
  });

  it("lets other rooms go on while one is stalled", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = only("Divert", stall);
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await tab.page.evaluate(() => client.send("gate 4/b", "Boarding"));
    await tab.shows("Boarding: delivered", "Divert: sending", "Cancel: sending");
  });

  it("tells accepted from delivered, across a reload, and posts only once", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    backend.onPost = () => 503;
    const tab = await open({ inbox: false });
    await tab.send("Divert", "Cancel");
    await tab.shows("Divert: accepted", "Cancel: accepted");
    await tab.load();
    await tab.shows("Divert: accepted", "Cancel: accepted");
    backend.onPost = () => {};
    await tab.shows(...delivered("Divert", "Cancel"));
    assert.equal(network.seen("post").length, 2);
  });

  it("flushes when the browser comes online", async (t) => {
    const { open, profile } = await startWorld(t, chromium);
    const tab = await open(NO_TIMERS);
    await profile.setOffline(true);
    await tab.is("offline");
    await Promise.all([tab.page.waitForEvent("requestfailed", (r) => r.url().includes("/rooms/")), tab.send("Divert")]);
    await profile.setOffline(false);
    await tab.shows("Divert: delivered");
  });

  it("flushes when the tab becomes visible", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = inTurn(drop);
    const tab = await open({ ...NO_TIMERS, inbox: false });
    await tab.is("online");
    await tab.send("Divert");
    await tab.is("offline");
    await tab.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    await until(() => network.seen("post").length === 2);
  });

  it("flushes when another request finds the connection back", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = inTurn(drop);
    const tab = await open({ ...NO_TIMERS, inbox: false });
    await tab.is("online");
    await tab.send("Divert");
    await tab.is("offline");
    await tab.page.evaluate(() => client.send("gate", "Boarding"));
    await until(() => assert.deepEqual(textsOf(network.seen("post")), ["Divert", "Boarding", "Divert"]));
  });

  it("backs off from 1 s to 30 s, with jitter", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = drop;
    const tab = await open({ backoff: undefined, inbox: false });
    await tab.is("online");
    await tab.page.evaluate(() => {
      const real = setTimeout;
      window.rests = [];
      window.setTimeout = (run, ms) => real(run, ms <= 30_000 && rests.push(ms) ? 0 : ms);
    });
    await tab.send("Divert");
    await until(() => network.seen("post").length > 12);
    const rests = await tab.page.evaluate(() => rests);
    assert.ok(rests.every((ms) => ms >= 1000) && rests[0] <= 2000, String(rests));
    assert.ok(rests.slice(-4).every((ms) => ms >= 15_000) && new Set(rests.slice(-4)).size === 4, String(rests));
  });

  it("works from another origin, with credentials in the query", async (t) => {
    const { open, postern } = await startWorld(t, chromium, { origins: ["*"] });
    const tab = await open({ url: postern });
    await tab.page.evaluate(() => {
      window.session = { account: "ana", query: { token: "ana" } };
    });
    await tab.send("Divert");
    await tab.shows("Divert: delivered");
    await until(() => tab.page.evaluate(() => applied.includes("Divert")));
  });
});

describe("failing", { concurrency: 3 }, () => {
  it("gives up after five real failures, moves on, and retries at the tail", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = only("Divert", html(500));
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await tab.shows("Cancel: delivered", "Divert: failed (http_500)");
    assert.deepEqual(textsOf(network.seen("post")), [...Array(5).fill("Divert"), "Cancel"]);
    await tab.load();
    await tab.shows("Cancel: delivered", "Divert: failed (http_500)");

    network.faults = {};
    assert.equal(await tab.retry("Cancel"), false);
    assert.equal(await tab.retry("Divert"), true);
    await tab.shows(...delivered("Cancel", "Divert"));
    assert.deepEqual(backend.texts(), ["Cancel", "Divert"]);
  });

  it("does not say failed if an earlier attempt may have got through", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = inTurn(loseReply, ...Array(5).fill(html(500)));
    const tab = await open({ inbox: false });
    await tab.send("Divert");
    await tab.shows("Divert: unknown (http_500)");
    await tab.retry("Divert");
    await tab.shows("Divert: delivered");
    assert.deepEqual(backend.texts(), ["Divert"]);
  });

  for (const [choice, stored] of [
    ["retry", ["Divert", "Cancel"]],
    ["discard", ["Cancel"]],
  ]) {
    for (const serverSide of ["continue", "block"]) {
      it(`blocks behind a refusal until ${choice}, with Postern set to ${serverSide}`, async (t) => {
        const { open, backend } = await startWorld(t, chromium, { delivery: { on_failure: serverSide } });
        backend.onPost = ({ text }) => (text === "Divert" ? 403 : undefined);
        const tab = await open({ onFailure: "block" });
        await tab.send("Divert", "Cancel");
        await tab.shows("Divert: failed (refused)", "Cancel: sending");
        backend.onPost = () => {};
        assert.equal(await tab[choice]("Divert"), true);
        await tab.shows(...delivered(...stored));
        assert.deepEqual(backend.texts(), stored);
      });
    }
  }

  const portals = {
    "a captive portal's page": html(200),
    "a captive portal's redirect": (call) => call.reply(302, { Location: "/" }),
    "a gateway's 502": html(502),
    "a 503": html(503),
  };
  for (const [name, fault] of Object.entries(portals)) {
    it(`uses no attempts on ${name}`, async (t) => {
      const { open, network, backend } = await startWorld(t, chromium);
      network.faults.all = fault;
      const tab = await open();
      await tab.send("Divert");
      await until(() => network.seen("post").length > 6);
      await tab.shows("Divert: sending");
      await tab.is("offline");
      network.faults = {};
      await tab.shows("Divert: delivered");
      assert.deepEqual(backend.texts(), ["Divert"]);
    });
  }

  it("waits out a full queue for as long as Retry-After says", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    const times = [];
    const full = (call) => call.reply(429, { "Retry-After": "1" });
    const next = inTurn(full);
    network.faults.post = (call) => times.push(Date.now()) && next(call);
    const tab = await open();
    await tab.send("Divert");
    await tab.shows("Divert: delivered");
    assert.ok(times[1] - times[0] >= 1000);
    assert.deepEqual(backend.texts(), ["Divert"]);
  });

  it("fails at once when Postern refuses a post", async (t) => {
    const { open, network } = await startWorld(t, chromium, { limits: { body: "1KiB" } });
    const tab = await open();
    const long = "x".repeat(2000);
    await tab.send(long, "Cancel");
    await tab.shows("Cancel: delivered", `${long}: failed (body_too_large)`);
    assert.equal(network.seen("post").length, 2);
  });

  it("reports unknown, and resends only when the user says so", async (t) => {
    const { open, backend } = await startWorld(t, chromium);
    backend.onPost = ({ text }) => (text === "Divert" ? 500 : undefined);
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await tab.shows("Cancel: delivered", "Divert: unknown (unconfirmed)");
    backend.onPost = () => {};
    await tab.retry("Divert");
    await tab.shows(...delivered("Cancel", "Divert"));
    assert.deepEqual(backend.texts(), ["Cancel", "Divert"]);
  });

  it("reports unknown when Postern has forgotten an accepted post", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium, { delivery: { remember: "1s" } });
    network.faults.messages = drop;
    const tab = await open({ inbox: false });
    await tab.send("Divert");
    await tab.shows("Divert: accepted");
    const receipt = await until(() => network.seen("messages").find(({ url }) => !url.endsWith("probe")) ?? false);
    await until(async () => (await receipt.fetch())[0] === 404);
    network.faults = {};
    await tab.shows("Divert: unknown (forgotten)");
    assert.deepEqual(backend.texts(), ["Divert"]);
  });

  it("asks the user about an old entry that may have been sent, and sends one that never left", async (t) => {
    const { open, network, backend, profile } = await startWorld(t, chromium);
    network.faults.post = inTurn(stall);
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await until(() => network.seen("post").length === 1);
    await profile.addInitScript(() => {
      const now = Date.now;
      Date.now = () => now() + 25 * 3_600_000;
    });
    await tab.load();
    await tab.shows("Cancel: delivered", "Divert: unknown (too_old)");
    assert.deepEqual(backend.texts(), ["Cancel"]);
    await tab.retry("Divert");
    await tab.shows(...delivered("Cancel", "Divert"));
  });

  it("does not repeat a post that no route matched", async (t) => {
    const { open, backend } = await startWorld(t, chromium);
    const tab = await open({ keyIn: "nowhere" });
    await tab.send("Divert");
    await tab.shows("Divert: unknown (not_intercepted)");
    assert.deepEqual(backend.texts(), ["Divert"]);
  });

  it("discards a message that has not left, but not one that may have", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = drop;
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await until(() => network.seen("post").length > 0);
    assert.deepEqual([await tab.discard("Divert"), await tab.discard("Cancel")], [false, true]);
    network.faults = {};
    await tab.shows("Divert: delivered");
  });

  it("goes on sending while Postern cannot take a discard, and tells it later", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    backend.onPost = ({ text }) => (text === "Divert" ? 403 : undefined);
    const tab = await open();
    await tab.send("Divert");
    await tab.shows("Divert: failed (refused)");
    network.faults.messages = (call) => (call.method === "DELETE" ? html(503)(call) : call.pass());
    await tab.discard("Divert");
    await tab.send("Cancel");
    await tab.shows("Cancel: delivered");
    await new Promise((resolve) => {
      network.faults.messages = (call) => call.pass().then(() => call.method === "DELETE" && resolve());
    });
  });

  it("learns of a delivery that the backend answered with a redirect", async (t) => {
    const match = "POST /rooms/{room}/messages";
    const routes = [{ name: "form", match, room: "path:room", success: { status: [303] }, when_unsure: "report" }];
    const { open, network, backend, rows } = await startWorld(t, chromium, { routes });
    backend.onPost = (message) => backend.stored.push(message) && 303;
    network.faults.post = inTurn(async (call) => {
      await call.fetch();
      await until(async () => (await rows("ana")).length === 1);
      call.drop();
    });
    const tab = await open({ inbox: false });
    await tab.send("Divert");
    await tab.shows("Divert: delivered");
    assert.deepEqual(backend.texts(), ["Divert"]);
  });

  it("names the cause of bad input, and a post() that throws fails only its own message", async (t) => {
    const { open, uncaught } = await startWorld(t, chromium);
    const tab = await open();
    await assert.rejects(tab.page.evaluate("client.send('', 'Divert')"), /room must be/);
    await assert.rejects(tab.page.evaluate("client.send('ops', () => {})"), /could not be cloned/);
    await tab.send(1n, "Cancel");
    await tab.shows("Cancel: delivered", "1: failed (invalid)");
    assert.match(uncaught.pop(), /BigInt/);
    await assert.rejects(open({ onFailure: "stop" }), /onFailure must be/);
    await assert.rejects(open({ timeout: 0 }), /above zero/);
  });
});
