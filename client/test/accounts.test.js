import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { drop, inTurn, stall } from "./support/network.js";
import { shareChromium, until } from "./support/process.js";
import { delivered, startWorld } from "./support/world.js";

const chromium = shareChromium();

describe("credentials", { concurrency: 3 }, () => {
  it("pauses on an expired token, and resumes in order with a new one", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    backend.revoked.add("ana");
    const tab = await open();
    await tab.is("paused");
    await tab.send("Divert", "Cancel");
    await tab.shows("Divert: sending", "Cancel: sending");
    await tab.signIn("ana.2");
    await tab.shows(...delivered("Divert", "Cancel"));
    await tab.is("online");
    assert.deepEqual(backend.texts(), ["Divert", "Cancel"]);
    assert.deepEqual(
      network.seen("post").map(({ headers }) => headers.authorization),
      ["ana.2", "ana.2"],
    );
  });

  it("resends, in order, posts whose token expired in Postern's queue", async (t) => {
    const { open, backend, rows } = await startWorld(t, chromium);
    backend.onPost = () => 503;
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await tab.shows("Divert: accepted", "Cancel: accepted");
    backend.revoked.add("ana");
    await tab.is("paused");
    await until(async () => (await rows("ana.2")).length === 2);
    backend.onPost = () => {};
    await tab.send("Continue");
    await tab.signIn("ana.2");
    await tab.shows(...delivered("Divert", "Cancel", "Continue"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel", "Continue"]);
  });

  it("does not resend such a post once a later one has overtaken it", async (t) => {
    const { open, backend } = await startWorld(t, chromium);
    backend.onPost = () => 503;
    const tab = await open();
    await tab.send("Divert", "Cancel");
    await tab.shows("Divert: accepted", "Cancel: accepted");
    backend.onPost = ({ text }) => (text === "Divert" ? 401 : undefined);
    await tab.shows("Cancel: delivered", "Divert: failed (unauthorized)");
    assert.deepEqual(backend.texts(), ["Cancel"]);
  });

  it("sends and shows nothing of the first account when another signs in", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = drop;
    const forgotten = await open({ timeout: 3000 });
    await forgotten.send("Private");
    await forgotten.signIn("ben");
    await forgotten.is("closed");
    await forgotten.shows();
    await assert.rejects(forgotten.send("More"), /closed/);

    network.faults = {};
    const tab = await open({ account: "ben" });
    await tab.send("Hello");
    await tab.shows("Hello: delivered");
    assert.deepEqual(backend.texts(), ["Hello"]);

    await tab.load({ account: "ana" });
    await tab.shows(...delivered("Hello", "Private"));
    assert.equal(backend.stored[1].user, "ana");
  });

  it("erases an account's data in every tab", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    network.faults.post = drop;
    const [first, second] = [await open(), await open()];
    await first.send("Private");
    await second.shows("Private: sending");
    await first.page.evaluate(() => client.erase());
    await second.is("closed");
    await first.load();
    await first.is("online");
    await first.shows();
  });
});

describe("tabs", { concurrency: 3 }, () => {
  it("share one queue, in the order of writing", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = drop;
    const tabs = [await open(), await open(), await open()];
    const texts = Array.from({ length: 12 }, (_, i) => `Message ${i}`);
    for (const [i, text] of texts.entries()) await tabs[i % 3].send(text);
    for (const tab of tabs) await tab.shows(...texts.map((text) => `${text}: sending`));
    network.faults = {};
    for (const tab of tabs) await tab.shows(...delivered(...texts));
    assert.deepEqual(backend.texts(), texts);
  });

  it("finish what a tab was sending when it closed", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    network.faults.post = (call) => call.fetch();
    const first = await open({ timeout: 2000, inbox: false });
    await first.send("Divert", "Cancel");
    await until(() => backend.stored.length === 1);
    await first.page.close();
    network.faults = {};
    await (await open({ inbox: false })).shows(...delivered("Divert", "Cancel"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel"]);
  });

  it("take over from a frozen tab, which undoes nothing when it thaws", async (t) => {
    const { open, network, backend, profile } = await startWorld(t, chromium);
    network.faults.post = inTurn(stall);
    const frozen = await open({ timeout: 3000, inbox: false });
    const devtools = await profile.newCDPSession(frozen.page);
    await devtools.send("Debugger.enable");
    await frozen.send("Divert", "Cancel");
    await until(() => network.seen("post").length === 1);
    const paused = new Promise((resolve) => devtools.once("Debugger.paused", resolve));
    const thawed = frozen.page.evaluate("debugger");
    await paused;

    const other = await open();
    await other.shows(...delivered("Divert", "Cancel"));
    network.seen("post")[0].reply(500);
    await devtools.send("Debugger.resume");
    await thawed;
    await frozen.send("Continue");
    for (const tab of [frozen, other]) await tab.shows(...delivered("Divert", "Cancel", "Continue"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel", "Continue"]);
  });
});
