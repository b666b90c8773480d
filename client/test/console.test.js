import assert from "node:assert/strict";
import { describe, it } from "node:test";
import axe from "axe-core";
import { startSite, TRACE } from "./support/console.js";
import { eventually, startDemo } from "./support/demo.js";
import { shareChromium, until } from "./support/process.js";

const chromium = shareChromium();

/** Opens the console. An uncaught error, a breach of its policy or a request elsewhere fails the test. */
async function visit(t) {
  const page = await (await chromium(t)).newPage();
  const site = await startSite(t);
  const [faults, urls] = [[], []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => urls.push(request.url().replace(/#.*/, "")));
  t.after(() => assert.deepEqual([...faults, ...urls.filter((u) => !u.startsWith(site.admin) || /token/.test(u))], []));
  await page.goto(site.link);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  const click = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
  return {
    ...site,
    page,
    click,
    confirm: (name) => click(name, page.getByRole("dialog")),
    sees: (text) => page.getByText(text).first().waitFor(),
    async open(name) {
      await page
        .getByRole("navigation")
        .getByRole("link", { name: new RegExp(`^${name} ?\\d*$`) })
        .click();
      await page.getByRole("heading", { name, level: 1 }).waitFor();
    },
  };
}

describe("the console", { concurrency: 2 }, () => {
  it("shows why a room is stuck, and frees it by keyboard", async (t) => {
    const { page, backend, enqueue, sees } = await visit(t);
    await enqueue("ana", "ops", "throttled");
    await enqueue("ben", "ops", "Divert to LIS");
    const row = page.getByRole("region", { name: "Stuck rooms" }).getByRole("row", { name: /429 Too Many Requests/ });
    await row.waitFor();
    const focused = () => page.evaluate(() => document.activeElement.textContent);
    await until(async () => {
      await page.keyboard.press("Tab");
      return (await focused()) === "Discard";
    });
    const age = await row.textContent();
    await until(async () => (await row.textContent()) !== age);
    assert.equal(await focused(), "Discard", "the focus outlasts a refresh");

    for (const key of ["Enter", "Escape", "Enter"]) await page.keyboard.press(key);
    await page.evaluate(async () => {
      // Faster than any keyboard: the question is asked again before its close event has fired.
      const dialog = document.querySelector("dialog");
      dialog.close();
      document.activeElement.click();
      await new Promise((resolve) => dialog.addEventListener("close", resolve));
    });
    assert.equal(await focused(), "Cancel");
    assert.deepEqual(backend.texts(), []);
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await sees("Discarded 1 post.");
    await sees("All is well.");
    await eventually(backend.texts, ["Divert to LIS"]);
  });

  it("retries what a filter chooses, warns before a double, and leaves a post that has moved on", async (t) => {
    const { page, backend, api, say, open, click, confirm, sees } = await visit(t);
    for (const room of ["ops", "ops", "other"]) await say("ana", room, "refused");
    const unsure = await say("ben", "ward", "unsure");
    backend.onPost = () => {};
    await open("Failed");
    await page.getByLabel("Room").fill("ops");
    await click("Filter");
    await eventually(() => page.getByRole("row").count(), 3);
    await click("Retry all");
    await sees("Retry 2 posts?");
    await confirm("Retry");
    await eventually(() => backend.stored.map(({ room }) => room), ["ops", "ops"]);

    await open("Unknown");
    await click("Retry");
    await sees("the message appears twice");
    await api("mark-delivered", { ids: [unsure] });
    await confirm("Retry");
    await sees("no longer on that list: it is delivered");
    assert.deepEqual(backend.texts("ward"), []);
  });

  it("finds a post, and shows its stages, its trace and who has acknowledged it", async (t) => {
    const { page, backend, say, acknowledge, open, click, sees } = await visit(t);
    const answers = [429];
    backend.onPost = () => answers.shift();
    await say("ana", "ops", "Divert to LIS", {
      "Idempotency-Key": "k1",
      traceparent: `00-${TRACE}-00f067aa0ba902b7-01`,
    });
    await open("Find a post");
    for (const [label, text] of Object.entries({ Sender: "ana", Room: "ops", "Key (optional)": "k1" })) {
      await page.getByRole("textbox", { name: label }).fill(text);
    }
    await click("Find");
    await page.getByRole("table").getByRole("link").click();
    await sees("Acknowledged by 0 of 2");
    await acknowledge("ben", "phone");
    await page.getByRole("row", { name: /ben acknowledged.*phone/ }).waitFor();

    const stages = page.getByRole("region", { name: "Stages" });
    assert.match((await stages.locator("b").allTextContents()).join(), /^accept,.*forward,queue,forward,.*end,fanout$/);
    const starts = await stages.locator("rect").evaluateAll((bars) => bars.map((bar) => bar.getBoundingClientRect().x));
    assert.deepEqual(
      starts,
      starts.toSorted((a, b) => a - b),
    );
    assert.ok(starts.at(-1) > starts[0]);
    assert.equal(await stages.getByRole("link").getAttribute("href"), `${backend.url}/trace/${TRACE}`);
    assert.doesNotMatch(await page.content(), /Divert/);
  });

  it("pauses, plots the backlog, shows names as text, erases and resumes", async (t) => {
    const { page, backend, enqueue, open, click, confirm, sees } = await visit(t);
    const room = '<img src=x onerror="x()">\u202e&x=1';
    await click("Pause all rooms");
    await confirm("Pause");
    await sees("All rooms are paused");
    for (const to of ["ops", room, room]) await enqueue("ana", to, "hello");
    const depth = page.getByRole("slider", { name: "Depth over time" });
    await until(async () => /Posts in line 3$/.test(await depth.getAttribute("aria-valuetext")));
    await depth.press("ArrowLeft");
    await page.locator(".cursor").first().waitFor({ state: "attached" });

    await open("Queued");
    await sees('<img src=x onerror="x()">\\u{202e}&x=1');
    await open("Erase");
    await page.getByLabel("Kind").selectOption("Room");
    await page.getByLabel("Id").fill(room);
    await click("Count");
    await page.getByRole("dialog").getByText("Queued posts2").waitFor();
    await confirm("Erase");
    await sees("Erased.");
    await open("Overview");
    await click("Resume all rooms");
    await sees("0 posts in line");
    assert.deepEqual(
      backend.stored.map(({ room }) => room),
      ["ops"],
    );
  });

  it("keeps the token out of the address, asks for it, and says when Postern is gone", async (t) => {
    const { page, link, stop, click, sees } = await visit(t);
    assert.match(page.url(), /\/#\/$/);
    await page.reload();
    await click("Sign out");
    const enter = async (token) => {
      await page.getByLabel("Token").fill(token);
      await click("Sign in");
    };
    await enter("wrong’");
    await sees("That token is not accepted.");
    await enter(new URLSearchParams(new URL(link).hash.slice(1)).get("token"));
    await sees("All is well.");
    await stop();
    await sees("Postern does not answer. What you see is from");
  });

  it("opens from the demo's link", async (t) => {
    const page = await (await chromium(t)).newPage();
    await page.goto(/Console: +(\S+)/.exec((await startDemo(t)).tour)[1]);
    await page.getByText("All is well.").waitFor();
  });

  it("passes axe and fits the screen, in light and dark, wide and narrow", async (t) => {
    const { page, admin, say, enqueue, sees } = await visit(t);
    await enqueue("ana", "a-room-with-a-long-name".repeat(5), "throttled");
    const id = await say("ben", "ops", "unsure");
    await page.evaluate(axe.source);
    for (const [hash, text] of Object.entries({
      "": "Stuck rooms",
      unknown: "Retry all",
      [`post?id=${id}`]: "Members",
    })) {
      await page.goto(`${admin}/#/${hash}`);
      await sees(text);
      for (const [colorScheme, width] of [
        ["light", 1280],
        ["dark", 320],
      ]) {
        await page.emulateMedia({ colorScheme });
        await page.setViewportSize({ width, height: 900 });
        const { violations } = await page.evaluate("axe.run()");
        const found = violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`));
        assert.deepEqual(found, [], `${text}, ${colorScheme} at ${width}px`);
        assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
      }
    }
  });
});
