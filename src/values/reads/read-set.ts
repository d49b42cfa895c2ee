// Answers whether a value is read, in time that does not grow with the number of reads.
import { cached } from '../../core/collections.ts';
import type { ValuePath } from '../assignments.ts';
import { ANY_KEY } from './flow.ts';
import type { Read } from './walk.ts';

export class ReadSet {
  private readonly below = new Map<string, ReadSet>();
  private readonly reads: Read[] = [];
  private isWhole = false;

  constructor(reads: Read[] = []) {
    for (const read of reads) {
      const end = read.path.reduce<ReadSet>((node, key) => cached(node.below, key, () => new ReadSet()), this);
      end.reads.push(read);
      end.isWhole ||= read.isWhole === true;
    }
  }

  /** Whether the value is read: by itself, as part of a whole, or for something in it. */
  has(path: ValuePath): boolean {
    return this.isWhole || path.length === 0 || this.next(path).some((node) => node.has(path.slice(1)));
  }

  /** The reads of exactly this value, and of the wholes that hold it. */
  readsOf(path: ValuePath): Read[] {
    if (path.length === 0) return this.reads;
    return [
      ...this.reads.filter(({ isWhole }) => isWhole),
      ...this.next(path).flatMap((node) => node.readsOf(path.slice(1))),
    ];
  }

  private next([key = '']: ValuePath): ReadSet[] {
    return [this.below.get(key), this.below.get(ANY_KEY)].filter((node) => node !== undefined);
  }
}
