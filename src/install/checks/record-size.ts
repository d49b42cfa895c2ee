import { gzipSync } from 'node:zlib';
import { type JsonObject, listAt, stringAt, stringifyJson } from '../../core/json.ts';
import { formatBytes } from '../../core/limits.ts';
import { packPayload, RECORD_LIMIT_BYTES } from '../../release/payload.ts';
import { type Obstacle, obstacle } from '../../risk/risk.ts';

const NEAR_THE_LIMIT_BYTES = 0.9 * RECORD_LIMIT_BYTES;
const PARTS_NAMED = 3;
const BASE64_GROWTH = 4 / 3;
const REMEDY = 'list stray files in .helmignore, or install large CRDs apart from the chart';

/** An upper bound on the stored size, several times quicker to compute than the real one. */
const roughSize = (text: string) => gzipSync(text, { level: 1 }).length * BASE64_GROWTH;

export function checkRecordSize(record: JsonObject): Obstacle[] {
  const text = stringifyJson(record);
  const mayBeNear =
    Buffer.byteLength(text) * BASE64_GROWTH >= NEAR_THE_LIMIT_BYTES && roughSize(text) >= NEAR_THE_LIMIT_BYTES;
  const size = mayBeNear ? packPayload(text).length : 0;
  if (size < NEAR_THE_LIMIT_BYTES) return [];
  const fits = size <= RECORD_LIMIT_BYTES;
  const message = `the release record would take ${size} bytes, ${fits ? 'near' : 'over'} the limit of ${RECORD_LIMIT_BYTES} (1 MiB); its largest parts are ${largestParts(record)}`;
  return [obstacle(fits ? 'caveat' : 'record-too-large', message, REMEDY)];
}

function largestParts(record: JsonObject): string {
  const files = [...listAt(record, 'chart', 'files'), ...listAt(record, 'chart', 'templates')];
  const parts: [string, unknown][] = [
    ['the rendered manifest', record.manifest],
    ['the hooks', record.hooks],
    ['the values', record.config],
    ...files.map((file): [string, unknown] => [stringAt(file, 'name') ?? '', file]),
  ];
  return parts
    .map(([name, content]) => ({ name, size: Math.round(roughSize(stringifyJson(content ?? null))) }))
    .sort((a, b) => b.size - a.size)
    .slice(0, PARTS_NAMED)
    .map(({ name, size }) => `${name} (${formatBytes(size)})`)
    .join(', ');
}
