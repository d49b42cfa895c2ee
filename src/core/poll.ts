import { setTimeout as sleep } from 'node:timers/promises';

export interface Pace {
  firstMs?: number;
  longestMs?: number;
}

/** Yields the time waited so far: at once, then less and less often, and for the last time at `timeoutMs`. */
export async function* polls(timeoutMs: number, signal?: AbortSignal, { firstMs = 20, longestMs = 1000 }: Pace = {}) {
  const startedAt = Date.now();
  for (let pause = firstMs; ; pause = Math.min(pause * 1.5, longestMs)) {
    signal?.throwIfAborted();
    const waited = Date.now() - startedAt;
    yield waited;
    if (waited >= timeoutMs) return;
    await sleep(Math.max(0, Math.min(pause, startedAt + timeoutMs - Date.now())), undefined, { signal });
  }
}

export const every = (ms: number): Pace => ({ firstMs: ms, longestMs: ms });
