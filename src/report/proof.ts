// What `prove` and `receipt` print.
import { stripVTControlCharacters } from 'node:util';
import { UserError } from '../core/errors.ts';
import { mapStrings } from '../core/json.ts';
import { integrityOf, type ReadReceipt } from '../prove/receipt/read.ts';
import type { Receipt } from '../prove/receipt/schema.ts';
import type { Masker } from '../secrets/masker.ts';
import { asData, type DataFormat, serialized } from './data.ts';
import { type ReceiptView, viewOf, viewOfPublic } from './receipt-view.ts';
import type { Streams } from './streams.ts';

interface ReceiptOptions {
  output: DataFormat | 'markdown' | 'html';
  showExpected?: boolean;
  colour: boolean;
}

export async function printProofSteps(
  streams: Streams,
  steps: string[],
  format: ReceiptOptions['output'],
): Promise<void> {
  if (format === 'json' || format === 'yaml') streams.print(await asData<'prove-dry-run'>({ steps }, format));
  else for (const [index, step] of steps.entries()) streams.say(`${index + 1}. ${step}`);
}

/** As text, a run that failed and left nothing behind has only its error to show. */
export async function printProof(
  streams: Streams,
  { receipt, error }: { receipt: Receipt; error?: unknown },
  options: ReceiptOptions,
): Promise<void> {
  if (error && options.output === 'text' && receipt.spec.cleanup.result === 'done') return;
  await printReceipt(streams, receipt, viewOf(receipt), options);
}

export async function printVerification(
  streams: Streams,
  file: string,
  read: ReadReceipt,
  format: DataFormat,
): Promise<void> {
  const { faults, gaps, receipt, publicSpec } = read;
  const [result, verdict, problems] = [integrityOf(read), (receipt?.spec ?? publicSpec)?.result, [...faults, ...gaps]];
  if (format !== 'text') streams.print(await asData<'receipt-verify'>({ result, verdict, problems }, format));
  else if (result === 'intact') {
    const scope = publicSpec ? '; this kind of receipt has no digest over its other fields' : '';
    streams.say(`${file} is intact, and its verdict is ${verdict}${scope}`);
  } else {
    streams.say(`${file} ${result === 'altered' ? 'is not intact' : 'cannot be checked in full'}:`);
    for (const problem of problems) streams.say(`  ${problem}`);
  }
}

export async function printStoredReceipt(
  streams: Streams,
  file: string,
  { content, receipt, publicSpec, faults, gaps }: ReadReceipt,
  options: ReceiptOptions & { masker: Masker },
): Promise<void> {
  // Our receipts were masked when they were written. The harness writes its logs and notes unmasked.
  const mask = (text: string) => options.masker.text(stripVTControlCharacters(text));
  const masked = publicSpec && mapStrings(publicSpec, mask);
  const view = receipt ? viewOf(receipt, faults) : masked && viewOfPublic(masked, faults);
  if (!view) throw new UserError(`${file} cannot be shown: ${faults.join('; ')}`);
  await printReceipt(streams, receipt ?? mapStrings(content, mask), view, options);
  if (options.output !== 'text') for (const fault of faults) streams.warn(`not intact: ${fault}`);
  for (const gap of gaps) streams.warn(gap);
}

async function printReceipt(streams: Streams, content: object, view: ReceiptView, options: ReceiptOptions) {
  const { output, colour, showExpected } = options;
  if (output === 'json' || output === 'yaml') return streams.print(await serialized(content, output));
  const { renderReceipt } = await import('./receipt.ts');
  streams.print(await renderReceipt(view, output, { colour, showExpected }));
}
