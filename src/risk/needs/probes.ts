// Finds probes that name a port which their container does not declare.
import { unique } from '../../core/collections.ts';
import { type Json, own, valuesAlong } from '../../core/json.ts';
import { containersOf } from '../../manifest/pod-spec.ts';
import type { Cause, Risk } from '../risk.ts';
import { riskOf } from '../risk.ts';
import type { RuleContext } from '../rule-context.ts';

const PROBED_PORTS = ['startupProbe', 'readinessProbe', 'livenessProbe'].flatMap((probe) =>
  ['httpGet', 'tcpSocket', 'grpc'].map((handler) => `${probe}.${handler}.port`),
);

const PORT_UNDECLARED: Cause<{ container: string; ports: string[] }> = {
  id: 'missing-reference',
  message: ({ container, ports }, wording) =>
    `a probe of container ${container} would ask port ${wording.some(ports)}, which the container does not declare`,
  remedy: () => 'point the probe at one of its ports',
};

export const declaredBy = (container: Json | undefined) =>
  ['ports.name', 'ports.containerPort'].flatMap((path) => valuesAlong(container, path));

export const probedIn = (container: Json | undefined) =>
  unique(PROBED_PORTS.flatMap((path) => valuesAlong(container, path)));

function undeclaredIn(container: Json | undefined): Json[] {
  return probedIn(container).filter((port) => !declaredBy(container).includes(port));
}

export function findLostProbePorts({ effects, timeline }: RuleContext): Risk[] {
  return effects.flatMap((effect) =>
    containersOf(effect.after).flatMap((container) => {
      const undeclared = undeclaredIn(container);
      if (undeclared.length === 0) return [];
      const name = own(container, 'name');
      const old = containersOf(effect.before ?? timeline.formerOf(effect)).find((one) => own(one, 'name') === name);
      // A number needs no declaration, so it counts only where the container has moved to another one.
      const hasMovedFrom = (port: Json) =>
        declaredBy(old).includes(port) &&
        valuesAlong(container, 'ports.containerPort').some((other) => !declaredBy(old).includes(other));
      const ports = undeclared
        .filter((port) => (typeof port === 'string' ? !undeclaredIn(old).includes(port) : hasMovedFrom(port)))
        .map(String);
      return ports.length > 0 ? riskOf(PORT_UNDECLARED, effect.object, { container: String(name), ports }) : [];
    }),
  );
}
