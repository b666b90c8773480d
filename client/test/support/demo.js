import assert from "node:assert/strict";
import { runPostern, until } from "./process.js";

/** Runs `postern demo` on free ports. */
export async function startDemo(t) {
  const args = ["demo", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"];
  const { match, stop } = await runPostern(t, args, /Chat: +(\S+).*Ctrl-C/s);
  return { tour: match[0], url: match[1], stop };
}

export const eventually = (read, expected) => until(async () => assert.deepEqual(await read(), expected));

/** The demo's page, as its user sees it. */
export async function openDemo(profile, url) {
  const page = await profile.newPage();
  await page.goto(url);
  const person = (name) => {
    const pane = page.getByRole("region", { name, exact: true });
    const lines = (items) =>
      items.map((li) => `${li.querySelector(".text").textContent}: ${li.querySelector(".status").textContent}`);
    return {
      pane,
      async say(...texts) {
        for (const text of texts) {
          await pane.getByRole("textbox").fill(text);
          await pane.getByRole("textbox").press("Enter");
        }
      },
      shows: (...expected) => eventually(() => pane.getByRole("listitem").evaluateAll(lines), expected),
    };
  };
  return {
    page,
    dispatch: person("Dispatch"),
    captain: person("Captain"),
    async flip(name, on) {
      await Promise.all([page.waitForResponse(/switches/), page.getByRole("switch", { name }).setChecked(on)]);
      if (name.startsWith("Go around"))
        await page.locator("#hop-postern", { hasText: on ? "bypassed" : "queued" }).waitFor();
    },
    /** Stored, doubles and wrong order, for "Through Postern" or "Around it". */
    totals: async (name) => (await page.getByRole("row", { name }).getByRole("cell").allTextContents()).map(Number),
    stored: () => page.locator("#ledger .text").allTextContents(),
  };
}
