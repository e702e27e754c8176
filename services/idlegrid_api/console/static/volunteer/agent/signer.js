// Signed URLs, asked for with the passes that came with an assignment.

import { backoff, pause, unlessAborted } from "./time.js";

const PASS_BYTES = 16;
const PATIENCE_MS = 5000;

export class Refused extends Error {}

/** By their subjects. The twin of idlegrid_model.passes.subjects_of, for what a volunteer is given. */
export function passesOf({ owner, application, tasks, inputs = [], module, passes }) {
  const files = [...inputs, module.file, ...tasks.flatMap((task) => task.inputs ?? [])];
  const subjects = [`${owner}/`, ...tasks.map((task) => `${owner}/${application}-${task.job}-${task.attempt}`), ...files.map((file) => file.sha256)];
  const all = atob(passes);
  return new Map(subjects.map((subject, at) => [subject, btoa(all.slice(at * PASS_BYTES, (at + 1) * PASS_BYTES))]));
}

export class Signer {
  #number = 0;
  #open = new Map();

  constructor(send, resolve) {
    Object.assign(this, { send, resolve });
  }

  /** For each of the files, a URL at each warehouse. Waits while the gateway is away, or knows no warehouse. */
  async sign(assignment, purpose, files, signal) {
    const [names, passes] = [files.map((file) => file.sha256), passesOf(assignment)];
    const subjects = purpose === "uploads" ? [`${assignment.owner}/`] : names;
    const question = {
      owner: assignment.owner,
      [purpose]: names,
      passes: Object.fromEntries(subjects.map((subject) => [subject, passes.get(subject)])),
      sizes: purpose === "uploads" ? Object.fromEntries(files.map((file) => [file.sha256, file.size])) : undefined,
    };
    for (let failures = 0; ; failures++) {
      const urls = await unlessAborted(this.#ask(question), signal);
      if (urls?.refused?.[purpose]?.length) throw new Refused(`the grid allows it no more ${purpose}`);
      if (names.every((name) => urls?.[purpose]?.[name])) {
        return names.map((name) => [urls[purpose][name], ...(urls.mirrors?.[purpose]?.[name] ?? [])].map(this.resolve));
      }
      await pause(backoff(failures, 3), signal);
    }
  }

  onUrls(urls) {
    this.#open.get(urls.request)?.(urls);
  }

  #ask(question) {
    const request = ++this.#number;
    return new Promise((resolve) => {
      this.#open.set(request, resolve);
      setTimeout(resolve, PATIENCE_MS, null);
      this.send({ type: "SignUrls", request, ...question });
    }).finally(() => this.#open.delete(request));
  }
}
