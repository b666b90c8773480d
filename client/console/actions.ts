import { type Action, type Outcome, type Params, type Post, post } from "./api.js";
import { type Child, find, h, show } from "./dom.js";
import { count, name } from "./format.js";
import { button, field, valuesOf } from "./parts.js";

let toastTimer = 0;

/** Says how something went. Bad news stays until it is dismissed. */
function toast(text: string, tone: "good" | "busy" | "error"): void {
  const clear = () => show(find("#toast"));
  clearTimeout(toastTimer);
  show(find("#toast"), h("p", { "data-tone": tone }, text, tone === "error" && button("Dismiss", clear)));
  if (tone === "good") toastTimer = setTimeout(clear, 6000);
}

/** Does some work, says what it returns or throws, and has the page read again. */
export async function perform(work: () => Promise<string | undefined>): Promise<void> {
  try {
    const result = await work();
    if (result) toast(result, "good");
    else show(find("#toast"));
  } catch (error) {
    toast((error as Error).message, "error");
  }
  dispatchEvent(new Event("stale"));
}

/** A call that may take a while. */
export function change<T>(path: string, body: object): Promise<T> {
  toast("Working…", "busy");
  return post<T>(path, body);
}

/** Asks before something is done. It gives the values of the question's fields, or undefined for no. */
export function confirm(title: string, verb: string, ...body: Child[]): Promise<Params | undefined> {
  const dialog = find<HTMLDialogElement>("dialog");
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => dialog.close() }, "Cancel");
  const tools = h("div.tools", {}, cancel, h("button", { "data-tone": "primary" }, verb));
  const form = h("form", { method: "dialog" }, h("h2", { id: "question" }, title), body, tools) as HTMLFormElement;
  show(find("#toast"));
  dialog.replaceChildren(form);
  dialog.showModal();
  return new Promise((resolve) => {
    form.onsubmit = () => resolve(valuesOf(form));
    // The event comes late, so it may be that of the question before.
    dialog.onclose = () => dialog.open || resolve(undefined);
  });
}

const WORDS = {
  retry: { label: "Retry", done: "Retried", effect: "Posts that have ended join the tail of their room's line." },
  "mark-delivered": {
    label: "Mark delivered",
    done: "Marked as delivered:",
    effect: "Do this only if you have seen the message in the room. Nothing is sent, and the members are told of it.",
  },
  discard: {
    label: "Discard",
    done: "Discarded",
    effect:
      "Postern stops trying, and the room moves on. A sender whose post was still queued is told. This cannot be undone.",
  },
};
const DOUBLE = "The backend may have stored this already. If it has, the message appears twice.";

function ask(action: Action, what: string, mayDouble: boolean, ...more: Child[]) {
  const { label, effect } = WORDS[action];
  const title = action === "mark-delivered" ? `Mark ${what} as delivered?` : `${label} ${what}?`;
  return confirm(title, label, h("p", {}, action === "retry" && mayDouble ? DOUBLE : effect), more);
}

async function act(action: Action, selection: object): Promise<string> {
  const { done, skipped, skipped_posts } = await change<Outcome>(action, selection);
  const summary = `${WORDS[action].done} ${count(done, "post")}.`;
  if (skipped) throw new Error(`${done ? summary : ""} Skipped ${count(skipped, "post")}: ${skipped_posts[0]?.why}.`);
  return summary;
}

/** Each button acts only if its post is still on the list that the operator saw it on. */
export function buttonsFor(p: Post): Child {
  const run = async (action: Action) => {
    const about = h("p.subject", {}, "From ", name(p.sender), " to ", name(p.room));
    const eventID = action === "mark-delivered" && field("The backend's id for it (optional)", "event_id");
    const harmless = action === "retry" && !p.may_double;
    const answer = harmless ? {} : await ask(action, "this post", true, about, eventID);
    return answer && act(action, { ids: [p.id], list: p.list, may_double: p.may_double, ...answer });
  };
  const toneOf = (action: Action) => (action === "discard" ? "danger" : undefined);
  return p.actions.map((action) => button(WORDS[action].label, () => perform(() => run(action)), toneOf(action)));
}

/** A button for all that a filter chooses, on every page of it. */
export function bulkButton(action: Action, filter: Params): Child {
  const selection = { ...filter, all: true, may_double: filter.list === "unknown" };
  const run = async () => {
    const { done, skipped_posts } = await change<Outcome>(action, { ...selection, dry_run: true });
    if (!done) throw new Error(`No post here allows that: ${skipped_posts[0]?.why ?? "the list is empty"}.`);
    return (await ask(action, count(done, "post"), selection.may_double)) && act(action, selection);
  };
  const label = action === "mark-delivered" ? "Mark all delivered" : `${WORDS[action].label} all`;
  return button(label, () => perform(run), action === "discard" ? "danger" : undefined);
}

/** Pauses or resumes one room or, with none, all. */
export function setPaused(paused: boolean, room?: string): Promise<void> {
  const effect = h("p", {}, "Posts are still accepted, and wait in line until you resume. Attempts in flight finish.");
  return perform(async () => {
    if (paused && room === undefined && !(await confirm("Pause all rooms?", "Pause", effect))) return undefined;
    const rooms = room === undefined ? { all: true } : { room };
    const { in_flight } = await change<{ in_flight?: number }>(paused ? "pause" : "resume", rooms);
    if (!paused) return "Resumed.";
    return in_flight ? `Paused, with ${count(in_flight, "attempt")} still in flight.` : "Paused. Nothing is in flight.";
  });
}
