import { displayName } from '../manifest/object.ts';
import { evidenceLines } from '../readiness/diagnosis.ts';
import type { ObjectReadiness } from '../readiness/tracker.ts';
import type { Line } from './lines.ts';
import { line, nested } from './lines.ts';

export function unreadyLines(readiness: (ObjectReadiness & { hook?: boolean })[], home: string): Line[] {
  const unready = readiness.filter(({ state }) => state !== 'ready');
  // What failed comes last, where the eye lands; the rest may only be waiting for it.
  return unready
    .toSorted((a, b) => Number(a.state === 'failed') - Number(b.state === 'failed'))
    .flatMap((object) => {
      const name = displayName(object, home);
      const subject = object.hook ? `${object.state === 'failed' ? 'failed hook' : 'hook'} ${name}` : name;
      const evidence = object.diagnosis ? evidenceLines(object.diagnosis).map((text) => line(text, 'quiet')) : [];
      return [line(`${subject}: ${object.diagnosis?.cause ?? object.message}`, 'warning'), ...nested(evidence)];
    });
}
