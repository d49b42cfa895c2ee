const MiB = 1024 * 1024;

/** Bounds on input, far above any real chart. docs/limits.md states them. */
export const LIMITS = {
  fileBytes: 32 * MiB,
  decompressedRecordBytes: 64 * MiB,
  helm2RecordFields: 500_000,
  /**
   * Keys and values in one file or record. The two bytes `{}` become a whole object in memory, so a limit on bytes is
   * not enough.
   */
  values: 1_000_000,
  responseBytes: 256 * MiB,
  nesting: 256,
  aliasExpansionCharacters: 4 * MiB,
};

export function formatBytes(bytes: number): string {
  if (bytes >= MiB) return `${Number((bytes / MiB).toFixed(2))} MiB`;
  return bytes >= 1024 ? `${Math.round(bytes / 1024)} KiB` : `${bytes} bytes`;
}
