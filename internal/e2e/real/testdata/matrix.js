import assert from "node:assert/strict";
import { once } from "node:events";
import { ClientEvent, createClient, HttpApiEvent } from "matrix-js-sdk";
import { cue } from "./cue.js";

const [baseUrl, room, password] = process.argv.slice(2);
const session = await createClient({ baseUrl }).loginRequest({
  type: "m.login.password",
  identifier: { type: "m.id.user", user: "alice" },
  password,
});
const client = createClient({ baseUrl, accessToken: session.access_token, userId: session.user_id, deviceId: session.device_id });
client.on(HttpApiEvent.SessionLoggedOut, () => assert.fail("the client was logged out"));
await client.startClient();
while (!client.getRoom(room)) await once(client, ClientEvent.Sync);

const chart = "chart ".repeat(50_000);
const upload = await client.uploadContent(Buffer.from(chart), { name: "chart.txt", type: "text/plain" });
assert.equal(await (await fetch(client.mxcUrlToHttp(upload.content_uri))).text(), chart);

const first = await client.sendTextMessage(room, "Divert to LIS");
await client.sendMessage(room, {
  msgtype: "m.text",
  body: "* Divert to OPO",
  "m.new_content": { msgtype: "m.text", body: "Divert to OPO" },
  "m.relates_to": { rel_type: "m.replace", event_id: first.event_id },
});
const mistake = await client.sendTextMessage(room, "Wrong room");
await client.redactEvent(room, mistake.event_id);

await cue("stop");
const late = Promise.all([1, 2, 3].map((n) => client.sendTextMessage(room, `late ${n}`)));
await cue("return");
assert.equal(new Set((await late).map((reply) => reply.event_id)).size, 3);

// Its sync recovers too, and shows each of them once, as sent.
const shown = () =>
  client.getRoom(room).getLiveTimeline().getEvents()
    .filter((event) => event.status === null && event.getContent().body?.startsWith("late"))
    .map((event) => event.getContent().body);
while (shown().length < 3) await once(client, ClientEvent.Sync);
assert.deepEqual(shown(), ["late 1", "late 2", "late 3"]);
process.exit(0);
