import type { Json } from '../core/json.ts';

const QUANTITY = /^([-+]?)(\d{0,40})(?:\.(\d{0,40}))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([-+]?\d{1,2}))?$/;
const DECIMAL_POWERS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** The exact value in units of 10^-`decimals`, rounded away from zero as the API server rounds. */
export function parseQuantity(value: Json | undefined, decimals = 9): bigint | undefined {
  if (typeof value === 'object' || value === undefined) return undefined;
  const [, sign, whole = '', fraction = '', binary, decimal, exponent] = QUANTITY.exec(String(value).trim()) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const power = (DECIMAL_POWERS[decimal ?? ''] ?? Number(exponent ?? 0)) + decimals - fraction.length;
  const scale = 10n ** BigInt(Math.abs(power));
  const magnitude = power >= 0 ? digits * scale : (digits + scale - 1n) / scale;
  return sign === '-' ? -magnitude : magnitude;
}
