// The comparisons that ask no cluster: `local`, and `upgrade --dry-run`.
import type { Chart } from '../helm/chart.ts';
import type { Helm, TemplateOptions } from '../helm/helm.ts';
import { renderedText } from '../helm/random-values.ts';
import type { ReleaseName } from '../manifest/marks.ts';
import type { Masker } from '../secrets/masker.ts';
import { crdDocuments, documentsOf, type HookChoice, type SourcedObject } from './documents.ts';
import { changedPairs, type FoundChanges } from './pairs.ts';
import { nextSecond, showsTime, withoutRandomValues } from './placeholders.ts';

/** `chart` is the second side, and lends its values to the first. Without a first chart, everything is new. */
export async function betweenCharts(
  { helm, masker }: { helm: Helm; masker: Masker },
  { name, namespace }: ReleaseName,
  [first, chart]: [string | undefined, Chart],
  options: TemplateOptions & HookChoice,
): Promise<FoundChanges> {
  const second = chart.reference;
  let hasTime = false;
  async function documentsFrom(reference: string): Promise<SourcedObject[]> {
    const rendered = await helm.renderOffline({ name, namespace }, { ...chart, reference }, options);
    hasTime ||= showsTime(renderedText(rendered));
    return [...documentsOf(rendered, options, masker), ...crdDocuments(rendered)];
  }
  const [before, after] = await Promise.all([first === undefined ? [] : documentsFrom(first), documentsFrom(second)]);
  let pairs = changedPairs(before, after, { namespace });
  if (pairs.length === 0) return { namespace, pairs };
  if (hasTime) await nextSecond();
  const [beforeAgain, afterAgain] = await Promise.all([first ? documentsFrom(first) : [], documentsFrom(second)]);
  // Here the old side is a render too.
  pairs = withoutRandomValues(pairs, after, afterAgain, masker);
  pairs = withoutRandomValues(pairs, before, beforeAgain, masker, 'before');
  return { namespace, pairs };
}
