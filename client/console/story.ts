import { buttonsFor } from "./actions.js";
import { get, type Params, type Story } from "./api.js";
import { type Child, h } from "./dom.js";
import { between, count, duration, name, number } from "./format.js";
import { postLink } from "./lists.js";
import { badge, card, facts, field, form, heading, link, pager, table, type View } from "./parts.js";

export const story: View = async (params) => {
  const { id = "", member, after } = params;
  const story = await get<Story>(`posts/${encodeURIComponent(id)}`, { member, after });
  const { post, head, obstacles, now } = story;
  const ahead = head && [
    h("span", {}, "First in its room is ", postLink(head), ", from ", name(head.sender), `. ${head.cause}`),
  ];
  const waits = [...obstacles.map((text) => h("span", {}, text)), ...(ahead ?? [])];
  return () => [
    heading([h("code", {}, post.id), badge(post.state)], post.cause, buttonsFor(post)),
    waits[0] &&
      h(
        "ul.findings",
        { "aria-label": "What it waits for" },
        waits.map((wait) => h("li", { "data-tone": "warning" }, wait)),
      ),
    card(
      "Post",
      undefined,
      facts({
        Room: h("a", { href: link("queued", { room: post.room }) }, name(post.room)),
        Sender: name(post.sender),
        Key: post.key && name(post.key),
        Event: post.event_id && name(post.event_id),
        Accepted: new Date(post.accepted_at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" }),
        Attempts: number(post.attempts),
        "Next attempt": post.next_attempt_at && `in ${duration(between(now, post.next_attempt_at))}`,
        "Waiting with it": post.waiting ? count(post.waiting, "post") : undefined,
      }),
    ),
    card("Stages", trace(story), waterfall(story)),
    story.audience.total > 0 && audience(story, params),
  ];
};

function trace({ trace_id, trace_url = "" }: Story): Child {
  if (!trace_id) return h("span.note", {}, "Not traced");
  if (!/^https?:\/\//i.test(trace_url)) return h("span.note", {}, "Trace ", h("code", {}, trace_id));
  return h("a", { href: trace_url, target: "_blank", rel: "noreferrer" }, "Open trace ", h("code", {}, trace_id));
}

function waterfall({ stages, post, now }: Story): Child {
  const offset = (time = now) => Math.max(between(post.accepted_at, time), 0);
  const total = Math.max(0.001, ...stages.map(({ end }) => offset(end)));
  const rows = stages.map((stage, i) => ({ ...stage, key: String(i) }));
  const bar = ({ start, end, name, outcome }: (typeof rows)[number]) => {
    const width = Math.max((100 * (offset(end) - offset(start))) / total, 1);
    const x = Math.min((100 * offset(start)) / total, 100 - width);
    const rect = h("rect", { x: `${x}%`, width: `${width}%`, height: "100%", rx: 3 });
    return h(
      "svg.bar",
      { "data-tone": outcome ?? name, role: "img", "aria-label": `From ${duration(offset(start))}` },
      rect,
    );
  };
  return table(rows, ({ key }) => key, {
    Stage: ({ name, detail }) => [h("b", {}, name), h("span.note", {}, detail)],
    Timeline: bar,
    Start: ({ start }) => `+${duration(offset(start))}`,
    Took: ({ start, end }) => start !== end && duration(offset(end) - offset(start)) + (end ? "" : " so far"),
  });
}

function audience({ audience: { members, total, next }, post }: Story, params: Params): Child {
  const acknowledged = members.filter((member) => member.acknowledged).length;
  const among = members.length < total ? `these ${members.length}, of ${number(total)}` : number(members.length);
  const devices = (names: string[] = []) => names.map((device, i) => [i > 0 && ", ", name(device)]);
  const lookUp = ({ member }: Params) => location.assign(link("post", { id: post.id, member }));
  return card(
    "Members",
    h("span.note", {}, `Acknowledged by ${acknowledged} of ${among}`),
    (next || params.after || params.member) && form("Look up", lookUp, field("Member", "member", params.member)),
    table(members, ({ user }) => user, {
      Member: ({ user }) => name(user),
      Standing: ({ row_at, acknowledged }) =>
        acknowledged ? badge("acknowledged", "good") : row_at ? badge("in inbox", "queued") : badge("no row", "queue"),
      Row: ({ row_at }) => row_at && `+${duration(between(post.accepted_at, row_at))}`,
      "Acknowledged on": (member) => devices(member.acknowledged),
      "Not yet on": (member) => devices(member.behind),
    }),
    pager("post", params, next),
  );
}
