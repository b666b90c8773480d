export function find<T extends HTMLElement = HTMLElement>(root: ParentNode, selector: string): T {
  const element = root.querySelector<T>(selector);
  if (!element) throw new Error(`the page has no ${selector}`);
  return element;
}

export function stamp(template: string): HTMLElement {
  return find(document.importNode(find<HTMLTemplateElement>(document, template).content, true), "*");
}

/** The only way that text reaches the page. It leaves equal text alone, which keeps the user's selection. */
export function write(root: ParentNode, selector: string, text: string | number): void {
  const element = find(root, selector);
  if (element.textContent !== String(text)) element.textContent = String(text);
}

/** Runs `render` once in the next frame, however often the returned function is called. */
export function eachFrame(render: () => void): () => void {
  let frame = 0;
  return () => {
    if (frame) return;
    frame = requestAnimationFrame(() => {
      frame = 0;
      render();
    });
  };
}

/** Keeps a list in step with its items. It moves as few elements as it can, so that focus stays put. */
export class List<Item> {
  readonly #list: HTMLElement;
  readonly #template: string;
  #elements = new Map<string | number, HTMLElement>();
  readonly #filled = new WeakMap<HTMLElement, Item>();

  constructor(list: HTMLElement, template: string) {
    this.#list = list;
    this.#template = template;
  }

  show(items: readonly Item[], keyOf: (item: Item) => string | number, fill: (to: HTMLElement, item: Item) => void) {
    const shown = new Map<string | number, HTMLElement>();
    for (const item of items) {
      const element = this.#elements.get(keyOf(item)) ?? stamp(this.#template);
      if (this.#filled.get(element) !== item) fill(element, item);
      this.#filled.set(element, item);
      shown.set(keyOf(item), element);
    }
    for (const [key, element] of this.#elements) if (!shown.has(key)) element.remove();
    let next = this.#list.firstElementChild;
    for (const element of shown.values()) {
      if (element === next) next = element.nextElementSibling;
      else this.#list.insertBefore(element, next);
    }
    this.#elements = shown;
  }
}

/** Says something through the page's polite live region. */
export function announce(text: string): void {
  const region = find(document, "#announcer");
  region.append(Object.assign(document.createElement("p"), { textContent: text }));
  if (region.childElementCount > 10) region.firstElementChild?.remove();
}
