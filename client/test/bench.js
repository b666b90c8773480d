// Measures how the demo's page bears 1,000 queued messages and 10,000 unread rows.
import assert from "node:assert/strict";
import { test } from "node:test";
import { openDemo, startDemo } from "./support/demo.js";
import { shareChromium } from "./support/process.js";

const chromium = shareChromium();
const SLOW = { timeout: 170_000, polling: 250 };

/** Runs in the page: records how long the main thread was kept from each frame. */
function watchFrames() {
  window.gaps = [];
  let last;
  requestAnimationFrame(function frame() {
    const now = performance.now();
    if (last) gaps.push(now - last);
    last = now;
    requestAnimationFrame(frame);
  });
}

async function measure(name, page, work) {
  await page.evaluate("gaps.length = 0");
  const began = performance.now();
  await work();
  const seconds = (performance.now() - began) / 1000;
  const gaps = (await page.evaluate("gaps")).sort((a, b) => a - b);
  const [p99, longest] = [gaps[Math.floor(gaps.length * 0.99)], gaps.at(-1)].map(Math.round);
  console.log(`${name}: ${seconds.toFixed(1)} s; between frames p99 ${p99} ms, longest ${longest} ms`);
}

async function visit(t) {
  const profile = await chromium(t, { viewport: { width: 1440, height: 900 } });
  await profile.addInitScript(watchFrames);
  const { url } = await startDemo(t);
  return { url, ...(await openDemo(profile, url)) };
}

/** Waits until a person's pane holds `count` messages, the last of them in `state`. */
const holds = (page, person, count, state) =>
  page.waitForFunction(
    ([person, count, state]) => {
      const pane = document.querySelector(`[data-person=${person}]`);
      const earlier = Number(pane?.querySelector(".earlier").textContent.replace(/\D/g, ""));
      const shown = pane?.querySelectorAll(`li[data-state=${state}]`).length;
      return earlier + shown === count;
    },
    [person, count, state],
    SLOW,
  );

test("1,000 queued messages", async (t) => {
  const { page, flip, dispatch, totals } = await visit(t);
  await flip("Take Dispatch offline", true);
  await measure("write 1,000 offline", page, async () => {
    await dispatch.pane.getByRole("button", { name: "Cancel that" }).evaluate(async (button) => {
      for (let i = 0; i < 100; i++) {
        for (let j = 0; j < 10; j++) button.click();
        await new Promise((resolve) => setTimeout(resolve));
      }
    });
    await holds(page, "dispatch", 1000, "sending");
  });
  await page.waitForTimeout(1000);
  await measure("reload with 1,000", page, () => page.reload().then(() => holds(page, "dispatch", 1000, "sending")));
  await measure("deliver 1,000", page, async () => {
    await flip("Take Dispatch offline", false);
    await holds(page, "captain", 1000, "delivered");
  });
  await page.waitForTimeout(1000);
  assert.deepEqual(await totals("Through Postern"), [1000, 0, 0]);
});

test("10,000 unread rows", async (t) => {
  const { url, page, flip } = await visit(t);
  await flip("Take Dispatch offline", true);
  await flip("Take Captain offline", true);
  const post = { method: "POST", headers: { Authorization: "Bearer tok-dispatch" }, body: '{"text": "Cancel that"}' };
  const sender = async () => {
    for (let i = 0; i < 1000; i++) assert.ok((await (await fetch(`${url}/api/rooms/ops/messages`, post)).json()).id);
  };
  await Promise.all(Array.from({ length: 10 }, sender));
  await measure("catch up on 10,000", page, async () => {
    await flip("Take Captain offline", false);
    await holds(page, "captain", 10_000, "delivered");
  });
  await measure("reload with 10,000", page, () =>
    page.reload().then(() => holds(page, "captain", 10_000, "delivered")),
  );
});
