// The risk `unused-value`: values that the chart does not read, and new defaults that `--reuse-values` holds back.
import { groupBy } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { isZero, stringAt } from '../core/json.ts';
import type { Helm } from '../helm/helm.ts';
import { type Cause, type Obstacle, obstacle, riskOf } from '../risk/risk.ts';
import { isSecretAt } from '../secrets/values.ts';
import { type ValuePath, valueName } from '../values/assignments.ts';
import type { UnusedValue } from '../values/unused.ts';
import type { Upgrade, UpgradeContext, UpgradeRequest } from './model.ts';

/** To apply patches, helmfile renders a chart with its values, and makes another of the output, which reads none. */
const RENDERED_BY_HELMFILE = /[\\/]chartify[^\\/]*[\\/]/;

const reader = () => import('../values/upgrade-values.ts');

/**
 * Starts reading the chart while Helm renders. The last revision's values stand in, since they mostly have the same
 * keys.
 */
export async function prefetchChartValues(helm: Helm, { chart }: UpgradeRequest, inspection: Upgrade['inspection']) {
  const values = inspection?.current.revision.values;
  if (values && !isZero(values)) await (await reader()).readAhead(helm, chart, values);
}

export async function unusedValueRisks(
  { helm, policy }: UpgradeContext,
  { request, rendered, inspection }: Upgrade,
): Promise<Obstacle[]> {
  const { chart, rollback, deployer } = request;
  if (rollback || RENDERED_BY_HELMFILE.test(chart.reference)) return [];
  if (isZero(rendered.values) && chart.earlierValues !== 'reuse') return [];
  const found = await orUserError((await reader()).findIdleValues(helm, chart, rendered, inspection?.current.record));
  // Reported as `unused-value`, so that it only warns, but still trips `--fail-on unused-value`.
  if (isUserError(found))
    return [obstacle('unused-value', `cannot tell which values the chart reads: ${found.message}`)];
  // A password under a mistyped key is as secret as under the right one.
  for (const { path, successor = [] } of found.unused) {
    const value = stringAt(rendered.values, ...path);
    if (value && isSecretAt([...successor], value)) policy.masker.learnWhole(value);
  }
  const alike = groupBy(found.unused, ({ path, wasRead, successor }) => String(successor ? [path] : wasRead));
  return [
    ...[...alike.values()].map((values) => riskOf(UNUSED, undefined, { values })),
    ...(found.heldBack.length > 0
      ? [riskOf(HELD_BACK, undefined, { keys: found.heldBack, deployer: deployer?.name })]
      : []),
  ];
}

// Every key is named, since no other part of a report lists them.
const keyNames = (keys: ValuePath[]) => keys.map(valueName).join(', ');

/** The `values` of one risk differ only in their keys, so the first one decides the wording. */
const UNUSED: Cause<{ values: UnusedValue[] }, 'unused-value'> = {
  id: 'unused-value',
  message({ values }) {
    const [{ wasRead, successor }] = values as [UnusedValue];
    const keys = keyNames(values.map(({ path }) => path));
    const hint = successor ? `; the likely key is ${valueName(successor)}` : '';
    return `you set ${keys}, which the chart ${wasRead ? 'no longer reads' : 'does not read'}${hint}`;
  },
};

const HELD_BACK: Cause<{ keys: ValuePath[]; deployer?: string }, 'unused-value'> = {
  id: 'unused-value',
  message: ({ keys, deployer }) =>
    `${deployer ? 'preserveValues' : '--reuse-values'} holds back the chart's new defaults for ${keyNames(keys)}`,
  remedy: ({ deployer }, wording) => (deployer ? undefined : wording.pass('--reset-then-reuse-values', 'in its place')),
};
