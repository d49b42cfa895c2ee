// `accept`: today's drift as rules of an ignore file, each pinned to its value.

import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ruleVerdicts } from '../compare/accepted-parts.ts';
import type { Change } from '../compare/changes.ts';
import type { IgnoreRule, RuleFields } from '../compare/ignore.ts';
import { FIRST_MINOR_THAT_TIMES_EVERY_WRITE } from '../compare/managed-fields.ts';
import { holderOfRemoved, pinFor } from '../compare/pins.ts';
import { forDrift, type Policy } from '../compare/policy.ts';
import type { Selection } from '../compare/selection.ts';
import { selectDrift } from '../compare/selection.ts';
import { editTextFile, textIfPresent } from '../core/file-edit.ts';
import { jsonEqual } from '../core/json.ts';
import { inspectSelected } from '../drift/releases.ts';
import { requireObjectsNamed, withServedSpellings } from '../drift/rule-flags.ts';
import { formatPath } from '../manifest/field-path.ts';
import { releaseLabel } from '../manifest/marks.ts';
import { displayName } from '../manifest/object.ts';
import type { ReleaseQuery } from '../release/model.ts';
import type { Snapshot } from '../release/snapshot.ts';
import type { Masker } from '../secrets/masker.ts';
import { type AcceptedRule, type EarlierExpiry, withAcceptedRules } from './ignore-file-edit.ts';

export interface AcceptOptions {
  selection: Selection;
  reason?: string;
  forMs?: number;
}

interface Acceptance {
  rules: AcceptedRule[];
  /** What could not be checked or accepted. */
  errors: string[];
}

interface Acceptable extends Acceptance {
  /** The earlier rules of the elements that `rules` accept anew. */
  ended: Set<IgnoreRule>;
}

export interface AcceptResult extends Acceptance {
  result: 'accepted' | 'planned' | 'incomplete';
  file: string;
}

// The times in `managedFields` are whole seconds.
const ONE_TICK_MS = 1000;

/** Creates the file even where there is no drift, so that the check can name it. */
export async function acceptIntoIgnoreFile(
  snapshot: Snapshot,
  { query, file, dryRun, ...options }: AcceptOptions & { query: ReleaseQuery; file: string; dryRun?: boolean },
  policy: Policy,
  warn: (message: string) => void,
): Promise<AcceptResult> {
  const { rules: found, errors, ended } = await findAcceptable(snapshot, query, policy, options);
  const expiries = new Map<AcceptedRule, EarlierExpiry>();
  const accepted = new Set(found.map(objectOfRule));
  // A rule that is written for more objects than the accepted one stays, since the others may need it.
  const replaced = [...ended].flatMap(({ entry, pinned }) =>
    pinned && entry?.file === file && accepted.has(objectOfRule(pinned)) ? pinned : [],
  );
  const edit = (text: string) =>
    withAcceptedRules(text, file, found, (expiry) => expiries.set(expiry.rule, expiry), replaced);
  if (dryRun) edit(textIfPresent(file));
  else if (found.length > 0 || !existsSync(file)) await editTextFile(file, edit);
  const rules = found.map((rule) => {
    const { expires, isKept } = expiries.get(rule) ?? {};
    if (isKept) return { ...rule, expires };
    const place = [`${rule.kind}/${rule.name}`, rule.path].filter(Boolean).join(':');
    if (expires) warn(`the rule for ${place} expired at ${expires}, and is renewed without an expiry; --for sets one`);
    return rule;
  });
  return { result: errors.length > 0 ? 'incomplete' : dryRun ? 'planned' : 'accepted', file, rules, errors };
}

const objectOfRule = ({ release, namespace, kind, name }: RuleFields) =>
  JSON.stringify([release, namespace, kind, name]);

async function findAcceptable(
  snapshot: Snapshot,
  query: ReleaseQuery,
  typedPolicy: Policy,
  typed: AcceptOptions,
): Promise<Acceptable> {
  const timesEveryWrite = await snapshot.cluster.isAtLeast(FIRST_MINOR_THAT_TIMES_EVERY_WRITE);
  const policy = { ...typedPolicy, ignore: await withServedSpellings(snapshot.cluster, typedPolicy.ignore) };
  const options = {
    ...typed,
    selection: { ...typed.selection, only: await withServedSpellings(snapshot.cluster, typed.selection.only) },
  };
  const first = await gather(snapshot, query, policy, options, timesEveryWrite);
  if (!first.rules.some(({ write }) => write)) return first;
  // A later write within the same second would pass for the one that is pinned.
  await sleep(ONE_TICK_MS, undefined, { signal: snapshot.cluster.signal });
  return gather(snapshot.renewed(), query, policy, options, timesEveryWrite);
}

async function gather(
  snapshot: Snapshot,
  query: ReleaseQuery,
  policy: Policy,
  { selection, reason, forMs }: AcceptOptions,
  timesEveryWrite: boolean,
): Promise<Acceptable> {
  const { inspections, gaps: errors } = await inspectSelected(snapshot, query, policy);
  if (inspections.some(({ error }) => !error)) {
    const objects = inspections.flatMap(({ objects, hooks }) => [...objects, ...hooks].map(({ ref }) => ref));
    requireObjectsNamed('--ignore', policy.ignore, objects);
    requireObjectsNamed('--only', selection.only, objects);
  }
  const expires = forMs === undefined ? undefined : new Date(Date.now() + forMs).toISOString().replace(/\.\d+/, '');
  const { masker, ignore } = forDrift(policy);
  const ended = new Set<IgnoreRule>();
  const rules = inspections.flatMap(({ release, objects, error }) => {
    if (error) errors.push(`${releaseLabel(release)}: ${error}`);
    return objects.flatMap((diff): AcceptedRule[] => {
      const {
        ref,
        state,
        note,
        findings = [],
      } = selectDrift(diff, release.name, selection, policy) ?? { ref: diff.ref };
      const place = { release: release.name, namespace: ref.namespace || undefined, kind: ref.kind, name: ref.name };
      if (state === 'unchecked') errors.push(`${displayName(ref)}: ${note}`);
      else if (state) return [{ ...place, state, write: diff.write, reason, expires }];
      const verdictOn = ruleVerdicts(ignore, release.name, ref, diff.findings ?? []);
      for (const { rules } of new Set(findings.flatMap((finding) => verdictOn(finding).ended)))
        for (const rule of rules) ended.add(rule);
      return findings.flatMap((finding) => {
        const path = masker.path(finding.path);
        if (path === formatPath(finding.path)) {
          const isSecret = pinsASecret(ref.kind, finding, masker);
          return { ...place, path, ...pinFor(finding, isSecret, timesEveryWrite), reason, expires };
        }
        errors.push(`${displayName(ref)}: ${path} is not accepted, since its very name holds a secret`);
        return [];
      });
    });
  });
  return { rules, ended, errors: errors.map((error) => masker.knownSecrets(error)) };
}

function pinsASecret(kind: string, change: Change, masker: Masker): boolean {
  const { path, inSecret, from, to } = change;
  if (to !== undefined && !jsonEqual(masker.change(kind, change).to, to)) return true;
  return [{ path, value: to ?? from }, holderOfRemoved(change)].some(
    (part) => part && !jsonEqual(masker.change(kind, { path: part.path, inSecret, to: part.value }).to, part.value),
  );
}
