// The operator's console. The address's fragment says which page is open, and the page is read again every so often.
import { get, type ListName, type Status, token, Unauthorized } from "./api.js";
import { type Child, find, h, show } from "./dom.js";
import { erase } from "./erase.js";
import { clock, compact } from "./format.js";
import { LISTS, list, search } from "./lists.js";
import { overview } from "./overview.js";
import { button, form, heading, link, type View } from "./parts.js";
import { story } from "./story.js";

const REFRESH = 2000;

const LIST_NAMES = Object.keys(LISTS) as ListName[];
const PAGES = new Map<string, { title: string; view: View }>([
  ["", { title: "Overview", view: overview }],
  ...LIST_NAMES.map((name) => [name, { title: LISTS[name].title, view: list(name) }] as const),
  ["find", { title: "Find a post", view: search }],
  ["erase", { title: "Erase", view: erase }],
  ["post", { title: "Post", view: story }],
]);

let reading = 0;
let timer = 0;
/** What is on show: its address, when it was read, and how to draw it again. */
let shown: { hash: string; at: number; draw: () => void } | undefined;

function navigation(current: string, { queue }: Status): Child {
  const items = [...PAGES].map(([page, { title }]) => {
    const size = queue?.lists[page as ListName];
    const tally = Boolean(size) && h("span.tally", { "data-list": page }, compact(size ?? 0));
    const props = { href: link(page), "data-key": page, "aria-current": page === current && "page" };
    return page !== "post" && h("a", props, title, tally);
  });
  const signOut = () => {
    token.forget();
    void refresh();
  };
  return [items, button("Sign out", signOut)];
}

function signIn(complaint?: string): void {
  const input = h("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });
  const enter = (given = "") => {
    token.set(given.trim());
    void refresh();
  };
  shown = undefined;
  show(find("nav"));
  show(find("#fault"), complaint);
  show(
    find("main"),
    h(
      "div.gate",
      {},
      heading("Sign in", ["Paste what ", h("code", {}, "postern token"), " prints."]),
      form("Sign in", (values) => enter(values.token), h("label", {}, h("span", {}, "Token"), input)),
    ),
  );
  find("main input").focus();
}

/** Takes the token from a link, and takes it out of the address bar and the tab's history. */
function takeToken(): void {
  const given = location.hash.startsWith("#token=") && new URLSearchParams(location.hash.slice(1)).get("token");
  if (!given) return;
  token.set(given);
  history.replaceState(null, "", link(""));
}

async function refresh(): Promise<void> {
  const [mine, began] = [++reading, Date.now()];
  clearTimeout(timer);
  takeToken();
  if (!token.get()) return signIn();

  const { hash } = location;
  const [, name = "", query] = /^#\/(\w*)\??(.*)/.exec(hash) ?? [];
  const { title, view } = PAGES.get(name) ?? { title: "Overview", view: overview };
  const content = view(Object.fromEntries(new URLSearchParams(query))).catch(
    (error: Error) => () => heading(title, `This cannot be shown: ${error.message}.`),
  );
  try {
    const [status, draw] = await Promise.all([get<Status>("status"), content]);
    if (mine !== reading) return;
    const before = shown?.hash;
    shown = { hash, at: began, draw: () => show(find("main"), h("div.page", { "data-key": hash }, draw(status))) };
    shown.draw();
    show(find("nav"), navigation(name, status));
    show(find("#fault"));
    document.title = `${title} · Postern`;
    if (before !== undefined && before !== hash) find("h1").focus();
  } catch (error) {
    if (mine !== reading) return;
    if (error instanceof Unauthorized) {
      token.forget();
      return signIn(error.message);
    }
    show(find("#fault"), `${(error as Error).message}.`, shown && ` What you see is from ${clock(shown.at)}.`);
  }
  // A page that is costly to read is read less often, and one that nobody sees is not read at all.
  timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH, Math.min(5 * (Date.now() - began), 15_000)));
}

addEventListener("redraw", () => shown?.draw());
for (const event of ["hashchange", "stale"]) addEventListener(event, refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
find("#skip").addEventListener("click", () => find("h1").focus());
void refresh();
