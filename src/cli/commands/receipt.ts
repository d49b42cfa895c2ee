import { stripVTControlCharacters } from 'node:util';
import type { Command } from 'commander';
import { UserError } from '../../core/errors.ts';
import { mapStrings } from '../../core/json.ts';
import type { ReadReceipt } from '../../prove/receipt/read.ts';
import type { DataFormat } from '../../report/data.ts';
import { asData, DATA_FORMATS, serialized } from '../../report/data.ts';
import type { ReceiptView } from '../../report/receipt-view.ts';
import { outputOption } from '../flags/common.ts';
import type { ExitCode, Invocation } from '../invocation.ts';

export const RECEIPT_FORMATS = ['text', 'json', 'yaml', 'markdown', 'html'] as const;
const FILE = 'a receipt of prove or of the helm-expt harness, or - for standard input';

export interface ReceiptOutput {
  output: (typeof RECEIPT_FORMATS)[number];
  showExpected?: boolean;
}

export function addReceiptCommand(program: Command, invocation: Invocation): void {
  const receipt = program
    .command('receipt')
    .description('check or display the receipt of a proof')
    .addHelpText(
      'after',
      invocation.examples(
        ['receipt verify receipt.yaml', 'Is it intact?'],
        ['receipt show receipt.yaml', 'What does it say?'],
      ),
    );
  receipt
    .command('verify')
    .summary('recompute the digests and the verdict')
    .description(
      'Recompute the digests and the verdict. Exits with 0 if the receipt is intact, whatever its verdict, and with 1 if not. A digest is no signature.',
    )
    .argument('<file>', FILE)
    .addOption(outputOption(DATA_FORMATS))
    .addHelpText('after', invocation.examples(['receipt verify receipt.yaml', 'Was it changed since it was written?']))
    .action((file: string, { output }: { output: DataFormat }) => verify(invocation, file, output));
  receipt
    .command('show')
    .description('display a receipt')
    .argument('<file>', FILE)
    .addOption(outputOption(RECEIPT_FORMATS))
    .option('--show-expected', 'list the expected differences, and each normalized field')
    .addHelpText(
      'after',
      invocation.examples(['receipt show receipt.yaml -o html > receipt.html', 'A page to attach to a pull request']),
    )
    .action((file: string, flags: ReceiptOutput) => show(invocation, file, flags));
  receipt
    .command('schema')
    .description("print the receipt's JSON Schema")
    .addHelpText('after', invocation.examples(['receipt schema > receipt.schema.json', 'For an editor or a validator']))
    .action(async () => {
      const { receiptJsonSchema } = await import('../../prove/receipt/schema.ts');
      invocation.terminal.print(await serialized(receiptJsonSchema(), 'json'));
    });
}

const read = async (file: string) => (await import('../../prove/receipt/read.ts')).readReceipt(file);

function exitCodeOf({ faults, gaps }: ReadReceipt): ExitCode {
  if (faults.length > 0) return 1;
  return gaps.length > 0 ? 2 : 0;
}

async function verify(invocation: Invocation, file: string, output: DataFormat): Promise<void> {
  const { terminal } = invocation;
  const found = await read(file);
  const { faults, gaps, receipt, publicSpec } = found;
  const verdict = (receipt?.spec ?? publicSpec)?.result;
  const code = exitCodeOf(found);
  if (output !== 'text') {
    const result = (['intact', 'altered', 'incomplete'] as const)[code];
    terminal.print(await asData<'receipt-verify'>({ result, verdict, problems: [...faults, ...gaps] }, output));
  } else if (code === 0) {
    const scope = publicSpec ? '; this kind of receipt has no digest over its other fields' : '';
    terminal.say(`${file} is intact, and its verdict is ${verdict}${scope}`);
  } else {
    terminal.say(`${file} ${code === 1 ? 'is not intact' : 'cannot be checked in full'}:`);
    for (const problem of [...faults, ...gaps]) terminal.say(`  ${problem}`);
  }
  invocation.finish(code);
}

async function show(invocation: Invocation, file: string, flags: ReceiptOutput): Promise<void> {
  const { content, receipt, publicSpec, faults, gaps } = await read(file);
  const { viewOf, viewOfPublic } = await import('../../report/receipt-view.ts');
  // Ours were masked when they were written; the harness writes logs and notes as they come.
  const mask = (text: string) => invocation.masker.text(stripVTControlCharacters(text));
  const masked = publicSpec && mapStrings(publicSpec, mask);
  const view = receipt ? viewOf(receipt, faults) : masked && viewOfPublic(masked, faults);
  if (!view) throw new UserError(`${file} cannot be shown: ${faults.join('; ')}`);
  await printReceipt(invocation, receipt ?? mapStrings(content, mask), view, flags);
  if (flags.output !== 'text') for (const fault of faults) invocation.terminal.warn(`not intact: ${fault}`);
  for (const gap of gaps) invocation.terminal.warn(gap);
  invocation.finish(faults.length > 0 ? 1 : 0);
}

export async function printReceipt(
  { terminal, colour }: Invocation,
  content: object,
  view: ReceiptView,
  { output, showExpected }: ReceiptOutput,
): Promise<void> {
  if (output === 'json' || output === 'yaml') return terminal.print(await serialized(content, output));
  const { renderReceipt } = await import('../../report/receipt.ts');
  terminal.print(await renderReceipt(view, output, { colour, showExpected }));
}
