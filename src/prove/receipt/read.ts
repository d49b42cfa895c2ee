import { UserError } from '../../core/errors.ts';
import { isObject, type JsonObject } from '../../core/json.ts';
import { readTextFile } from '../../core/text-file.ts';
import { readYaml } from '../../core/yaml.ts';
import { checkPublicReceipt, PUBLIC_API_VERSION, PUBLIC_KIND, type PublicSpec } from './helm-expt.ts';
import { RECEIPT_API_VERSION, RECEIPT_KIND, type Receipt, receiptSchema } from './schema.ts';
import { faultsOf } from './seal.ts';

/** A receipt of either kind, checked. One that is malformed has neither `receipt` nor `publicSpec`. */
export interface ReadReceipt {
  content: JsonObject;
  receipt?: Receipt;
  publicSpec?: PublicSpec;
  faults: string[];
  gaps: string[];
}

export function readReceipt(path: string): ReadReceipt {
  const name = path === '-' ? 'standard input' : path;
  const content = readYaml(readTextFile(path), name);
  if (!isObject(content) || (content.kind !== RECEIPT_KIND && content.kind !== PUBLIC_KIND)) {
    throw new UserError(`${name} is not a receipt; its kind must be ${RECEIPT_KIND} or ${PUBLIC_KIND}`);
  }
  const known = content.kind === RECEIPT_KIND ? RECEIPT_API_VERSION : PUBLIC_API_VERSION;
  if (content.apiVersion !== known) {
    throw new UserError(
      `${name} has the apiVersion ${content.apiVersion}, and this program reads ${known}; upgrade it`,
    );
  }
  if (content.kind === PUBLIC_KIND) {
    const { spec, faults, gaps } = checkPublicReceipt(content);
    return { content, publicSpec: spec, faults, gaps };
  }
  const receipt = receiptSchema.safeParse(content).success ? (content as unknown as Receipt) : undefined;
  return { content, receipt, faults: faultsOf(content), gaps: [] };
}

export function integrityOf({ faults, gaps }: ReadReceipt): 'intact' | 'altered' | 'incomplete' {
  if (faults.length > 0) return 'altered';
  return gaps.length > 0 ? 'incomplete' : 'intact';
}
