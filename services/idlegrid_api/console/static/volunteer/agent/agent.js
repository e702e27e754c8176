// The worker in a tab: does the I/O that TabState decides on. It has a thread of its own, because a browser slows
// the timers of a hidden page to one a minute, and not those of its threads.

import { hex } from "../../lib/hashes.js";
import { Attempt } from "./attempt.js";
import { Cache } from "./cache.js";
import { Link, resolveAddress } from "./link.js";
import { Runners } from "./runners.js";
import { Signer } from "./signer.js";
import { TabState } from "./state.js";
import { now } from "./time.js";
import { Transfers } from "./transfers.js";

const PROTOCOL = 1;
const TICK_MS = 250;
const FAREWELL_SECONDS = 2;

export class Agent {
  #session = hex(crypto.getRandomValues(new Uint8Array(16)));
  #attempts = new Map();
  #leavesBy = Infinity;
  #refusal = null;

  /** `show` is given what the page is to know, on every change and every tick. */
  constructor({ token, gateways, cpus, memory, allowance, name }, show) {
    Object.assign(this, { token, cpus, memory, name, show });
    this.state = new TabState(allowance, memory);
    this.link = new Link(gateways, this);
    this.signer = new Signer((frame) => this.state.isConnected && this.link.send(frame), (address) => resolveAddress(this.link.gateway, address));
    this.transfers = new Transfers(this.signer);
    this.cache = new Cache(this.transfers);
    this.runners = new Runners();
    this.link.dial();
    setInterval(() => this.#settle(), TICK_MS);
  }

  setAllowance(allowance) {
    for (const job of this.state.onAllowance(allowance, now())) {
      this.#attempts.get(job).interrupt("owner-returned", "its volunteer wanted more of the processor back");
    }
    this.#settle();
  }

  /** Tells the grid first if it can, so that the jobs start elsewhere at once and at no cost. */
  stop() {
    this.state.isDraining = true;
    this.#leavesBy = now() + FAREWELL_SECONDS;
    for (const attempt of this.#attempts.values()) attempt.abandon("worker-stopped", "its volunteer pressed Stop");
    this.#settle();
  }

  greeting(connection) {
    const { token, cpus, memory, name } = this;
    return { type: "Volunteer", protocol: PROTOCOL, token, session: this.#session, connection, cpus, memory, name, ...this.state.greeting(now()) };
  }

  onFrame(frame) {
    if (frame.type === "Welcome") this.#onWelcome(frame);
    if (frame.type === "Assignment") for (const job of this.state.onAssignment(frame, now())) this.#carryOut(job);
    if (frame.type === "Stop") for (const job of this.state.namedBy(frame)) this.#attempts.get(job).interrupt("cancelled", "it was cancelled");
    if (frame.type === "Acknowledgement") this.state.onAcknowledgement(frame);
    if (frame.type === "Urls") this.signer.onUrls(frame);
    this.#settle();
  }

  onDisconnect() {
    this.state.isConnected = false;
    this.#settle();
  }

  onRefusal({ message, revoked }) {
    this.#refusal = { message, revoked };
    this.state.isConnected = false;
    this.stop();
  }

  #onWelcome({ name }) {
    this.name = name;
    this.state.onWelcome();
  }

  async #carryOut(job) {
    const attempt = new Attempt(job);
    this.#attempts.set(job, attempt);
    const reply = await attempt.run(this, () => this.state.onComputing(job, now()));
    this.state.onExit(job, now());
    const ended = await attempt.deliver(reply, this.transfers, () => this.state.pause(now()));
    this.#attempts.delete(job);
    this.state.onResult(job, ended, now());
    this.#settle();
  }

  #settle() {
    const { state } = this;
    for (const job of state.computing) this.#attempts.get(job).checkTimeout();
    for (const frame of state.frames(now())) this.link.send(frame);
    const hasEnded = state.isDraining && (!state.outbox.size || !state.isConnected || now() >= this.#leavesBy);
    if (hasEnded) this.link.close();
    this.show({
      name: this.name,
      isConnected: state.isConnected,
      hasEnded,
      refusal: this.#refusal,
      running: state.placed.size,
      delivering: state.delivering.size,
      rest: state.rest(now()),
      totals: { ...state.contributed, ...this.transfers.moved },
    });
  }
}
