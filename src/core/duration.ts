import { UserError } from './errors.ts';

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Reads a duration as Go writes it (`1m30s`), or as bare seconds. The result is in milliseconds. */
export function durationOf(text: string): number | undefined {
  const spelled = /^\d+$/.test(text) ? `${text}s` : text;
  const parts = [...spelled.matchAll(/(\d+(?:\.\d+)?)(ns|us|ms|s|m|h|d)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== spelled) return undefined;
  return parts.reduce((sum, [, amount, unit = 's']) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

/** Reads a time limit that the user gave, capped at the longest delay that a timer accepts. */
export function parseDuration(text: string): number {
  const ms = durationOf(text);
  if (ms === undefined) throw new UserError(`"${text}" is not a duration; write it like 30s, 5m or 1h30m`);
  return Math.min(ms, LONGEST_TIMER_MS);
}

export function formatDuration(ms: number): string {
  const seconds = Math.max(0, ms / 1000);
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} d`;
}

export function formatAge(time: string): string {
  const elapsed = Date.now() - Date.parse(time);
  return elapsed < 1000 ? 'just now' : `${formatDuration(elapsed)} ago`;
}
