import type { State } from "postern-client";
import { announce, eachFrame, find, List, stamp, write } from "./dom.js";
import { type Bubble, type Chat, nameOf, type Person, ROOM } from "./model.js";

/** Bubbles on the page at first, and added by each "Show earlier". */
const WINDOW = 100;

/** A blip is not worth a banner. */
const BANNER_AFTER = 3000;

const STATUS: Record<State, string> = {
  unsaved: "Not saved. Keep this tab open",
  sending: "Sending…",
  accepted: "Postern has it",
  delivered: "Delivered",
  failed: "Not sent",
  unknown: "May have been sent",
};

const clock = new Intl.DateTimeFormat("en-GB", { timeStyle: "short", timeZone: "UTC" });

const textOf = ({ content, row }: Bubble): string => content?.text ?? row?.message?.text ?? "Message unavailable";

let lastWritten = 0;

/** One person's chat window. */
export class Pane {
  readonly element = stamp("#pane");

  readonly #person: Person;
  readonly #list = new List<Bubble>(find(this.element, ".bubbles"), "#bubble");
  readonly #input = find<HTMLInputElement>(this.element, ".composer input");
  readonly #schedule = eachFrame(() => this.#render());
  #chat: Chat;
  #unsubscribe = () => {};
  #window = WINDOW;
  /** The states at the last render. Absent until there has been history to compare with. */
  #seen?: Map<string, State>;
  #bannerTimer?: number;

  constructor(person: Person, chat: Chat) {
    this.#person = person;
    this.#chat = chat;
    const { element } = this;
    element.dataset.person = person.id;
    element.ariaLabel = person.name;
    write(element, "h2", person.name);
    write(element, ".avatar", person.name.charAt(0));
    write(element, ".place", person.place);
    write(element, ".whose", person.name);
    find(element, ".scroller").ariaLabel = `Messages that ${person.name} sees`;
    find(element, "[role=switch]").dataset.switch = `${person.id}-offline`;
    this.#input.ariaLabel = this.#input.placeholder = `Message as ${person.name}`;

    for (const phrase of person.phrases) {
      const button = Object.assign(stamp("#phrase"), { textContent: phrase, onclick: () => this.#send(phrase) });
      find(element, ".phrases").append(button);
    }
    find(element, ".composer").onsubmit = (event) => {
      event.preventDefault();
      if (this.#input.value.trim()) this.#send(this.#input.value);
      this.#input.value = "";
    };
    find(element, ".earlier").onclick = () => {
      this.#window += WINDOW;
      this.#schedule();
    };
    this.#listen();
  }

  use(chat: Chat): void {
    if (chat === this.#chat) return;
    this.#chat = chat;
    this.#seen = undefined;
    this.#listen();
  }

  #listen(): void {
    this.#unsubscribe();
    this.#unsubscribe = this.#chat.subscribe(this.#schedule);
    this.#schedule();
  }

  #send(text: string): void {
    lastWritten = Math.max(Date.now(), lastWritten + 1);
    void this.#chat.send(ROOM, { text, written: lastWritten });
    find(this.element, ".scroller").scrollTop = 0; // It is reversed, so this is the end.
  }

  #render(): void {
    const { messages, connection, error } = this.#chat.snapshot();
    const hidden = Math.max(0, messages.length - this.#window);
    find(this.element, ".empty").hidden = messages.length > 0;
    find(this.element, ".earlier").hidden = hidden === 0;
    write(this.element, ".earlier", `Show earlier messages (${hidden.toLocaleString("en")})`);
    write(this.element, ".problem", error?.message ?? "");
    this.#list.show(
      messages.slice(hidden),
      ({ id }) => id,
      (element, bubble) => this.#fill(element, bubble),
    );
    this.#announceChanges(messages);
    if (connection !== "connecting") this.#seen = new Map(messages.map(({ id, state }) => [id, state]));
    this.#watchConnection(connection === "offline");
  }

  #isOwn({ content, row }: Bubble): boolean {
    return !!content || row?.sender === this.#person.id;
  }

  #fill(element: HTMLElement, bubble: Bubble): void {
    const own = this.#isOwn(bubble);
    const at = bubble.row?.at || bubble.writtenAt;
    element.dataset.state = bubble.state;
    element.classList.toggle("own", own);
    write(element, ".text", textOf(bubble));
    write(element, ".status", own ? STATUS[bubble.state] : nameOf(bubble.row?.sender));
    write(element, ".time", at && bubble.state === "delivered" ? `${clock.format(new Date(at))}Z` : "");

    find(element, ".actions").hidden = bubble.state !== "failed" && bubble.state !== "unknown";
    for (const action of ["retry", "discard"] as const) {
      const button = find(element, `.${action}`);
      button.ariaLabel = `${button.textContent}: ${textOf(bubble)}`;
      button.onclick = () => {
        // The button is about to vanish, and focus must not fall back to the top of the page.
        find(this.element, ".scroller").focus();
        void this.#chat[action](bubble.id);
      };
    }
  }

  #announceChanges(messages: readonly Bubble[]): void {
    const seen = this.#seen;
    const news = seen ? messages.filter(({ id, state }) => state !== "sending" && seen.get(id) !== state) : [];
    const { name } = this.#person;
    if (news.length > 3) {
      const failed = news.filter(({ state }) => state !== "accepted" && state !== "delivered").length;
      announce(`${name}: ${news.length} messages arrived or changed${failed ? `, and ${failed} need attention` : ""}.`);
      return;
    }
    for (const bubble of news) {
      const what = this.#isOwn(bubble) ? STATUS[bubble.state] : `New from ${nameOf(bubble.row?.sender)}`;
      announce(`${name}: ${what}: ${textOf(bubble)}`);
    }
  }

  #watchConnection(offline: boolean): void {
    const banner = find(this.element, ".banner");
    if (offline) {
      this.#bannerTimer ??= setTimeout(() => {
        banner.hidden = false;
        announce(`${this.#person.name} has no connection.`);
      }, BANNER_AFTER);
      return;
    }
    if (!banner.hidden) announce(`${this.#person.name} is connected again.`);
    clearTimeout(this.#bannerTimer);
    this.#bannerTimer = undefined;
    banner.hidden = true;
  }
}
