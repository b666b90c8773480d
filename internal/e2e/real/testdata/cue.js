import { once } from "node:events";

// Asks the Go test to do something, and resolves once it has.
export async function cue(name) {
  console.log(`cue ${name}`);
  await once(process.stdin, "data");
}
