import type { Point, Pulse } from "./api.js";
import { type Child, h } from "./dom.js";
import { clock } from "./format.js";

export interface Plot {
  title: string;
  series: Record<string, Exclude<keyof Point, "at">>;
  format: (value: number) => string;
  /** For the scale, if that is to be briefer. */
  brief?: (value: number) => string;
  /** The lowest top of the scale. */
  least: number;
}

const [WIDTH, HEIGHT] = [600, 100];
/** The shortest time that the plots span. */
const LEAST_SPAN = 60_000;

/** The moment that all the plots read out, while one is pointed at. */
let pointed: number | undefined;

function pointAt(time: number | undefined): void {
  if (time === pointed) return;
  pointed = time;
  dispatchEvent(new Event("redraw"));
}

/** The first of 1, 2, 4, 6, 10, 20… that is no less than the value. Each halves neatly. */
function ceiling(value: number): number {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 4, 6].find((step) => step * power >= value) ?? 10) * power;
}

export function plot({ title, series, format, brief = format, least }: Plot, pulse: Pulse): Child {
  const [step, to] = [pulse.step_seconds * 1000, Date.parse(pulse.to)];
  const from = Math.min(Date.parse(pulse.points[0]?.at ?? pulse.to), to - LEAST_SPAN);
  const keys = Object.values(series);
  const top = ceiling(Math.max(least, ...pulse.points.flatMap((point) => keys.map((key) => point[key] ?? 0))));
  const x = (time: number) => (((time - from) / (to - from)) * WIDTH).toFixed(1);

  const lines = keys.map((key, i) => {
    const runs: [x: string, y: string][][] = []; // a time with no value breaks the line
    let previous = 0;
    for (const point of pulse.points) {
      const [time, value] = [Date.parse(point.at), point[key]];
      if (value === undefined) continue;
      if (time - previous > step) runs.push([]);
      runs.at(-1)?.push([x(time), (HEIGHT * (1 - value / top)).toFixed(1)]);
      previous = time;
    }
    const area = runs.map((run) => `M${run[0]?.[0]},${HEIGHT}L${run.join("L")}V${HEIGHT}z`).join("");
    const line = runs.map((run) => `M${run.join("L")}h0`).join("");
    return [i === 0 && h("path.area", { d: area }), h("path.line", { d: line, "data-series": i })];
  });

  const shown = pulse.points.findLast((point) => Date.parse(point.at) === (pointed ?? to));
  const values = Object.entries(series).map(([label, key]) => [label, shown?.[key]] as const);
  const readings = values.map(([label, value]) => [label, value === undefined ? "–" : format(value)] as const);
  const snap = (time: number) => pointAt(Math.min(Math.max(Math.round(time / step) * step, from), to));
  const canvas = {
    tabindex: 0,
    role: "slider",
    "aria-label": `${title} over time`,
    "aria-valuemin": from,
    "aria-valuemax": to,
    "aria-valuenow": pointed ?? to,
    "aria-valuetext": `${clock(pointed ?? to)}: ${readings.map((reading) => reading.join(" ")).join(", ")}`,
    onblur: () => pointAt(undefined),
    onpointerleave: () => pointAt(undefined),
    onpointermove(event: PointerEvent) {
      const box = (event.currentTarget as Element).getBoundingClientRect();
      snap(from + ((event.clientX - box.left) / box.width) * (to - from));
    },
    onkeydown(event: KeyboardEvent) {
      const move = { ArrowLeft: -step, ArrowRight: step }[event.key];
      if (move) snap((pointed ?? to) + move);
    },
  };
  return h(
    "section.card.plot",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), pointed !== undefined && h("span.note", {}, clock(pointed))),
    h(
      "dl.readings",
      {},
      readings.map(([label, text], i) => h("div", { "data-series": i }, h("dt", {}, label), h("dd", {}, text))),
    ),
    h(
      "div.canvas",
      canvas,
      h(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
        h("path.grid", { d: `M0,0H${WIDTH}M0,${HEIGHT / 2}H${WIDTH}M0,${HEIGHT}H${WIDTH}` }),
        lines.toReversed(),
        pointed !== undefined && h("path.cursor", { d: `M${x(pointed)},0V${HEIGHT}` }),
      ),
      h("div.scale", {}, h("span", {}, brief(top)), h("span", {}, brief(top / 2)), h("span", {}, "0")),
    ),
    h("div.times", {}, h("span", {}, clock(from)), h("span", {}, clock(to))),
  );
}
