// Times each command and console page with 100,000 posts queued: a tenth behind a stuck post, the rest in paused rooms.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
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

/** Queues the posts. It pipelines them, which costs this process next to nothing. */
async function fill(postern) {
  const { hostname, port } = new URL(postern);
  const sockets = Array.from({ length: 200 }, () => connect(port, hostname).resume());
  for (let n = 0; n < POSTS; n++) {
    const head = `POST /rooms/${n % 10 ? `room${n % 100}` : "ops"}/messages HTTP/1.1\r\nHost: postern\r\n`;
    const last = n >= POSTS - sockets.length ? "Connection: close\r\n" : "";
    const rest = `Authorization: user${n % 997}\r\nPrefer: respond-async\r\nContent-Length: 13\r\n\r\n{"text":"hi"}`;
    sockets[n % sockets.length].write(head + last + rest);
  }
  await Promise.all(sockets.map((socket) => once(socket, "close")));
}

test("bench", async (t) => {
  const page = await (await chromium(t)).newPage();
  const { backend, postern, admin, link, api, say, enqueue } = await startSite(t, { limits: { room_queue: 10_001 } });
  const delivered = await say("ana", "lounge", "hello");
  const bad = await enqueue("ana", "ops", "throttled");
  for (let room = 0; room < 100; room++) if (room % 10) await api("pause", { room: `room${room}` });
  await fill(postern);
  assert.equal((await api("status")).queue.posts, POSTS + 1);
  const last = (await api("find?user=user7&room=ops")).posts[0].id;

  const env = { POSTERN_ADMIN_URL: admin, POSTERN_ADMIN_TOKEN: TOKEN };
  const command = (line, runs) =>
    time(line, () => promisify(execFile)("../bin/postern", line.split(" "), { env }), runs);
  const reads = ["version", "status", "list stuck", "list queued", "list queued --room=ops", "list failed"];
  for (const line of [...reads, ...[bad, last, delivered].map((id) => `explain ${id}`)]) await command(line);
  for (const line of ["explain --user=user7 --room=ops", "pause --all", "resume --all", `retry ${bad}`])
    await command(line);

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
  await api("pause", { room: "ops" });
  for (const line of ["list queued --sender=nobody", "erase --user=user8", "erase --user=user8 --yes"])
    await command(line, 1);
  await command("discard --all=queued --room=room1 --yes", 1);
});
