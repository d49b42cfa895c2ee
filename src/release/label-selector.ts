import { UserError } from '../core/errors.ts';

// Label selectors, as `helm list -l` takes them. They are evaluated here, because only the labels of the newest
// revision count, and the server would match any revision.

export type LabelTest = (labels: Record<string, string>) => boolean;

const KEY = String.raw`([\w./-]+)`;
const EXISTENCE = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const EQUALITY = new RegExp(String.raw`^${KEY}\s*(==?|!=)\s*([\w.-]*)$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([\w.\s,-]*)\)$`);
const ORDER = new RegExp(String.raw`^${KEY}\s*([<>])\s*(\d+)$`);
const COMMA_OUTSIDE_BRACKETS = /,(?![^(]*\))/;

export function parseLabelSelector(selector: string): LabelTest {
  const tests = selector.split(COMMA_OUTSIDE_BRACKETS).map((requirement) => parseRequirement(requirement.trim()));
  return (labels) => tests.every((test) => test(labels));
}

function parseRequirement(requirement: string): LabelTest {
  const [, negation, wanted] = EXISTENCE.exec(requirement) ?? [];
  if (wanted) return (labels) => Object.hasOwn(labels, wanted) !== Boolean(negation);
  const [, key, operator, operand = ''] =
    EQUALITY.exec(requirement) ?? MEMBERSHIP.exec(requirement) ?? ORDER.exec(requirement) ?? [];
  if (!key)
    throw new UserError(
      `"${requirement}" is no label selector; write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY`,
    );
  if (operator === '<') return (labels) => Number(labels[key] || Number.NaN) < Number(operand);
  if (operator === '>') return (labels) => Number(labels[key] || Number.NaN) > Number(operand);
  const values: (string | undefined)[] = operand.split(',').map((value) => value.trim());
  return (labels) => values.includes(labels[key]) !== (operator === '!=' || operator === 'notin');
}
