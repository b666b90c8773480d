import { bulkButton, buttonsFor } from "./actions.js";
import { type Action, get, type ListName, type Page, type Params, type Post, type Status } from "./api.js";
import { type Child, h } from "./dom.js";
import { between, duration, name, number } from "./format.js";
import { badge, card, choice, empty, field, form, heading, link, pager, table, type View } from "./parts.js";

const PAGE = 50;

export const LISTS: Record<ListName, { title: string; lead: string; bulk: Action[] }> = {
  stuck: {
    title: "Stuck",
    lead: "Posts that keep failing or block their room, so that others wait. Longest waiting first.",
    bulk: ["retry", "discard"],
  },
  unknown: {
    title: "Unknown",
    lead: "The backend may have stored these. Look in the room, and then mark each as delivered or retry it.",
    bulk: ["retry", "mark-delivered", "discard"],
  },
  failed: {
    title: "Failed",
    lead: "The backend has certainly not stored these, so a retry cannot double them. Newest first.",
    bulk: ["retry", "discard"],
  },
  fanout: {
    title: "Failed fan-outs",
    lead: "These were delivered, but made no inbox rows, because their room's members could not be listed.",
    bulk: ["retry", "discard"],
  },
  queued: { title: "Queued", lead: "Every post in line, longest waiting first.", bulk: [] },
};

const REASONS = ["refused", "unauthorized", "expired", "withdrawn", "discarded", "unconfirmed"];

export const postLink = (p: Post) => h("a.id", { href: link("post", { id: p.id }) }, p.id);

export function postTable(posts: Post[], { now }: Status, list?: ListName): Child {
  const standing: Record<string, (p: Post) => Child> =
    list === "stuck" ? { Waiting: (p) => number(p.waiting ?? 0) } : list ? {} : { State: (p) => badge(p.state) };
  return table(posts, (p) => p.id, {
    Room: (p) => [h("b", {}, name(p.room)), h("span.note", {}, "from ", name(p.sender))],
    Cause: (p) => [h("span", {}, p.cause), postLink(p)],
    Age: (p) => duration(between(p.accepted_at, now)),
    ...standing,
    Actions: (p) => h("div.tools", {}, buttonsFor(p)),
  });
}

/** One call reads only so many records, so a narrow filter may take several to fill a page. */
async function fill(filter: Params, after: string | undefined): Promise<Page> {
  const [posts, asked] = [[] as Post[], location.hash];
  let next = after;
  do {
    const page = await get<Page>("posts", { ...filter, after: next, limit: String(PAGE - posts.length) });
    posts.push(...page.posts);
    next = page.next;
  } while (next && posts.length < PAGE && location.hash === asked);
  return { posts, next };
}

export const list =
  (list: ListName): View =>
  async ({ room, sender, reason, after }) => {
    const filter = { list, room, sender, reason };
    const { posts, next } = await fill(filter, after);
    const { title, lead, bulk } = LISTS[list];
    const reasons = { "": "Any", ...Object.fromEntries(REASONS.map((reason) => [reason, reason])) };
    return (status) => [
      heading(title, lead, posts[0] && bulk.map((action) => bulkButton(action, filter))),
      card(
        "Posts",
        h("span.note", {}, status.queue && `${number(status.queue.lists[list])} on this list`),
        form(
          "Filter",
          (values) => location.assign(link(list, values)),
          field("Room", "room", room),
          field("Sender", "sender", sender),
          (list === "failed" || list === "unknown") && choice("Reason", "reason", reason, reasons),
        ),
        posts[0] ? postTable(posts, status, list) : empty(room || sender || reason ? "No post fits." : "Nothing here."),
        pager(list, { room, sender, reason, after }, next),
      ),
    ];
  };

export const search: View = async ({ user, room, key }) => {
  const found = user && room ? await get<Page>("find", { user, room, key }) : undefined;
  const nothing = "No such post is known. It never reached Postern, went direct, or ended too long ago.";
  return (status) => [
    heading("Find a post", "Where is my message? Start from its id, or from who sent it where."),
    card(
      "By id",
      h("span.note", {}, "As in Postern-Message-Id"),
      form("Explain", ({ id }) => location.assign(link("post", { id: id?.trim() })), field("Post id", "id", "", true)),
    ),
    card(
      "By sender and room",
      undefined,
      form(
        "Find",
        (values) => location.assign(link("find", values)),
        field("Sender", "user", user, true),
        field("Room", "room", room, true),
        field("Key (optional)", "key", key),
      ),
      found && (found.posts[0] ? postTable(found.posts, status) : empty(nothing)),
    ),
  ];
};
