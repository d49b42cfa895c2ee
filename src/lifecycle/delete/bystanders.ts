// Looks into the release's CRDs and Namespaces, for what must go before its operator and what must not go at all.
import { isForbidden, UnreachableError } from '../../cluster/api-error.ts';
import { UserError } from '../../core/errors.ts';
import { plural, someOf } from '../../core/text.ts';
import { groupKind, identityOf, type KubeObject } from '../../manifest/object.ts';
import { contentsOf, UnlistableError } from './contents.ts';
import { Doomed } from './doomed.ts';
import { type Context, isClaim, isCrd, isNamespace, nameOf, type Plan, type Target } from './model.ts';
import { keptByPolicy } from './ownership.ts';
import { isCustom, kindDefinedBy } from './presence.ts';

const MOST_NAMED = 10;

export function isHolder({ live }: Target): boolean {
  return live !== undefined && (isCrd(live) || isNamespace(live));
}

export function doomedBy({ cluster, options }: Context, plans: Plan[]): Doomed {
  const objects = plans.flatMap(({ targets, history }) => [
    ...targets.map(({ object }) => object),
    ...(options.keepHistory ? [] : history.releases.flatMap(({ records }) => records.map(({ object }) => object))),
  ]);
  return new Doomed(
    cluster,
    plans.map(({ release }) => release),
    objects,
  );
}

/** The same, for looking into a holder that is deleted: the release's own hook objects are no reason to refuse. */
export function doomedWithHooks(context: Context, plans: Plan[]): Doomed {
  const hooksOf = ({ staying }: Plan) =>
    staying.filter(({ optIn, object, live }) => optIn === 'hooks' && !isClaim(object) && !keptByPolicy('helm3', live));
  return doomedBy(
    context,
    plans.map((plan) => ({ ...plan, targets: [...plan.targets, ...hooksOf(plan)] })),
  );
}

/** `together` are the plans of this run, among them `plan`. */
export async function planContents(context: Context, plan: Plan, together: Plan[]): Promise<void> {
  const doomed = doomedWithHooks(context, together);
  const inspections = await Promise.all(
    plan.targets.filter(isHolder).map((holder) => inspect(context, holder, doomed)),
  );
  plan.refusals.push(...inspections.flatMap(({ refusal }) => refusal ?? []));
  plan.warnings.push(...inspections.flatMap(({ warning }) => warning ?? []));
  const contents = inspections.flatMap(({ contents }) => contents);
  plan.claims.push(...contents.map(({ object }) => object).filter(isClaim));
  const ownCrds = plan.staying.filter(({ object, optIn }) => isCrd(object) && optIn);
  const ofStayingCrds = await Promise.all(
    ownCrds.map((crd) => dependantsIn(context, plan, crd, doomedBy(context, together))),
  );
  const staying = new Set(plan.staying.map(({ object }) => identityOf(object)));
  const early = [
    ...contents.filter(
      ({ object, origin }) => isCustom(object) && (origin === 'dependant' || context.options.allowDataLoss),
    ),
    ...ofStayingCrds.flat().filter(({ object }) => !staying.has(identityOf(object))),
  ];
  plan.targets.push(...new Map(early.map((target) => [identityOf(target.object), target])).values());
}

export function holds(holder: KubeObject, object: KubeObject): boolean {
  if (isCrd(holder)) return kindDefinedBy(holder) === groupKind(object);
  return isNamespace(holder) && holder.metadata.name === object.metadata.namespace;
}

interface Inspection {
  contents: Target[];
  refusal?: string;
  warning?: string;
}

export async function inspect(
  { cluster, release, options, masker }: Context,
  holder: Target,
  doomed: Doomed,
): Promise<Inspection> {
  const live = holder.live as KubeObject;
  const name = nameOf(live, release);
  const objection = (loss: string) => {
    // One that is already terminating is past saving.
    if (options.allowDataLoss || live.metadata.deletionTimestamp) return { warning: loss };
    return {
      refusal: `${loss}; --allow-data-loss deletes it all the same, and the annotation helm.sh/resource-policy=keep spares it`,
    };
  };
  try {
    const contents = await contentsOf(cluster, live, doomed);
    const lost = contents.filter(({ origin }) => origin === 'bystander');
    if (lost.length === 0) return { contents };
    return {
      contents,
      ...objection(`deleting ${name} takes ${plural(lost.length, 'other object')} with it: ${namesOf(lost, release)}`),
    };
  } catch (error) {
    if (!(error instanceof UserError) || error instanceof UnreachableError) throw error;
    return {
      contents: [],
      ...objection(`cannot tell what deleting ${name} takes with it: ${masker.text(error.message)}`),
    };
  }
}

/** A CRD that stays may still hold what the release's resources made, whose finalizers need the operator. */
async function dependantsIn(context: Context, plan: Plan, crd: Target, doomed: Doomed): Promise<Target[]> {
  const name = nameOf(crd.object, context.release);
  try {
    // Only a resumed delete can have removed an owner, so only then is an orphan taken for the release's.
    const resumed = plan.history.leading?.progress.passed !== undefined;
    const contents = await contentsOf(context.cluster, crd.live as KubeObject, doomed, resumed);
    const stranded = contents.filter(
      ({ origin, object }) => origin === 'bystander' && object.metadata.finalizers?.length,
    );
    if (stranded.length > 0)
      plan.warnings.push(
        `if this release runs the operator of ${name}, nothing will be left to finalize ${namesOf(stranded, context.release)}`,
      );
    return contents.filter(({ origin }) => origin === 'dependant');
  } catch (error) {
    if (!isForbidden(error) && !(error instanceof UnlistableError)) throw error;
    context.log.debug(`cannot look into ${name}: ${(error as Error).message}`);
    return [];
  }
}

function namesOf(targets: Target[], release: Context['release']): string {
  return someOf(
    targets.map(({ object }) => nameOf(object, release)),
    MOST_NAMED,
  );
}
