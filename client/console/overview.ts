import { setPaused } from "./actions.js";
import { get, type Pulse, type Replica, type Status } from "./api.js";
import { type Child, h } from "./dom.js";
import { between, compact, count, duration, mebibytes, name, number } from "./format.js";
import { postTable } from "./lists.js";
import { badge, button, card, empty, facts, field, form, heading, link, table, type View } from "./parts.js";
import { type Plot, plot } from "./plot.js";

const PLOTS: Plot[] = [
  {
    title: "Posts a second",
    series: { Accepted: "accepted", Delivered: "delivered", "Ended badly": "ended_badly" },
    format: number,
    brief: compact,
    least: 2,
  },
  { title: "Depth", series: { "Posts in line": "depth" }, format: number, brief: compact, least: 10 },
  {
    title: "Mean lag",
    series: { Delivery: "delivery_lag", "Fan-out": "fanout_lag", Acknowledgement: "ack_lag" },
    format: duration,
    brief: (seconds) => (seconds < 1 ? duration(seconds) : `${compact(seconds)} s`),
    least: 0.01,
  },
  {
    title: "Age",
    series: { "Oldest post in line": "age_seconds" },
    format: duration,
    brief: (seconds) => `${compact(seconds)} s`,
    least: 2,
  },
];

export const overview: View = async () => {
  const pulse = await get<Pulse>("pulse").catch(() => undefined); // the status says why
  return (status) => {
    const { queue } = status;
    const paused = queue?.paused.all || queue?.paused.partly;
    const lead = queue
      ? `${count(queue.posts, "post")} in line in ${count(queue.rooms, "room")}, ${number(queue.in_flight)} in flight.`
      : "The queue cannot be read.";
    const pauseAll = button(
      paused ? "Resume all rooms" : "Pause all rooms",
      () => setPaused(!paused),
      paused ? "primary" : undefined,
    );
    const seeAll = h("a", { href: link("stuck") }, "See all");
    return [
      heading("Overview", lead, queue && pauseAll),
      findings(status),
      queue?.stuck[0] && card("Stuck rooms", seeAll, postTable(queue.stuck, status, "stuck")),
      pulse &&
        h(
          "div.pair",
          { "data-key": "plots" },
          PLOTS.map((one) => plot(one, pulse)),
        ),
      replicas(status),
      h("div.pair", {}, valkey(status), queue && pausedRooms(queue.paused.rooms)),
    ];
  };
};

function findings({ findings }: Status): Child {
  const all = findings.length ? findings : [{ severity: "good", text: "All is well.", list: undefined }];
  const items = all.map(({ severity, text, list }) =>
    h("li", { "data-tone": severity }, h("span", {}, text), list && h("a", { href: link(list) }, `Open ${list}`)),
  );
  return h("ul.findings", { "aria-label": "Findings" }, items);
}

function replicas({ replicas, now, upstream }: Status): Child {
  const backend = (r: Replica) =>
    r.backend_error ? badge(`down for ${duration(between(r.backend_since, now))}`, "error") : badge("up", "good");
  return card(
    "Replicas",
    h("span.note", {}, `In front of ${upstream}`),
    table(replicas, (r) => r.id, {
      Replica: (r) => h("code", {}, r.id),
      Host: (r) => name(r.host),
      State: (r) => badge(r.state, r.state === "serving" ? "good" : "warning"),
      Backend: backend,
      Mode: (r) => r.mode,
      Sessions: (r) => number(r.sessions),
      Uptime: (r) => duration(between(r.started_at, now)),
      Version: (r) => name(r.version),
    }),
  );
}

function valkey({ valkey }: Status): Child {
  const nodes = valkey.primaries.map(({ address, used_memory, max_memory, replicas }) => {
    const memory = max_memory ? `${mebibytes(used_memory)} of ${mebibytes(max_memory)}` : mebibytes(used_memory);
    return [valkey.topology === "cluster" ? address : "Primary", `${memory}, ${count(replicas, "replica")}`];
  });
  return card(
    "Valkey",
    valkey.error ? badge("not usable", "error") : badge("up", "good"),
    facts({ Version: valkey.version, Topology: valkey.topology, ...Object.fromEntries(nodes) }),
  );
}

function pausedRooms(rooms: string[]): Child {
  const columns = { Room: name, Actions: (room: string) => button("Resume", () => setPaused(false, room)) };
  return card(
    "Paused rooms",
    undefined,
    form("Pause room", ({ room = "" }) => setPaused(true, room), field("Room", "room", "", true)),
    rooms.length ? table(rooms, String, columns) : empty("No room has a pause of its own."),
  );
}
