// What a comparison's report says, whatever its format.
import type { DiffResult, ObjectResult, ReleaseResult } from '../compare/result.ts';
import { capitalized } from '../core/text.ts';
import type { Phrasing } from './lines.ts';

export interface Section {
  /** Absent for the main comparison, where it needs no introduction. */
  title?: string;
  objects: ObjectResult[];
  wording: Phrasing;
  /** The headings of two columns. */
  sides: { from: string; to: string };
}

export const DRIFT_WORDING: Phrasing = { missing: 'missing', extra: 'extra' };
const UPGRADE: Phrasing = { missing: 'will be deleted', extra: 'new' };
export const UPGRADE_SIDES = { from: 'record', to: 'upgrade' };

export function headingOf({
  context,
  name,
  namespace,
  revision,
  chart,
  storage,
  sides,
  upgrade,
  objects,
}: ReleaseResult): {
  name: string;
  details: string;
} {
  const record = [revision > 0 && `revision ${revision}`, chart && `chart ${chart}`, storage === 'helm2' && 'Helm 2'];
  const absence = !upgrade && objects.some(({ status }) => status === 'unchecked') ? 'no record' : 'not installed';
  const details = sides ? `${sides.from} -> ${sides.to}` : record.filter(Boolean).join(', ') || absence;
  return {
    name: [name, namespace && `(${namespace})`, context && `in ${context}`].filter(Boolean).join(' '),
    details: upgrade
      ? `${details}; ${upgrade.deployer ? `as ${upgrade.deployer} will do it, rendered ` : ''}with Helm ${upgrade.helm}`
      : details,
  };
}

export function contextsLine({ contexts = [] }: Pick<DiffResult, 'contexts'>): string | undefined {
  if (contexts.length === 0) return undefined;
  return `${contexts.length > 1 ? 'Contexts' : 'Context'} ${contexts.map(({ name }) => name).join(', ')}`;
}

export function sectionsOf({ objects, hooks = [], upgrade, sides }: ReleaseResult): Section[] {
  const wording = sides ? { missing: `only in ${sides.from}`, extra: `only in ${sides.to}` } : DRIFT_WORDING;
  const columns = sides ?? { from: 'record', to: 'cluster' };
  const own = [
    { title: upgrade && 'Drift', objects, wording, sides: columns },
    { title: 'Hooks', objects: hooks, wording, sides: columns },
  ];
  if (!upgrade) return own;
  return [
    {
      title: `${capitalized(upgrade.operation)} ${upgrade.operation.endsWith('install') ? 'of' : 'to'} ${upgrade.chart}`,
      objects: upgrade.objects,
      wording: UPGRADE,
      sides: UPGRADE_SIDES,
    },
    {
      title: `Hooks of the ${upgrade.operation}`,
      objects: upgrade.hooks,
      wording: { missing: 'dropped', extra: 'new' },
      sides: UPGRADE_SIDES,
    },
    {
      title: `crds/ against the cluster (${fateOfCrds(upgrade)})`,
      objects: upgrade.crds,
      wording: UPGRADE,
      sides: { from: 'cluster', to: 'chart' },
    },
    ...own,
  ];
}

function fateOfCrds({ appliesCrds, deployer }: NonNullable<ReleaseResult['upgrade']>): string {
  if (appliesCrds) return 'these are applied first';
  return deployer ? 'Flux creates only those that are new' : 'Helm never upgrades these';
}
