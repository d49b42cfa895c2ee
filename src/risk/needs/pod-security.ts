// The Pod Security Standards, after https://kubernetes.io/docs/concepts/security/pod-security-standards/.
import type { Json, JsonObject } from '../../core/json.ts';
import { dig, listAt, objectAt, own, valuesAlong } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { containersOf, podSpecOf } from '../../manifest/pod-spec.ts';

export const ENFORCE_LABEL = 'pod-security.kubernetes.io/enforce';

const BASELINE_CAPABILITIES =
  /^(AUDIT_WRITE|CHOWN|DAC_OVERRIDE|FOWNER|FSETID|KILL|MKNOD|NET_BIND_SERVICE|SETFCAP|SETGID|SETPCAP|SETUID|SYS_CHROOT)$/;
const SAFE_SYSCTLS =
  /^(kernel\.shm_rmid_forced|net\.ipv4\.(ip_local_port_range|ip_local_reserved_ports|ip_unprivileged_port_start|ping_group_range|tcp_(syncookies|fin_timeout|keepalive_(time|intvl|probes)|[rw]mem)))$/;
const RESTRICTED_VOLUMES =
  /^(name|configMap|csi|downwardAPI|emptyDir|ephemeral|image|persistentVolumeClaim|projected|secret)$/;

/** `context` is the container's security context, over that of its pod. */
type Check = [demand: string, isBroken: (context: JsonObject, pod: Json | undefined, container: Json) => boolean];

const addsBeyond = (context: JsonObject, allowed: RegExp) =>
  listAt(context, 'capabilities', 'add').some((name) => !allowed.test(String(name)));

const BASELINE: Check[] = [
  ["forbids the host's namespaces", (_, pod) => ['hostNetwork', 'hostPID', 'hostIPC'].some((field) => own(pod, field))],
  ['forbids privileged containers', ({ privileged }) => privileged === true],
  ['forbids hostPath volumes', (_, pod) => valuesAlong(pod, 'volumes.hostPath').length > 0],
  ['forbids host ports', (_, __, container) => valuesAlong(container, 'ports.hostPort').some(Boolean)],
  ['forbids those capabilities', (context) => addsBeyond(context, BASELINE_CAPABILITIES)],
  [
    'forbids those sysctls',
    (context) => valuesAlong(context, 'sysctls.name').some((name) => !SAFE_SYSCTLS.test(String(name))),
  ],
  [
    'forbids unconfined containers',
    (context) =>
      ['seccompProfile', 'appArmorProfile'].some((profile) => dig(context, profile, 'type') === 'Unconfined'),
  ],
];

const RESTRICTED: Check[] = [
  [
    'forbids those types of volume',
    (_, pod) =>
      listAt(pod, 'volumes').some((volume) =>
        Object.entries(objectAt(volume)).some(([key, value]) => value && !RESTRICTED_VOLUMES.test(key)),
      ),
  ],
  ['requires runAsNonRoot', ({ runAsNonRoot, runAsUser }) => runAsNonRoot !== true || runAsUser === 0],
];

const RESTRICTED_ON_LINUX: Check[] = [
  ['requires allowPrivilegeEscalation: false', ({ allowPrivilegeEscalation }) => allowPrivilegeEscalation !== false],
  ['requires a seccompProfile', (context) => !dig(context, 'seccompProfile', 'type')],
  [
    'requires that all capabilities are dropped',
    (context) => !listAt(context, 'capabilities', 'drop').includes('ALL') || addsBeyond(context, /^NET_BIND_SERVICE$/),
  ],
];

export const securityContextOf = (pod: Json | undefined, container: Json) => ({
  ...objectAt(pod, 'securityContext'),
  ...objectAt(container, 'securityContext'),
});

/** What `level` demands, and the pods of the workload do not meet. */
export function unmetStandards(workload: KubeObject, level: string | undefined): string[] {
  if (level !== 'baseline' && level !== 'restricted') return [];
  const pod = podSpecOf(workload);
  const stricter = [...RESTRICTED, ...(dig(pod, 'os', 'name') === 'windows' ? [] : RESTRICTED_ON_LINUX)];
  return [...BASELINE, ...(level === 'restricted' ? stricter : [])]
    .filter(([, isBroken]) =>
      containersOf(workload).some((container) => isBroken(securityContextOf(pod, container), pod, container)),
    )
    .map(([demand]) => `enforces the Pod Security level ${level}, which ${demand}`);
}
