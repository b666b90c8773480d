import { h } from "./dom.js";

export const number = (n: number) => n.toLocaleString("en", { maximumFractionDigits: n < 10 ? 1 : 0 });
export const compact = (n: number) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
export const count = (n: number, thing: string) => `${number(n)} ${thing}${n === 1 ? "" : "s"}`;

export function duration(seconds: number): string {
  const whole = Math.round(seconds);
  if (seconds < 0.9995) return `${Math.max(Math.round(seconds * 1000), 0)} ms`;
  if (whole < 60) return `${number(seconds)} s`;
  const [large, small] =
    whole < 3600
      ? [`${Math.floor(whole / 60)} min`, `${whole % 60} s`]
      : [`${number(Math.floor(whole / 3600))} h`, `${Math.floor(whole / 60) % 60} min`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

/** The seconds between two of the API's times. */
export const between = (from: string, to: string) => (Date.parse(to) - Date.parse(from)) / 1000;

export const clock = (at: string | number) => new Date(at).toLocaleTimeString("en-GB");

export const mebibytes = (bytes: number) => `${number(bytes / 2 ** 20)} MiB`;

/** Text that a user chose. What is invisible, or would reorder the text around it, is spelled out. */
export function name(text: string): Element {
  const spelled = text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
  return h("bdi.name", {}, spelled);
}
