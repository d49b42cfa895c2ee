// Tells whether a process that an earlier run recorded is still running on this machine.
import { createHash } from 'node:crypto';
import { readFileSync, readlinkSync } from 'node:fs';
import { homedir, hostname, networkInterfaces } from 'node:os';
import { codeOf, ifPossible } from './errors.ts';

export interface LocalProcess {
  pid: number;
  /** The start time, which tells this process from a later one with the same id. Known only on Linux. */
  started?: string;
}

/**
 * An id for this machine and PID namespace. Process ids can be compared only between runs that have the same one: host
 * names repeat, and each container numbers its own processes.
 */
export function processSpace(): string {
  const linux = ifPossible(() => [
    readFileSync('/proc/sys/kernel/random/boot_id', 'utf8'),
    readlinkSync('/proc/self/ns/pid'),
  ]);
  const elsewhere = () => [homedir(), ...Object.values(networkInterfaces()).flatMap((list) => list?.[0]?.mac ?? [])];
  const facts = [hostname(), ...(linux ?? ifPossible(elsewhere) ?? [Math.random()])];
  return createHash('sha256').update(facts.join('\n')).digest('hex').slice(0, 24);
}

export function localProcess(pid: number): LocalProcess {
  return { pid, started: statusOf(pid)?.started };
}

/** `unknown` where some process has that id, but it may be another one. */
export function stateOf({ pid, started }: LocalProcess): 'running' | 'ended' | 'unknown' {
  if (!Number.isInteger(pid) || pid <= 0) return 'unknown';
  const status = statusOf(pid);
  if (status?.zombie) return 'ended';
  if (status && started) return status.started === started ? 'running' : 'ended';
  try {
    process.kill(pid, 0);
    return 'unknown';
  } catch (error) {
    return codeOf(error) === 'ESRCH' ? 'ended' : 'unknown';
  }
}

function statusOf(pid: number): { zombie: boolean; started: string | undefined } | undefined {
  const line = ifPossible(() => readFileSync(`/proc/${pid}/stat`, 'utf8'));
  // The program's name comes first, in brackets, and may hold anything.
  const fields = line?.slice(line.lastIndexOf(')') + 2).split(' ');
  return fields && { zombie: fields[0] === 'Z', started: fields[19] };
}

/** The command line of the program that started this one. Known only on Linux. */
export function parentArguments(): string[] {
  return ifPossible(() => readFileSync(`/proc/${process.ppid}/cmdline`, 'utf8').split('\0')) ?? [];
}
