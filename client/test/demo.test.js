import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { describe, it } from "node:test";
import { promisify } from "node:util";
import axe from "axe-core";
import { eventually, openDemo, startDemo } from "./support/demo.js";
import { shareChromium, until } from "./support/process.js";

const chromium = shareChromium();
const SCRIPT = ["Divert to LIS", "Cancel that", "Continue to MAD"];
const all = (status) => SCRIPT.map((text) => `${text}: ${status}`);

async function visit(t, options) {
  const profile = await chromium(t, options);
  return openDemo(profile, (await startDemo(t)).url);
}

describe("the demo", { concurrency: 2 }, () => {
  it("prints curl lines that show a post, an outage and the recovery", async (t) => {
    const lines = (await startDemo(t)).tour.match(/(?<=^ {2})curl .*/gm);
    const run = async (line) => (await promisify(exec)(line)).stdout;
    const printed = [];
    for (const line of lines.slice(0, -1)) printed.push(await run(line));
    const [posted, , receipt, repeat, , third, history] = printed;

    assert.match(posted, /^HTTP\/1.1 201.*Postern-State: delivered.*"id":"m1"/s);
    assert.match(JSON.parse(receipt).state, /queued|sending/);
    assert.equal(JSON.parse(repeat).id, JSON.parse(receipt).id);
    assert.deepEqual(JSON.parse(third), { id: "m3" });
    assert.deepEqual(
      JSON.parse(history).messages.map(({ text }) => text),
      SCRIPT.toReversed(),
    );
    await eventually(async () => JSON.parse(await run(lines.at(-1))).rows.map((row) => row.message.text), SCRIPT);
  });

  it("keeps what is written offline through a reload, and lets the other person catch up", async (t) => {
    const { page, flip, dispatch, captain, stored, totals } = await visit(t);
    await flip("Take Captain offline", true);
    const cut = Date.now();
    await flip("Take Dispatch offline", true);
    await dispatch.say(...SCRIPT);
    await dispatch.shows(...all("Sending…"));
    await dispatch.pane.getByText("No connection").waitFor();
    assert.ok(Date.now() - cut >= 3000, "a blip must not raise the banner");
    await page.reload();
    await dispatch.shows(...all("Sending…"));

    await flip("Take Dispatch offline", false);
    await dispatch.shows(...all("Delivered"));
    await dispatch.pane.getByText("No connection").waitFor({ state: "hidden" });
    await captain.shows();
    await flip("Take Captain offline", false);
    await captain.shows(...all("Dispatch"));
    await eventually(stored, SCRIPT);
    assert.deepEqual(await totals("Through Postern"), [3, 0, 0]);
    await page.locator("[aria-live=polite]", { hasText: "Captain: New from Dispatch: Cancel that" }).waitFor();
  });

  it("delivers once and in order through a stopped backend, lost replies and a flaky network", async (t) => {
    const { flip, dispatch, captain, stored } = await visit(t);
    await captain.say("Ready");
    await dispatch.shows("Ready: Captain");
    await flip("Stop the backend", true);
    await flip("Lose its replies", true);
    await flip("Flaky network", true);
    await dispatch.say(...SCRIPT);
    await until(async () => (await dispatch.pane.getByText("Postern has it").count()) > 0);
    await flip("Stop the backend", false);
    await until(async () => (await stored()).length > 1);
    await flip("Flaky network", false);
    await dispatch.shows("Ready: Captain", ...all("Delivered"));
    await captain.shows("Ready: Delivered", ...all("Dispatch"));
    await eventually(stored, ["Ready", ...SCRIPT]);
  });

  it("marks the doubles and the wrong order that come of going around Postern", async (t) => {
    const { page, flip, dispatch, totals } = await visit(t);
    await flip("Go around Postern", true);
    await flip("Refuse posts", true);
    await dispatch.say("Divert to LIS");
    await dispatch.shows("Divert to LIS: Not sent");
    await flip("Refuse posts", false);
    await dispatch.say("Cancel that");
    await eventually(() => totals("Around it"), [1, 0, 0]);
    await flip("Lose its replies", true);
    await dispatch.pane.getByRole("button", { name: "Retry" }).click();
    await page
      .getByRole("listitem")
      .filter({ hasText: /2 Divert to LIS.*Wrong order/ })
      .waitFor();
    await page
      .getByRole("listitem")
      .filter({ hasText: /3 Divert to LIS.*Double of 2/ })
      .waitFor();
    assert.deepEqual(await totals("Through Postern"), [0, 0, 0]);
  });

  it("works by keyboard, shows markup as text, and asks nothing of other hosts", async (t) => {
    const { page, dispatch, captain, stored } = await visit(t);
    const hosts = new Set();
    page.on("request", (request) => hosts.add(new URL(request.url()).host));
    await page.reload();
    await dispatch.pane.waitFor();
    const tabTo = (target) =>
      until(async () => {
        await page.keyboard.press("Tab");
        return target.evaluate((element) => element === document.activeElement);
      });
    const toggleRefusal = async () => {
      await tabTo(page.getByRole("switch", { name: "Refuse posts" }));
      await Promise.all([page.waitForResponse(/switches/), page.keyboard.press("Space")]);
    };
    const text = '<img src="/x"><b>Divert</b> &amp;';

    await toggleRefusal();
    await tabTo(dispatch.pane.getByRole("textbox"));
    await page.keyboard.type(`${text}\n`);
    await dispatch.shows(`${text}: Not sent`);
    await toggleRefusal();
    await tabTo(dispatch.pane.getByRole("button", { name: "Retry" }));
    await page.keyboard.press("Enter");
    await captain.shows(`${text}: Dispatch`);
    await eventually(stored, [text]);
    assert.equal(await dispatch.pane.evaluate((pane) => pane.contains(document.activeElement)), true);
    assert.equal(await page.locator("main img").count(), 0);
    assert.deepEqual([...hosts], [new URL(page.url()).host]);
  });

  it("has no accessibility violation and no sideways scroll, at any width, in light and dark", async (t) => {
    const { page, flip, dispatch, captain, totals } = await visit(t, { reducedMotion: "reduce" });
    await flip("Go around Postern", true);
    await flip("Lose its replies", true);
    await dispatch.say("Divert to LIS");
    await until(async () => (await totals("Around it"))[1] > 0);
    await flip("Lose its replies", false);
    await flip("Go around Postern", false);
    await captain.say("W".repeat(200));
    await flip("Refuse posts", true);
    await dispatch.say("Cancel that");
    await dispatch.pane.getByText("Not sent").waitFor();
    await flip("Stop the backend", true);
    await dispatch.say("Continue to MAD");
    await flip("Take Captain offline", true);
    await captain.say("Say again");
    await captain.pane.getByText("No connection").waitFor();

    await page.evaluate(axe.source);
    for (const colorScheme of ["light", "dark"]) {
      for (const width of [1440, 320]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize({ width, height: 900 });
        const { violations } = await page.evaluate("axe.run()");
        const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
        assert.deepEqual(found, [], `${colorScheme} at ${width}px`);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      }
    }
  });
});
