import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { it } from "node:test";
import { fileURLToPath } from "node:url";

const client = fileURLToPath(new URL("..", import.meta.url));

it("installs from npm pack, with types that fit the manual's first example", (t) => {
  const app = mkdtempSync(join(tmpdir(), "postern-app-"));
  t.after(() => rmSync(app, { recursive: true }));
  const run = (command, ...args) => execFileSync(command, args, { cwd: app, encoding: "utf8" });

  writeFileSync(join(app, "package.json"), '{"type": "module"}');
  const [{ filename }] = JSON.parse(run("npm", "pack", "--json", "--silent", client));
  run("npm", "install", "--offline", "--silent", "--no-audit", filename);
  assert.equal(
    run("node", "-e", "import('postern-client').then((m) => console.log(typeof m.createClient))"),
    "function\n",
  );

  const [, example] = /```ts\n(.*?)```/s.exec(readFileSync(join(client, "../docs/client.md"), "utf8"));
  const surroundings = `
    declare const session: { user: string; token: string };
    declare function render(snapshot: import("postern-client").Snapshot): void;
    // @ts-expect-error: the content is typed
    chat.send("ops", 1);`;
  writeFileSync(join(app, "app.ts"), example + surroundings);
  run(join(client, "node_modules/.bin/tsc"), "--noEmit", "--strict", "--module", "nodenext", "app.ts");
});
