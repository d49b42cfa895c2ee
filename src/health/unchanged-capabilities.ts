// Proves, without a run of Helm, that `.Capabilities` answers a chart as it did for a revision.
import { isCustom } from '../cluster/absence.ts';
import { CRDS } from '../cluster/resource.ts';
import { groupBy, once } from '../core/collections.ts';
import { isUserError, orUserError } from '../core/errors.ts';
import { escapeRegExp } from '../core/text.ts';
import { groupOf, type KubeObject } from '../manifest/object.ts';
import type { StoredRevision } from '../release/history.ts';
import type { Snapshot } from '../release/snapshot.ts';

/** Helm renders before it stores the record, and may install a CRD in between. */
const RENDER_MS = 60_000;
const QUESTION = /\.Capabilities\b(?:\.(KubeVersion|HelmVersion)|\.APIVersions\.Has\s+"([^"]+)")?/g;

const timeOf = (text = '') => Date.parse(text) || 0;

/** A new version of a CRD shows only as a later write. */
function changedAt({ metadata }: KubeObject): number {
  const writes = (metadata.managedFields ?? []).filter(({ subresource }) => !subresource).map(({ time }) => time);
  return Math.max(...[metadata.creationTimestamp, ...writes].map((time) => timeOf(time)));
}

/** A rollback stores an earlier render again, and a restored record is younger than its render. */
function renderedAt({ record, revision }: StoredRevision): number {
  if (revision.description.startsWith('Rollback')) return 0;
  // The server cuts its times down to seconds.
  return Math.min(timeOf(record.object.metadata.creationTimestamp) + 999, timeOf(revision.updated) || Infinity);
}

export class UnchangedCapabilities {
  private readonly snapshot: Snapshot;
  /** The version and the built-in APIs change only with a restart. */
  private readonly serverStart = once(async () => {
    const time = await orUserError(this.snapshot.cluster.startedAt());
    return (!isUserError(time) && time) || Infinity;
  });
  private readonly served = once(async () => groupBy(await this.snapshot.cluster.discovery.everyVersion(), groupOf));
  private readonly crds = once(async () => {
    const crds = await orUserError(this.snapshot.list(CRDS, '', { metadataOnly: true }));
    return groupBy(isUserError(crds) ? [] : crds, ({ metadata }) => metadata.name.replace(/^[^.]*\./, ''));
  });

  constructor(snapshot: Snapshot) {
    this.snapshot = snapshot;
  }

  /** `templates` are the texts that the chart runs. */
  async holdFor(templates: string[], current: StoredRevision): Promise<boolean> {
    for (const template of templates)
      for (const [, version, api] of template.matchAll(QUESTION)) {
        if (version === 'HelmVersion') continue;
        const holds = api ? this.holdsForApi(api, template, current) : version && this.hasRunSince(current);
        if (!(await holds)) return false;
      }
    return true;
  }

  private async hasRunSince(current: StoredRevision): Promise<boolean> {
    return (await this.serverStart()) < renderedAt(current);
  }

  private async holdsForApi(api: string, template: string, current: StoredRevision): Promise<boolean> {
    const [group = '', version, kind = ''] = api.split('/');
    const asked = { apiVersion: `${group}/${version}`, kind };
    const served = (await this.served()).get(group) ?? [];
    if (!isCustom(asked) || !served.every(isCustom)) return this.hasRunSince(current);
    const crds = (await this.crds()).get(group) ?? [];
    if (crds.some((crd) => changedAt(crd) >= renderedAt(current) - RENDER_MS)) return false;
    if (served.some((one) => one.apiVersion === asked.apiVersion && (!kind || one.kind === kind)))
      return crds.length > 0;
    // A deleted CRD leaves no trace. But a template that writes the API if it is served would have left an object.
    const writesApi = new RegExp(`apiVersion"?: *["']?${escapeRegExp(group)}/`).test(template);
    const recorded = [...current.objects, ...current.hooks.map(({ object }) => object)];
    return writesApi && !/\b(fail|required)\s/.test(template) && !recorded.some((one) => groupOf(one) === group);
  }
}
