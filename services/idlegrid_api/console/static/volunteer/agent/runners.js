// The threads that jobs run in. One is used again, unless it had to be ended or has grown large.

import { startThread } from "../threads.js";
import { unlessAborted } from "./time.js";

const SPENT_AT_BYTES = 64 * 1024 ** 2;

export class Runners {
  #idle = [];

  /** Returns the reply of job/run.js. `onNews` is given all else that it tells. */
  async run(request, onNews, signal) {
    const thread = this.#idle.pop() ?? startThread("job");
    let reply;
    try {
      return (reply = await unlessAborted(ask(thread, request, onNews), signal));
    } finally {
      thread.onmessage = null;
      if (reply && !reply.reason && reply.peak_memory < SPENT_AT_BYTES) this.#idle.push(thread);
      else thread.terminate();
    }
  }
}

function ask(thread, request, onNews) {
  return new Promise((resolve, reject) => {
    thread.onmessage = ({ data }) => (data.reply ? resolve(data.reply) : onNews(data));
    thread.onerror = (event) => {
      event.preventDefault();
      reject(new Error(event.message || "its thread could not be started"));
    };
    thread.postMessage(request);
  });
}
