// Times each command and console page with 100,000 posts queued: a tenth behind a stuck post, the rest in paused rooms.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { test } from "node:test";
import { promisify } from "node:util";
import { startSite, TOKEN } from "./support/console.js";
import { shareChromium, until } from "./support/process.js";

const POSTS = 100_000;
const chromium = shareChromium();

/** Prints the median and the worst of some runs. */
async function time(label, work, runs = 5) {
  const took = [];
  while (took.length < runs) {
    const began = performance.now();
    await work();
    took.push(Math.round(performance.now() - began));
  }
  took.sort((a, b) => a - b);
  console.log(`${label}: ${took[runs >> 1]} ms (worst of ${runs}: ${took.at(-1)})`);
}

test("bench", async (t) => {
  const page = await (await chromium(t)).newPage();
  const { backend, admin, link, api, say, enqueue } = await startSite(t, { limits: { room_queue: 10_001 } });
  const delivered = await say("ana", "lounge", "hello");
  const bad = await enqueue("ana", "ops", "throttled");
  for (let room = 0; room < 100; room++) if (room % 10) await api("pause", { room: `room${room}` });
  let sent = 0;
  const sender = async () => {
    for (let n = sent++; n < POSTS; n = sent++)
      await enqueue(`user${n % 997}`, n % 10 ? `room${n % 100}` : "ops", "hi");
  };
  await Promise.all(Array.from({ length: 128 }, sender));
  assert.equal((await api("status")).queue.posts, POSTS + 1);
  const last = (await api("find?user=user7&room=ops")).posts[0].id;

  const env = { POSTERN_ADMIN_URL: admin, POSTERN_ADMIN_TOKEN: TOKEN };
  const command = (line, runs) =>
    time(line, () => promisify(execFile)("../bin/postern", line.split(" "), { env }), runs);
  const reads = ["version", "status", "list stuck", "list queued", "list queued --room=ops", "list failed"];
  for (const line of [...reads, ...[bad, last, delivered].map((id) => `explain ${id}`)]) await command(line);
  for (const line of ["explain --user=user7 --room=ops", "pause --all", "resume --all", `retry ${bad}`])
    await command(line);
  for (const line of ["list queued --sender=nobody", "erase --user=user8", "erase --user=user8 --yes"])
    await command(line, 1);
  await command("discard --all=queued --room=room1 --yes", 1);

  await page.goto(link);
  const pages = { "": "429 Too Many", stuck: "429 Too Many", queued: "Next page", [`post?id=${last}`]: "First in its" };
  for (const [hash, text] of Object.entries(pages)) {
    await page.goto(`${admin}/#/${hash}`);
    await time(`load of #/${hash}`, async () => {
      await page.reload();
      await page.waitForFunction((text) => document.body.textContent.includes(text), text);
    });
  }
  await command(`discard ${bad}`, 1);
  await time("and the room moves", () => until(() => backend.texts().length > 0), 1);
});
