// Builds the bundles that the Go binary embeds. With --check it writes nothing,
// and fails if a committed bundle is stale.
import { readFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";

const MAX_GZIPPED = 8 * 1024;
const check = process.argv.includes("--check");

function bundle(entry, target, options) {
  const common = { bundle: true, format: "esm", target: "es2022", write: false };
  const [{ contents }] = buildSync({ entryPoints: [entry], ...common, ...options }).outputFiles;
  if (!check) writeFileSync(target, contents);
  else if (!readFileSync(target).equals(contents)) fail(`${target} is stale: run "make client" and commit it`);
  return contents;
}

function fail(why) {
  console.error(why);
  process.exitCode = 1;
}

const size = gzipSync(bundle("src/index.ts", "dist/client.js", { minify: true })).length;
console.log(`dist/client.js is ${size} bytes gzipped, of ${MAX_GZIPPED} allowed`);
if (size > MAX_GZIPPED) fail("dist/client.js is too large");

bundle("demo/main.ts", "../internal/demo/page/app.js", {
  minify: true,
  alias: { "postern-client": "/_postern/client.js" },
  external: ["/_postern/client.js"],
  tsconfigRaw: {},
  banner: { js: "// Code generated from client/demo by client/build.js. DO NOT EDIT." },
});

bundle("console/main.ts", "../internal/admin/console/app.js", {
  minify: true,
  banner: { js: "// Code generated from client/console by client/build.js. DO NOT EDIT." },
});
