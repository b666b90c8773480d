import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

const PATIENCE = 60_000;
const BINARY = fileURLToPath(new URL("../../../bin/postern", import.meta.url));

/** Repeats `check` until it neither throws nor returns false, and returns what it gave. */
export async function until(check) {
  const deadline = Date.now() + PATIENCE;
  for (;;) {
    try {
      const value = await check();
      if (value === false) throw new Error(`never came true: ${check}`);
      return value;
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(25);
  }
}

/** Runs the built binary until the test ends, and returns once its output matches `ready`. */
export async function runPostern(t, args, ready) {
  const child = spawn(BINARY, args, { stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(child, "exit");
  const stop = async () => {
    child.kill("SIGTERM");
    await exited;
  };
  t.after(stop);
  let output = "";
  const match = await new Promise((resolve, reject) => {
    exited.then(() => reject(new Error(`postern exited:\n${output}`)), reject);
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        output += chunk;
        const match = ready.exec(output);
        if (match) resolve(match);
      });
    }
  });
  return { match, stop };
}

export function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** One Chromium for a file's tests. The result gives each test a profile of its own. */
export function shareChromium() {
  let browser;
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser.close());
  return async (t, options) => {
    const profile = await browser.newContext(options);
    profile.setDefaultTimeout(PATIENCE);
    t.after(() => profile.close());
    return profile;
  };
}

export async function listenOnLoopback(t, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}
