import type { Settings } from "./types.js";

/** A rest that only `wake` ends: the longest delay that `setTimeout` takes. */
export const UNTIL_WOKEN = 2 ** 31 - 1;

/** Work cannot go on for now, and the connection's state says why. It is not shown as an error. */
export class Later extends Error {
  constructor(readonly delay = 0) {
    super();
  }
}

/** Doubles from `min` to `max`. The jitter keeps clients that failed together from returning together. */
export function backoff({ min, max }: Settings["backoff"], failures: number): number {
  const ceiling = Math.min(max, min * 2 ** (failures + 1));
  const floor = Math.max(min, ceiling / 2);
  return floor + Math.random() * (ceiling - floor);
}

/** Does some work and says how many milliseconds to rest. To back off, it says nothing or throws. */
export type Step = (loop: Loop) => Promise<number | undefined>;

export interface Loop {
  /** Ends the rest, or skips the next one, and starts the backoff afresh. */
  wake(): void;
  stop(): void;
  /** Why the last step failed. */
  error?: Error;
}

/** Owns every background task of a client, so that they can be woken and stopped together. */
export class Loops {
  readonly #running = new Set<Loop>();
  readonly #backoff: Settings["backoff"];
  readonly #changed: () => void;

  constructor(limits: Settings["backoff"], changed: () => void) {
    this.#backoff = limits;
    this.#changed = changed;
  }

  get error(): Error | undefined {
    return [...this.#running].find((loop) => loop.error)?.error;
  }

  /** Repeats `step`, beginning once the caller has returned. */
  start(step: Step): Loop {
    let failures = 0;
    let ring = () => {};
    const loop: Loop = {
      wake: () => {
        failures = 0;
        ring();
      },
      stop: () => {
        this.#running.delete(loop);
        ring();
      },
    };
    this.#running.add(loop);

    queueMicrotask(async () => {
      while (this.#running.has(loop)) {
        const alarm = new Promise<void>((resolve) => {
          ring = resolve;
        });
        const { rest, atLeast = 0 } = await this.#run(loop, step);
        if (rest !== undefined) failures = 0;
        if (rest === 0) continue;
        const timer = setTimeout(ring, rest ?? Math.max(atLeast, backoff(this.#backoff, failures++)));
        await alarm;
        clearTimeout(timer);
      }
    });
    return loop;
  }

  wake(): void {
    for (const loop of this.#running) loop.wake();
  }

  stop(): void {
    for (const loop of this.#running) loop.stop();
  }

  async #run(loop: Loop, step: Step): Promise<{ rest?: number; atLeast?: number }> {
    let error: Error | undefined;
    try {
      return { rest: await step(loop) };
    } catch (thrown) {
      if (thrown instanceof Later) return { atLeast: thrown.delay };
      error = thrown instanceof Error ? thrown : new Error(String(thrown));
      return {};
    } finally {
      if (error !== loop.error) {
        loop.error = error;
        this.#changed();
      }
    }
  }
}
