import type { Command } from 'commander';
import { DATA_FORMATS, type DataFormat, serialized } from '../../report/data.ts';
import { outputOption } from '../flags/common.ts';
import type { Invocation } from '../invocation.ts';

export const RECEIPT_FORMATS = ['text', 'json', 'yaml', 'markdown', 'html'] as const;
const FILE = 'a receipt of prove or of the helm-expt harness, or - for standard input';
const EXIT_CODES = { intact: 0, altered: 1, incomplete: 2 } as const;

interface ShowFlags {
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
    .action((file: string, { output }: { output: DataFormat }) => runVerify(invocation, file, output));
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
    .action((file: string, flags: ShowFlags) => runShow(invocation, file, flags));
  receipt
    .command('schema')
    .description("print the receipt's JSON Schema")
    .addHelpText('after', invocation.examples(['receipt schema > receipt.schema.json', 'For an editor or a validator']))
    .action(async () => {
      const { receiptJsonSchema } = await import('../../prove/receipt/schema.ts');
      invocation.terminal.print(await serialized(receiptJsonSchema(), 'json'));
    });
}

async function runVerify(invocation: Invocation, file: string, output: DataFormat): Promise<void> {
  const { integrityOf, readReceipt } = await import('../../prove/receipt/read.ts');
  const { printVerification } = await import('../../report/proof.ts');
  const read = readReceipt(file);
  await printVerification(invocation.terminal, file, read, output);
  invocation.finish(EXIT_CODES[integrityOf(read)]);
}

async function runShow(invocation: Invocation, file: string, flags: ShowFlags): Promise<void> {
  const { terminal, masker, colour } = invocation;
  const { readReceipt } = await import('../../prove/receipt/read.ts');
  const { printStoredReceipt } = await import('../../report/proof.ts');
  const read = readReceipt(file);
  await printStoredReceipt(terminal, file, read, { ...flags, colour, masker });
  invocation.finish(read.faults.length > 0 ? 1 : 0);
}
