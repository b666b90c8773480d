import { createClient } from "postern-client";
import { createDirectChat } from "./direct.js";
import { eachFrame, find, write } from "./dom.js";
import { Ledger } from "./ledger.js";
import { authorization, type Content, type DemoState, PEOPLE, type Person, type Stored } from "./model.js";
import { Pane } from "./pane.js";

const POLL_EVERY = 400;

const ledger = new Ledger();
const first = await fetchState();
let { switches } = first;
/** Counts clicks on switches and their answers, so that a poll which crossed one is ignored. */
let flips = 0;
let flipping = Promise.resolve();

const showRoute = eachFrame(() => {
  const messages = people.flatMap(({ postern, direct }) => (switches.direct ? direct : postern).snapshot().messages);
  const held = people.flatMap(({ postern }) => postern.snapshot().messages).filter((m) => m.state === "accepted");
  const waiting = messages.filter(({ state }) => state === "sending").length;
  write(document, "#hop-browsers .note", `${waiting} waiting`);
  write(document, "#hop-postern .note", switches.direct ? "bypassed" : `${held.length} queued`);
  write(document, "#hop-backend .note", switches.stopped ? "stopped" : "running");
  find(document, ".route").dataset.on = Object.keys(switches)
    .filter((name) => switches[name])
    .join(" ");
});

const people = PEOPLE.map((person) => {
  const postern = connect(person);
  const direct = createDirectChat(person, () => !!switches.direct);
  postern.subscribe(showRoute);
  direct.subscribe(showRoute);
  return { postern, direct, pane: new Pane(person, postern) };
});
find(document, ".stage").prepend(...people.map(({ pane }) => pane.element));

const controls = document.querySelectorAll<HTMLInputElement>("[data-switch]");
for (const control of controls) control.onchange = () => flip(control.dataset.switch as string, control.checked);
show(first);
setTimeout(poll, POLL_EVERY);

/** All that an app has to say to the client. */
function connect(person: Person) {
  // Each run of the demo starts with an empty backend, so its accounts are new ones.
  const account = `${person.id}@${first.run}`;
  return createClient<Content, Stored>({
    url: `/demo/net/${person.id}/postern`,
    account,
    credentials: () => ({ account, headers: authorization(person) }),
    post: ({ room, key, content }) => ({
      path: `/api/rooms/${encodeURIComponent(room)}/messages`,
      headers: { "Content-Type": "application/json", "Idempotency-Key": key },
      body: JSON.stringify(content),
    }),
    inbox: { expand: true },
    // Shorter than the defaults, because somebody is watching.
    timeout: 4000,
    backoff: { min: 400, max: 3000 },
  });
}

async function fetchState(): Promise<DemoState> {
  return (await fetch("/demo/state")).json();
}

function flip(name: string, on: boolean): void {
  flips++;
  flipping = flipping.then(async () => {
    await fetch(`/demo/switches/${name}`, { method: on ? "PUT" : "DELETE" }).catch(() => {});
    flips++;
  });
}

async function poll(): Promise<void> {
  const before = flips;
  await flipping;
  const state = await fetchState().catch(() => undefined);
  find(document, "#gone").hidden = !!state;
  if (state && state.run !== first.run) location.reload();
  else if (state && flips === before) show(state);
  setTimeout(poll, POLL_EVERY);
}

function show(state: DemoState): void {
  const mended = Object.keys(switches).some((name) => switches[name] && !state.switches[name]);
  switches = state.switches;
  for (const control of controls) control.checked = !!switches[control.dataset.switch as string];
  for (const { postern, direct, pane } of people) {
    pane.use(switches.direct ? direct : postern);
    // This stands in for the browser's "online" event.
    if (mended) postern.resume();
  }
  ledger.show(state.ledger);
  showRoute();
}
