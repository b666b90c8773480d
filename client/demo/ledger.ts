import { announce, find, List, write } from "./dom.js";
import { type DemoState, type LedgerEntry, nameOf } from "./model.js";

/** Shows what the backend really stored. */
export class Ledger {
  readonly #element = find(document, "#ledger");
  readonly #list = new List<LedgerEntry>(find(this.#element, ".entries"), "#entry");
  #faults?: number;

  show({ entries, postern, direct }: DemoState["ledger"]): void {
    for (const [road, tally] of Object.entries({ postern, direct })) {
      for (const [name, count] of Object.entries(tally)) {
        const selector = `[data-road=${road}] [data-count=${name}]`;
        write(this.#element, selector, count);
        find(this.#element, selector).classList.toggle("bad", name !== "stored" && count > 0);
      }
    }
    find(this.#element, ".empty").hidden = entries.length > 0;
    this.#list.show(entries, ({ n }) => n, fill);

    const doubles = postern.doubles + direct.doubles;
    const outOfOrder = postern.out_of_order + direct.out_of_order;
    if (doubles + outOfOrder > (this.#faults ?? Number.POSITIVE_INFINITY)) {
      announce(`Stored by the backend: ${doubles} doubled, ${outOfOrder} out of order.`);
    }
    this.#faults = doubles + outOfOrder;
  }
}

function fill(element: HTMLElement, { n, user, text, direct, double_of, out_of_order }: LedgerEntry): void {
  const fault = double_of ? `Double of ${double_of}` : out_of_order ? "Wrong order" : "";
  element.classList.toggle("bad", !!fault);
  write(element, ".n", n);
  write(element, ".text", text);
  write(element, ".from", direct ? `${nameOf(user)} · around Postern` : nameOf(user));
  write(element, ".fault", fault);
}
