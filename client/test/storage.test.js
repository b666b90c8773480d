import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { describe, it } from "node:test";
import { drop } from "./support/network.js";
import { shareChromium, until } from "./support/process.js";
import { delivered, startWorld } from "./support/world.js";

const chromium = shareChromium();

/** While `window.aborting` is set, every transaction that writes is aborted just before it would commit. */
function abortWrites() {
  const { put } = IDBObjectStore.prototype;
  window.aborting = true;
  IDBObjectStore.prototype.put = function (...args) {
    const request = put.apply(this, args);
    if (aborting && this.name === "meta") request.onsuccess = () => this.transaction.abort();
    return request;
  };
}

/** A tab is online once any request works, but it reads its inbox only once its database is open. */
const opened = (network) => until(() => network.seen("inbox").length > 0);

describe("IndexedDB", { concurrency: 3 }, () => {
  it("is reopened when its connection closes", async (t) => {
    const { open, network } = await startWorld(t, chromium);
    const tab = await open();
    await opened(network);
    await tab.page.evaluate(() => {
      const { transaction } = IDBDatabase.prototype;
      IDBDatabase.prototype.transaction = function (...args) {
        IDBDatabase.prototype.transaction = transaction;
        this.close();
        return this.transaction(...args);
      };
    });
    assert.deepEqual(await tab.send("Divert"), [true]);
    await tab.shows("Divert: delivered");
  });

  it("gets the unsent messages back if the browser wipes it", async (t) => {
    const { open, network, backend, profile } = await startWorld(t, chromium);
    network.faults.post = drop;
    const tab = await open({ timeout: 3000 });
    await tab.send("Divert", "Cancel");
    const devtools = await profile.newCDPSession(tab.page);
    await devtools.send("Storage.clearDataForOrigin", { origin: network.url, storageTypes: "indexeddb" });
    await tab.send("Continue"); // The page's connections may still be closing, so this can be unsaved at first.
    await tab.shows("Divert: sending", "Cancel: sending", "Continue: sending");
    await tab.load();
    network.faults = {};
    await tab.shows(...delivered("Divert", "Cancel", "Continue"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel", "Continue"]);
  });

  it("says so while writes abort, and then saves and sends in order", async (t) => {
    const { open, network, backend } = await startWorld(t, chromium);
    const tab = await open();
    await opened(network);
    await tab.page.evaluate(abortWrites);
    assert.deepEqual(await tab.send("Divert", "Cancel"), [false, false]);
    await tab.shows("Divert: unsaved", "Cancel: unsaved");
    await until(async () => assert.match(await tab.error(), /aborted/));
    await tab.page.evaluate("aborting = false");
    await tab.shows(...delivered("Divert", "Cancel"));
    assert.deepEqual(backend.texts(), ["Divert", "Cancel"]);
    await until(async () => !(await tab.error()));
  });

  it("never acknowledges a row that it could not store", async (t) => {
    const { open, network, benSays, rows } = await startWorld(t, chromium);
    const tab = await open();
    await opened(network);
    await tab.page.evaluate(abortWrites);
    await benSays("Divert");
    await until(() => tab.page.evaluate(() => applied.length > 2));
    const [{ cursor }] = await rows("ana");
    const acknowledged = () => network.seen("ack").some(({ body }) => JSON.parse(body).cursor === cursor);
    assert.equal(acknowledged(), false);
    await tab.load();
    await tab.shows("Divert: delivered");
    await until(acknowledged);
  });

  it("says so when it is full, and goes on once the message that does not fit is discarded", async (t) => {
    const { open, network, profile } = await startWorld(t, chromium);
    const blank = await profile.newPage();
    await blank.goto(network.url);
    const devtools = await profile.newCDPSession(blank);
    await devtools.send("Storage.overrideQuotaForOrigin", { origin: network.url, quotaSize: 500_000 });
    const tab = await open();
    const huge = randomBytes(1_000_000).toString("base64");
    assert.deepEqual(await tab.send(huge, "Cancel"), [false, false]);
    await until(async () => assert.match(await tab.error(), /QuotaExceeded/));
    assert.equal(await tab.discard(huge), true);
    await tab.shows("Cancel: delivered");
  });
});
