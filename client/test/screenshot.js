// Takes the demo's picture for the manual. SHOTS names a folder for the other sizes and for dark.
import { test } from "node:test";
import { openDemo, startDemo } from "./support/demo.js";
import { shareChromium, until } from "./support/process.js";

const chromium = shareChromium();

test("screenshot", async (t) => {
  const profile = await chromium(t, { viewport: { width: 1360, height: 860 }, deviceScaleFactor: 1.5 });
  const { page, flip, dispatch, captain, totals } = await openDemo(profile, (await startDemo(t)).url);
  const total = (road, count) => until(async () => (await totals(road))[0] >= count);

  await flip("Go around Postern", true);
  await flip("Lose its replies", true);
  await dispatch.say("Hold at FL240");
  await total("Around it", 2);
  await flip("Lose its replies", false);
  await total("Around it", 3);
  await flip("Go around Postern", false);
  await dispatch.say("Fog at MAD, RVR 200 m and falling");
  await total("Through Postern", 1);
  await captain.say("Fuel for 95 minutes");
  await total("Through Postern", 2);
  await dispatch.say("Divert to LIS");
  await total("Through Postern", 3);
  await flip("Stop the backend", true);
  await flip("Take Captain offline", true);
  await dispatch.say("Cancel that", "MAD is clearing, continue as filed");
  await captain.say("Say again the alternate?");
  await captain.pane.getByText("No connection").waitFor();
  await page.getByRole("heading", { level: 1 }).click();
  await page.screenshot({ path: "../docs/images/demo.png" });

  for (const colorScheme of process.env.SHOTS ? ["light", "dark"] : []) {
    for (const width of [1360, 820, 375]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 860 });
      await page.screenshot({ path: `${process.env.SHOTS}/${colorScheme}-${width}.png`, fullPage: true });
    }
  }
});
