import assert from "node:assert/strict";
import mattermost from "@mattermost/client";
import { cue } from "./cue.js";

const client = new mattermost.Client4();
client.setUrl(process.argv[2]);
client.setToken("token-u1");
assert.equal((await client.getMe()).id, "u1");
const post = (n, message) => client.createPost({ channel_id: "ops", message, pending_post_id: `u1:${n}`, props: null, create_at: Date.now() });

const first = await post(1, "Divert to LIS");
assert.equal(first.message, "Divert to LIS");
assert.equal((await post(1, "Divert to LIS")).id, first.id);
assert.equal((await client.updatePost({ ...first, message: "Divert to OPO" })).message, "Divert to OPO");

// The server stores this one, and its gateway answers 504.
await cue("lose-reply");
const found = await post(2, "Cancel that");
assert.deepEqual([found.id, found.channel_id, found.pending_post_id], ["p8", "ops", "u1:2"]);

// Only a 401 signs the web app out. Its Retry button sends the same pending_post_id.
await cue("stop");
await assert.rejects(post(3, "Hold"), { status_code: 503, server_error_id: "postern.queued" });
await cue("return");
let retried;
while (!retried) retried = await post(3, "Hold").catch((error) => assert.equal(error.status_code, 503));
assert.equal(retried.message, "Hold");

await assert.rejects(client.createPost({ message: "no channel" }), { status_code: 400, server_error_id: "postern.no_room" });
await assert.rejects(client.createPost({ channel_id: "secret", message: "x" }), { status_code: 403, server_error_id: "api.context.permissions.app_error" });
process.exit(0);
