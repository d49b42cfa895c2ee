// What a user should know about an answer, besides its values and side effects.
import { unique } from '../core/collections.ts';
import type { Masker } from '../secrets/masker.ts';
import { valueName } from './assignments.ts';
import { endsInDigestPrefix } from './digests.ts';
import { type Edit, type EditedObject, keptInOtherLayout } from './edits.ts';
import { assignmentsOf, type Proof } from './proof.ts';
import { dependsOnOrder } from './variable-order.ts';

const QUOTED =
  '; it also puts quotes around a scalar that Helm would respell, so check that the program takes it as text';

export function notesOn(edited: EditedObject[], { render, open, steps }: Proof, masker: Masker): string[] {
  const objectOf = ({ ref }: Edit) => `${ref.kind}/${ref.name}`;
  const layouts = edited
    .flatMap((one) => keptInOtherLayout(one, render))
    .filter(({ edit }) => !open.has(edit))
    .map(
      ({ edit, isQuoted }) =>
        `the chart writes the settings of ${objectOf(edit)} ${masker.path(edit.change?.path ?? [])} in its own order and layout, so the next upgrade rewrites that text${isQuoted ? QUOTED : ''}`,
    );
  const orders = edited
    .flatMap(({ live, edits }) =>
      edits.filter((edit) => open.has(edit) && dependsOnOrder(live, edit.change?.path ?? [])),
    )
    .map(
      (edit) =>
        `in ${objectOf(edit)}, $(NAME) expands only after the variable NAME, so no value is written that changes their order`,
    );
  const digests = assignmentsOf(steps)
    .filter(endsInDigestPrefix)
    .map(
      ({ path }) =>
        `no value takes the image's digest whole, so ${masker.knownSecrets(valueName(path))} ends in its prefix and the tag holds the rest; set both when you next change the tag`,
    );
  return unique([...layouts, ...orders, ...digests]);
}
