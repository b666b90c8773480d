import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drop, inTurn, stall } from "./support/network.js";
import { shareChromium, until } from "./support/process.js";
import { delivered, NO_TIMERS, startWorld } from "./support/world.js";

const chromium = shareChromium();
const acknowledged = (network) => network.seen("ack").map((call) => JSON.parse(call.body).cursor);
const applied = (tab) => tab.page.evaluate(() => applied);

/** Rewrites the next inbox page that has rows. */
function tamper(network, change) {
  network.faults.inbox = async (call) => {
    const answer = await call.fetch().catch(() => {});
    if (!answer) return;
    const page = JSON.parse(answer[2]);
    if (page.rows.length > 0) {
      network.faults = {};
      change(page);
    }
    call.reply(200, { "Content-Type": "application/json" }, JSON.stringify(page));
  };
}

describe("the inbox", { concurrency: 3 }, () => {
  it("catches up from the saved cursor, over several pages, and acknowledges", async (t) => {
    const { open, network, benSays, rows } = await startWorld(t, chromium);
    const tab = await open();
    await benSays("Before");
    await tab.shows("Before: delivered");
    await tab.page.goto("about:blank");

    const missed = Array.from({ length: 130 }, (_, i) => `Missed ${i}`);
    await benSays(...missed);
    await tab.load();
    await tab.shows(...delivered("Before", ...missed));
    assert.deepEqual(await applied(tab), missed);
    const { device } = JSON.parse((await until(() => network.seen("ack")[0] ?? false)).body);
    await until(async () => assert.deepEqual(await rows("ana", `device=${device}`), []));
  });

  it("shows a post that lands between a sync and the socket being ready", async (t) => {
    const { open, network, benSays, rows } = await startWorld(t, chromium, { presence: { lease: "10m" } });
    network.faults.inbox = (call) => (call.url.includes("wait=") ? stall() : call.pass());
    network.onSocket = async () => {
      await until(() => network.seen("inbox").some(({ url }) => url.includes("wait=")));
      await benSays("Divert");
      await until(async () => (await rows("ana")).length === 1);
    };
    await (await open(NO_TIMERS)).shows("Divert: delivered");
  });

  it("shows one bubble when the row beats the reply, also after a reload", async (t) => {
    const { open, network, benSays } = await startWorld(t, chromium);
    let answer;
    network.faults.post = (call) => {
      answer = call.fetch().then((reply) => () => call.reply(...reply));
    };
    const tab = await open();
    await tab.send("Divert");
    await tab.shows("Divert: delivered");
    network.faults = {};
    (await answer)();
    await tab.send("Cancel");
    await tab.shows(...delivered("Divert", "Cancel"));
    await tab.load();
    await benSays("Wilco");
    await tab.shows(...delivered("Divert", "Cancel", "Wilco"));
  });

  it("merges rows by event id", async (t) => {
    const { open, network, benSays } = await startWorld(t, chromium);
    let first;
    tamper(network, ({ rows }) => {
      [first] = rows;
      rows.push({ ...first, cursor: "again" });
    });
    const tab = await open();
    await benSays("Divert");
    await tab.shows("Divert: delivered");
    tamper(network, ({ rows }) => rows.push(first));
    await benSays("Cancel");
    await tab.shows(...delivered("Divert", "Cancel"));
    assert.deepEqual(await applied(tab), ["Divert", "Cancel"]);
  });

  it("acknowledges only what the app has applied", async (t) => {
    const { open, network, benSays, rows } = await startWorld(t, chromium);
    const tab = await open();
    await tab.page.evaluate(() => {
      window.offers = 0;
      window.apply = () => Promise.reject(new Error(`offer ${Math.min(3, ++offers)} refused`));
    });
    await benSays("Divert");
    await until(async () => assert.equal(await tab.error(), "Error: offer 3 refused"));
    const [{ cursor }] = await rows("ana");
    assert.ok(!acknowledged(network).includes(cursor));
    await tab.shows();

    await tab.page.evaluate("window.apply = () => {}");
    await tab.shows("Divert: delivered");
    await until(async () => acknowledged(network).includes(cursor) && !(await tab.error()));
  });

  it("repeats an acknowledgement that was lost", async (t) => {
    const { open, network, benSays, rows } = await startWorld(t, chromium);
    await benSays("Divert");
    const { cursor } = await until(async () => (await rows("ana"))[0] ?? false);
    network.faults.ack = inTurn(drop);
    await open();
    await until(() => assert.deepEqual(acknowledged(network), [cursor, cursor]));
  });

  it("reports a reset until the app has dealt with it", async (t) => {
    const { open, benSays, rows } = await startWorld(t, chromium, { inbox: { max_rows: 2 } });
    const tab = await open();
    const reset = () => tab.page.evaluate(() => client.snapshot().reset);
    await benSays("One");
    await tab.shows("One: delivered");
    assert.equal(await reset(), false);
    await tab.page.goto("about:blank");
    await benSays("Two", "Three", "Four", "Five");
    await until(async () => (await rows("ana")).at(-1).event_id === "5");

    for (const _ of ["first sight", "after a reload"]) {
      await tab.load();
      await tab.shows(...delivered("One", "Four", "Five"));
      assert.equal(await reset(), true);
    }
    await tab.page.evaluate(() => client.clearReset());
    assert.equal(await reset(), false);
  });

  it("waits at a row whose message cannot be fetched yet, and passes one that is gone", async (t) => {
    const { open, network, backend, benSays } = await startWorld(t, chromium);
    backend.onFetch = ({ text }) => ({ Deleted: 404, Cancel: 503 })[text];
    await benSays("Divert", "Deleted", "Cancel", "Continue");
    const tab = await open();
    await until(() => network.seen("inbox").length > 5);
    await tab.shows(...delivered("Divert", "404"));
    backend.onFetch = () => {};
    await tab.shows(...delivered("Divert", "404", "Cancel", "Continue"));
  });

  it("notices a half-open socket, and opens another", async (t) => {
    const { open, network, benSays } = await startWorld(t, chromium, { presence: { lease: "3s" } });
    const tab = await open();
    await benSays("Divert");
    await tab.shows("Divert: delivered");
    const before = await until(() => network.subscriptions || false);
    network.silenceSockets();
    await benSays("Cancel");
    await tab.shows(...delivered("Divert", "Cancel"));
    await until(() => network.subscriptions > before);
  });

  it("polls where WebSockets are blocked, and goes back to one when it can", async (t) => {
    const { open, network, benSays } = await startWorld(t, chromium);
    network.onSocket = () => false;
    const tab = await open();
    await until(() => network.seen("inbox").some(({ url }) => url.includes("wait=25")));
    await benSays("Divert");
    await tab.shows("Divert: delivered");
    await tab.is("online");
    assert.ok(network.seen("inbox").length < 6, "long polls must not spin");
    network.onSocket = () => true;
    await until(() => network.subscriptions === 1);
  });

  it("asks for smaller pages when large ones do not get through", async (t) => {
    const { open, network, benSays } = await startWorld(t, chromium);
    network.faults.inbox = (call) => (/limit=(\d+)/.exec(call.url)[1] > 2 ? call.drop() : call.pass());
    await benSays("One", "Two", "Three");
    await (await open()).shows(...delivered("One", "Two", "Three"));
  });

  it("keeps only the newest delivered messages, and every undelivered one", async (t) => {
    const { open, backend, benSays } = await startWorld(t, chromium);
    backend.onPost = ({ user }) => (user === "ana" ? 403 : undefined);
    const tab = await open({ keep: 2 });
    await tab.send("Divert");
    await tab.shows("Divert: failed (refused)");
    await benSays("One", "Two", "Three", "Four");
    await until(async () => (await tab.page.evaluate(() => bubbles())).includes("Four: delivered"));
    await tab.load();
    await tab.shows(...delivered("Three", "Four"), "Divert: failed (refused)");
  });
});
