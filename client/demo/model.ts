import type { Client, Message } from "postern-client";

export const ROOM = "ops";

export interface Person {
  id: string;
  name: string;
  place: string;
  phrases: string[];
}

export const PEOPLE: Person[] = [
  {
    id: "dispatch",
    name: "Dispatch",
    place: "Operations centre",
    phrases: ["Divert to LIS", "Cancel that", "Continue to MAD"],
  },
  { id: "captain", name: "Captain", place: "Flight 214", phrases: ["Wilco", "Say again", "Fuel for 95 minutes"] },
];

export const nameOf = (user = ""): string => PEOPLE.find(({ id }) => id === user)?.name ?? user;

/** A post's body. `written` lets the ledger tell whether one sender's messages were stored in order. */
export interface Content {
  text: string;
  written: number;
}

/** A message as the backend returns it. */
export interface Stored {
  id: string;
  user: string;
  key: string;
  text: string;
}

export type Bubble = Message<Content, Stored>;

/** What a pane needs of a client, with Postern or without. */
export type Chat = Pick<Client<Content, Stored>, "send" | "retry" | "discard" | "snapshot" | "subscribe">;

export interface Tally {
  stored: number;
  doubles: number;
  out_of_order: number;
}

export interface LedgerEntry {
  n: number;
  user: string;
  text: string;
  direct: boolean;
  double_of?: number;
  out_of_order: boolean;
}

/** The reply of `/demo/state`. */
export interface DemoState {
  run: string;
  switches: Record<string, boolean>;
  ledger: { entries: LedgerEntry[]; postern: Tally; direct: Tally };
}

export const authorization = (person: Person) => ({ Authorization: `Bearer tok-${person.id}` });
