import { unique } from '../core/collections.ts';
import { UserError } from '../core/errors.ts';
import type { KubeObject } from '../manifest/object.ts';
import { groupKind } from '../manifest/object.ts';
import type { IgnoreRule } from './ignore.ts';
import { compileRule, isIgnored } from './ignore.ts';
import type { ObjectDiff } from './policy.ts';

/** Objects that may be on the second side alone, or on the first alone. */
export interface Allowances {
  extra: IgnoreRule[];
  missing: IgnoreRule[];
}

/** `KIND[/NAME]`, or `apiVersion|kind|namespace|name` as public parity receipts write it. */
export function parseAllowance(text: string): IgnoreRule {
  const [, kind, namespace, name, ...rest] = text.split('|');
  if (kind && name && rest.length === 0) return compileRule({ kind, namespace, name });
  if (/^[A-Za-z*][\w*]*(\/[^/]+)?$/.test(text)) {
    const [kind, name] = text.split('/');
    return compileRule({ kind, name });
  }
  throw new UserError(`"${text}" does not name objects; write KIND or KIND/NAME, as in ConfigMap/web-*`);
}

/**
 * The namespaces that count as the release's: the one that was named, and the one that holds all of `objects`, if any.
 */
export function releaseNamespacesOf(objects: KubeObject[], namespace: string): string[] {
  const used = unique(objects.flatMap(({ metadata }) => metadata.namespace ?? []));
  return used.length === 1 ? unique([...used, namespace]) : [namespace];
}

/** Helm makes the release's namespace without recording it, so plain manifests may bring it along. */
export function applyAllowances(
  examined: ObjectDiff[],
  allowances: Allowances,
  releaseNamespaces: string[],
): ObjectDiff[] {
  return examined.map((entry) => {
    const { ref, state } = entry;
    if (state !== 'extra' && state !== 'missing') return entry;
    const isReleaseNamespace =
      state === 'extra' && groupKind(ref) === 'Namespace' && releaseNamespaces.includes(ref.name);
    return isReleaseNamespace || isIgnored(allowances[state], '', ref, '') ? { ...entry, reason: 'allowed' } : entry;
  });
}
