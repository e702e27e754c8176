// These are the grid's own, and a test compares them: a tab with other limits would be outvoted.

export const DEFAULT_MEMORY = 1024 ** 3;
export const MOST_WRITTEN_BYTES = 256 * 1024 ** 2;
export const MOST_OUTPUTS = 1000;
export const MOST_INLINE_BYTES = 4096;
export const MOST_FRAME_BYTES = 1024 ** 2;
