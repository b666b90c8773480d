export type Child = Node | string | false | undefined | Child[];
type Handler = (event: never) => unknown;
type Props = Record<string, string | number | boolean | undefined | Handler>;

const SVG = new Set(["svg", "path", "rect", "line"]);
const EVENTS = ["onclick", "onsubmit", "onkeydown", "onpointermove", "onpointerleave", "onblur"] as const;

/** Makes an element, as in h("p.note", {}, "text"). Strings become text nodes: nothing here parses markup. */
export function h(selector: string, props: Props, ...children: Child[]): Element {
  const [tag = "", ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...flatten(children));
  return element;
}

const flatten = (child: Child): (Node | string)[] =>
  Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : [];

export function find<T extends HTMLElement = HTMLElement>(selector: string): T {
  const element = document.querySelector<T>(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

/**
 * Makes an element's content like `children`, keeping the nodes that are there already, and so the focus, the
 * selection and what has been typed. A node with a data-key is never reused for another key: a button under
 * the operator's finger must not come to mean another post.
 */
export function show(parent: Element, ...children: Child[]): void {
  reconcile(parent, h("div", {}, children));
}

const kindOf = (node: Node) =>
  node instanceof Element ? `${node.nodeName} ${node.classList[0]} ${node.getAttribute("data-key")}` : "";

function reconcile(parent: Element, model: Element): void {
  const spare = new Map<string, ChildNode[]>();
  for (const node of parent.childNodes) spare.set(kindOf(node), [...(spare.get(kindOf(node)) ?? []), node]);
  const wanted = [...model.childNodes].map((node) => update(spare.get(kindOf(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) node.remove();
  wanted.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function update(node: ChildNode | undefined, model: ChildNode): ChildNode {
  if (node instanceof Element && model instanceof Element) {
    for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
    for (const { name, value } of model.attributes)
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    for (const event of EVENTS) Reflect.set(node, event, Reflect.get(model, event));
    reconcile(node, model);
  } else if (node && node.nodeValue !== model.nodeValue) {
    node.nodeValue = model.nodeValue;
  }
  return node ?? model;
}
