/** Why an attempt did not succeed. `reason` is one of the grid's, and the message is for the job's owner. */
export class JobError extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

/** What is not the job's fault loses the attempt, and casts no vote. */
export function failureOf(error) {
  if (error instanceof JobError) return { reason: error.reason, message: error.message };
  return { reason: "worker-error", message: `the volunteer's browser could not run it: ${error?.message ?? error}` };
}

export function quoted(text) {
  return `'${text}'`;
}
