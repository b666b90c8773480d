import { change, confirm, perform } from "./actions.js";
import type { Params } from "./api.js";
import { h } from "./dom.js";
import { name, number } from "./format.js";
import { card, choice, facts, field, form, heading, type View } from "./parts.js";

const KINDS = {
  queued_posts: "Queued posts",
  ended_posts: "Ended posts",
  fanouts: "Waiting fan-outs",
  member_lists: "Member lists",
  rows: "Inbox rows",
  acknowledgements: "Acknowledgements",
  identities: "Cached identities",
};
type Erased = Record<keyof typeof KINDS, number> & { warning?: string };

async function countAndErase({ kind = "", subject = "" }: Params): Promise<string | undefined> {
  const found = await change<Erased>("erase", { [kind]: subject, dry_run: true });
  const counts = Object.entries(KINDS).map(([key, label]) => [label, number(found[key as keyof typeof KINDS])]);
  const sure = await confirm(
    `Erase this ${kind}?`,
    "Erase",
    h("p.subject", {}, name(subject)),
    facts(Object.fromEntries(counts)),
    h("p", {}, "Queued posts are never sent, and nobody is told. This cannot be undone."),
  );
  if (!sure) return undefined;
  const { warning } = await change<Erased>("erase", { [kind]: subject });
  if (warning) throw new Error(`Erased. ${warning}`);
  return "Erased.";
}

export const erase: View = async () => () => [
  heading("Erase", "Delete all that Postern holds on one user or room. The backend's own copy is not touched."),
  card(
    "What to erase",
    h("span.note", {}, "You see the counts before anything is erased"),
    form(
      "Count",
      (values) => perform(() => countAndErase(values)),
      choice("Kind", "kind", "user", { user: "User", room: "Room" }),
      field("Id", "subject", "", true),
    ),
  ),
];
