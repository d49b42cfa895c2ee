// How an upgrade changes the chart's default values.
import type { Policy } from '../compare/policy.ts';
import { compareValues } from '../compare/policy.ts';
import type { Difference } from '../compare/result.ts';
import type { Json, JsonObject } from '../core/json.ts';
import { isObject, isZero, own } from '../core/json.ts';
import type { Upgrade } from './model.ts';

/**
 * Under `--reuse-values`, Helm keeps the old defaults, and records them merged with the user's values as the chart's.
 * A record does not say whether that happened, so a default that the user had overridden is left out.
 */
export function changedDefaults({ request, inspection, rendered }: Upgrade, policy: Policy): Difference[] {
  const { defaultValues, values } = inspection?.current.revision ?? {};
  if (!defaultValues || request.chart.earlierValues === 'reuse') return [];
  return compareValues(
    withoutOverridden(defaultValues, values),
    withoutOverridden(rendered.defaultValues ?? {}, values),
    request.name,
    policy,
  );
}

function withoutOverridden(defaults: JsonObject, values: Json | undefined): JsonObject {
  const entries = Object.entries(defaults).flatMap(([key, value]) => {
    const given = own(values, key);
    if (given === undefined) return [[key, value]];
    const rest = isObject(given) && isObject(value) ? withoutOverridden(value, given) : {};
    return isZero(rest) ? [] : [[key, rest]];
  });
  return Object.fromEntries(entries);
}
