// The tab's one WebSocket, dialled again until it is closed or refused.

import { decode, encode } from "./frames.js";
import { backoff } from "./time.js";

const SOCKET_PATH = "/worker/v1/volunteer";
const CLOSE_REFUSED = 4400;
const SILENCE_MS = 15_000;
const STEADY_AFTER_MS = 1000;
const QUICK_REDIALS = 30;

/** The twin of idlegrid_model.addresses.resolve_address. */
export function resolveAddress(reachedAt, address) {
  const { protocol, hostname, origin } = new URL(reachedAt);
  if (address.startsWith(":")) return `${protocol}//${hostname}${address}`;
  return !address || address.startsWith("/") ? origin + address : address;
}

export class Link {
  #socket = null;
  #connections = 0;
  #failures = 0;
  #welcomedAt = Infinity;
  #timer = null;

  /** `listener` has `greeting(connection)`, `onFrame`, `onDisconnect` and `onRefusal`. */
  constructor(gateways, listener) {
    // Shuffled, so that tabs spread over them.
    this.gateways = gateways.map((url) => [Math.random(), url]).sort().map(([, url]) => url);
    this.listener = listener;
  }

  get gateway() {
    return this.gateways[0];
  }

  /** Dropped while there is no connection: whatever matters is sent again after the next Welcome. */
  send(frame) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(encode(frame));
  }

  dial() {
    this.#socket = Object.assign(new WebSocket(this.gateway.replace(/^http/, "ws") + SOCKET_PATH), {
      binaryType: "arraybuffer",
      onopen: () => this.send(this.listener.greeting(++this.#connections)),
      onmessage: ({ data }) => this.#hear(decode(data)),
      onclose: ({ code, reason }) => (code === CLOSE_REFUSED ? this.#hear({ type: "Refusal", message: reason }) : this.#redial()),
    });
    this.#after(SILENCE_MS, () => this.#redial());
  }

  close() {
    clearTimeout(this.#timer);
    if (this.#socket) Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    this.#socket = null;
  }

  #hear(frame) {
    if (frame.type === "Refusal") {
      this.close();
      return this.listener.onRefusal(frame);
    }
    if (frame.type === "Welcome") this.#welcomedAt = performance.now();
    this.#after(SILENCE_MS, () => this.#redial());
    this.listener.onFrame(frame);
  }

  #redial() {
    this.close();
    this.#failures = performance.now() - this.#welcomedAt > STEADY_AFTER_MS ? 0 : this.#failures + 1;
    this.#welcomedAt = Infinity;
    if (this.#failures) this.gateways.push(this.gateways.shift());
    this.#after(1000 * backoff(this.#failures, this.#failures < QUICK_REDIALS ? 3 : 20), () => this.dial());
    this.listener.onDisconnect();
  }

  #after(milliseconds, action) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, milliseconds);
  }
}
