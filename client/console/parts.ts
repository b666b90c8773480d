// What the pages are made of.
import { type Params, query, type Status } from "./api.js";
import { type Child, h } from "./dom.js";

/** A page fetches what it needs, and returns what draws it. */
export type View = (params: Params) => Promise<(status: Status) => Child>;

export const link = (page: string, params: Params = {}) => `#/${page}${query(params)}`;

export const heading = (title: Child, lead: Child, ...tools: Child[]) =>
  h("header.heading", {}, h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, lead)), h("div.tools", {}, tools));

export const card = (title: string, aside: Child, ...content: Child[]) =>
  h("section.card", { "data-key": title, "aria-label": title }, h("header", {}, h("h2", {}, title), aside), content);

export const button = (label: string, onclick: () => unknown, tone?: string) =>
  h("button", { type: "button", "data-key": label, "data-tone": tone, onclick }, label);

export const badge = (text: string, tone = text) => h("span.badge", { "data-tone": tone }, text);

export const empty = (text: string) => h("p.empty", {}, text);

/** A table. On a narrow screen each row becomes a card, whose cells are labelled from data-label. */
export function table<T>(items: T[], keyOf: (item: T) => string, columns: Record<string, (item: T) => Child>): Element {
  const cells = (item: T) => Object.entries(columns).map(([label, of]) => h("td", { "data-label": label }, of(item)));
  const labels = Object.keys(columns).map((label) => h("th", { scope: "col", "data-label": label }, label));
  const rows = items.map((item) => h("tr", { "data-key": keyOf(item) }, cells(item)));
  return h("table", {}, h("thead", {}, h("tr", {}, labels)), h("tbody", {}, rows));
}

export const facts = (all: Record<string, Child>) =>
  h(
    "dl.facts",
    {},
    Object.entries(all).map(([term, value]) => value && h("div", {}, h("dt", {}, term), h("dd", {}, value))),
  );

const labelled = (label: string, control: Element) => h("label", {}, h("span", {}, label), control);

export const field = (label: string, name: string, value = "", required = false) =>
  labelled(
    label,
    h("input", { name, value, required, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }),
  );

export const choice = (label: string, name: string, value: string | undefined, options: Record<string, string>) =>
  labelled(
    label,
    h(
      "select",
      { name },
      Object.entries(options).map(([key, text]) => h("option", { value: key, selected: key === value }, text)),
    ),
  );

export const valuesOf = (form: HTMLFormElement) => Object.fromEntries(new FormData(form)) as Params;

export function form(label: string, submit: (values: Params) => unknown, ...fields: Child[]): Element {
  const onsubmit = (event: SubmitEvent) => {
    event.preventDefault();
    submit(valuesOf(event.currentTarget as HTMLFormElement));
  };
  return h("form.fields", { "data-key": label, onsubmit }, fields, h("button", {}, label));
}

/** Links to the first and the next page of something that is read by cursor. */
export const pager = (page: string, params: Params, next: string | undefined) =>
  (params.after || next) &&
  h(
    "footer",
    {},
    params.after && h("a", { href: link(page, { ...params, after: undefined }), "data-key": "first" }, "First page"),
    next && h("a", { href: link(page, { ...params, after: next }), "data-key": "next" }, "Next page"),
  );
