// Which of its node ports a Service keeps when it is written (patchAllocatedValues in pkg/registry/core/service/storage).
import { type Json, listAt, own, stringAt } from '../core/json.ts';
import type { FieldPath } from './field-path.ts';
import { groupKind, type KubeObject } from './object.ts';

export const hasNodePorts = (service: KubeObject | undefined): service is KubeObject =>
  service !== undefined &&
  groupKind(service) === 'Service' &&
  /^(NodePort|LoadBalancer)$/.test(stringAt(service.spec, 'type') ?? '');

/** A port that names no node port gets that of its namesake back, unless another port names it, as UDP beside TCP may. */
export function keepsNodePort(next: KubeObject | undefined, old: Json): boolean {
  const ports = hasNodePorts(next) ? listAt(next.spec, 'ports') : [];
  const holders = ports.filter((port) => own(port, 'nodePort') === own(old, 'nodePort'));
  const protocolOf = (port: Json) => own(port, 'protocol') || 'TCP';
  if (holders.length > 0) return holders.some((port) => protocolOf(port) === protocolOf(old));
  return ports.some((port) => !own(port, 'nodePort') && own(port, 'name') === own(old, 'name'));
}

/** Whether a difference from `recorded` is a node port that someone chose. Taking it out again changes nothing. */
export const isPinnedNodePort = (
  { change, path, wholeAt = path.length }: { change: string; path: FieldPath; wholeAt?: number },
  recorded: KubeObject,
) => hasNodePorts(recorded) && change === 'added' && path.at(-1) === 'nodePort' && wholeAt === path.length;
