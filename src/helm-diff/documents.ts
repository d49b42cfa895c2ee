// A revision's objects, each with the template that it comes from.

import { splitBySource } from '../helm/template-output.ts';
import type { KubeObject } from '../manifest/object.ts';
import { parseManifest } from '../manifest/parse.ts';
import type { Hook, Revision } from '../release/model.ts';
import type { Masker } from '../secrets/masker.ts';

export interface SourcedObject {
  object: KubeObject;
  source?: string;
  isHook?: boolean;
  /** The chart's own render of the object, set where `object` is a prediction of what the cluster will hold. */
  rendered?: SourcedObject;
}

export interface HookChoice {
  hooks?: boolean;
  includeTests?: boolean;
}

const TEST_EVENTS = ['test', 'test-success'];

function sourcedObjects(text: string, name: string, source?: string): SourcedObject[] {
  return parseManifest(text, source ? `${source} in ${name}` : name, { storedByHelm: true }).map((object) => ({
    object,
    source,
  }));
}

export function manifestDocuments({ manifest, chart }: Revision): SourcedObject[] {
  return splitBySource(manifest).flatMap(({ source, text }) => sourcedObjects(text, chart, source));
}

export function hookDocuments({ hooks, chart }: Revision, choice: HookChoice): SourcedObject[] {
  const isTest = ({ events }: Hook) => events.every((event) => TEST_EVENTS.includes(event));
  return hooks
    .filter((hook) => choice.hooks !== false && (choice.includeTests || !isTest(hook)))
    .flatMap(({ manifest, path }) => sourcedObjects(manifest, chart, path))
    .map((document) => ({ ...document, isHook: true }));
}

export function crdDocuments({ crds, chart }: Revision): SourcedObject[] {
  return crds().flatMap((text) => sourcedObjects(text, `crds/ of ${chart}`));
}

/** The manifest's objects and the chosen hooks. The masker learns the secrets of all hooks, chosen or not. */
export function documentsOf(revision: Revision, choice: HookChoice, masker: Masker): SourcedObject[] {
  const documents = manifestDocuments(revision);
  masker.learnValues(revision.values);
  masker.learnObjects([...documents, ...hookDocuments(revision, { includeTests: true })].map(({ object }) => object));
  return [...documents, ...hookDocuments(revision, choice)];
}
