// Takes the console's picture for the manual. SHOTS names a folder for the other pages, sizes and dark.
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { startSite, TRACE } from "./support/console.js";
import { shareChromium } from "./support/process.js";

const chromium = shareChromium();

test("screenshot", async (t) => {
  const page = await (await chromium(t, { viewport: { width: 1360, height: 835 }, deviceScaleFactor: 1.5 })).newPage();
  const { backend, admin, link, say, enqueue, acknowledge } = await startSite(t);
  const [answers, usual] = [[429, 503], backend.onPost];
  backend.onPost = (message) => (message.text === "Divert to LIS" ? sleep(300, answers.shift()) : usual(message));
  const traced = say("ana", "flight-TP1024", "Divert to LIS", { traceparent: `00-${TRACE}-00f067aa0ba902b7-01` });
  for (let beat = 0; beat < 240; beat++) {
    if (beat === 40) await say("ben", "ward-4", "unsure");
    if (beat === 130) await enqueue("dispatch", "flight-IB3166", "throttled");
    if (beat % 4 === 0) void acknowledge("ben", "phone");
    void enqueue(`crew${beat % 7}`, "flight-IB3166", "hello");
    for (let i = 0; i < 8 + 3 * Math.sin(beat / 20); i++) void enqueue(`crew${i}`, `flight-${i}`, "hello");
    await sleep(250);
  }
  await page.goto(link);
  await page.getByText("Stuck rooms").waitFor();
  await page.screenshot({ path: "../docs/images/console.png" });

  const pages = { Overview: "", Unknown: "unknown", Stages: `post?id=${await traced}` };
  for (const [name, hash] of process.env.SHOTS ? Object.entries(pages) : []) {
    await page.goto(`${admin}/#/${hash}`);
    await page.getByRole("heading", { name }).waitFor();
    for (const [colorScheme, width] of [
      ["dark", 1360],
      ["light", 375],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 860 });
      await page.screenshot({ path: `${process.env.SHOTS}/${name}-${width}.png`, fullPage: true, scale: "css" });
    }
  }
});
