import { createHash } from 'node:crypto';

/** Every property test starts from this, so that a failure can be repeated. */
export const SEED = Number(process.env.TEST_SEED ?? 20_240_229);

export function seededRandom(seed = SEED) {
  let count = 0;
  const below = (bound) => createHash('sha256').update(`${seed}:${count++}`).digest().readUInt32BE() % bound;
  return { below, pick: (items) => items[below(items.length)] };
}
