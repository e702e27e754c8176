// The volunteer's page. It only shows what the agent's thread tells it.

import { duration, number, size } from "../lib/format.js";
import { startThread } from "./threads.js";
import { allowanceOf, sliderWords, statusWords } from "./words.js";

const GIB = 1024 ** 3;
const MOST_CORES = 32;
const GATEWAYS = new URL("../../gateways", import.meta.url);

const element = (id) => document.getElementById(id);
const cores = Math.min(navigator.hardwareConcurrency || 2, MOST_CORES);
const allowance = () => allowanceOf(element("share").valueAsNumber, cores);
const token = () => /^#(idlegrid-[0-9a-f]{48})(?![0-9a-f])/.exec(location.hash)?.[1];

let [agent, status, deadToken] = [null, null, null];
let earlier = { jobs: 0, seconds: 0, downloads: 0, uploads: 0 };

function obstacle() {
  if (!token()) return "This link is incomplete. Check that it was copied whole, with all that follows the #, or ask for a new one.";
  if (token() === deadToken) return "This link has expired or been revoked, or was not copied whole. Ask for a new one.";
  if (!globalThis.WebAssembly || !AbortSignal.any || !"".toWellFormed) return "This browser is too old to take part, or has WebAssembly turned off.";
}

async function start() {
  const thread = (agent = startThread("agent"));
  const [name, used] = [status?.name, token()];
  status = { isConnected: false };
  draw();
  thread.onmessage = ({ data }) => {
    if (data.refusal?.revoked) deadToken = used;
    if (data.hasEnded) end(data.refusal?.revoked ? { totals: data.totals } : data);
    else show({ ...status, ...data });
  };
  thread.onerror = (event) => end({ ...status, fault: `Something went wrong in this browser (${event.message}). You can start again.` });
  const gateways = await fetch(GATEWAYS, { credentials: "omit" }).then((response) => response.json()).catch(() => []);
  if (thread !== agent) return;
  if (!gateways.length) return end({ fault: "The grid is not answering. Try again in a little while." });
  // Half of it, which not every browser tells.
  const memory = ((navigator.deviceMemory ?? 4) * GIB) / 2;
  thread.postMessage({ start: { token: used, gateways, cpus: cores, memory, allowance: allowance(), name } });
  show({ ...status, hasBegun: true });
}

function stop() {
  if (!status.hasBegun) return end({});
  agent.postMessage({ stop: true });
  show({ ...status, isStopping: true });
}

// A thread's own threads end with it.
function end(last) {
  Object.assign(agent, { onmessage: null, onerror: null }).terminate();
  [agent, status] = [null, last];
  earlier = totals();
  show({ ...last, hasEnded: true, totals: null });
}

function totals() {
  return Object.fromEntries(Object.entries(earlier).map(([key, value]) => [key, value + (status?.totals?.[key] ?? 0)]));
}

function show(next) {
  status = next;
  draw();
}

function draw() {
  const hindrance = agent ? null : obstacle();
  const [state, heading, line] = hindrance ? ["bad", "This tab cannot start", hindrance] : statusWords(status);
  const { jobs, seconds, downloads, uploads } = totals();
  const texts = {
    heading,
    line,
    switch: agent ? "Stop" : "Start",
    percent: `${element("share").value}%`,
    cores: sliderWords(element("share").valueAsNumber, cores),
    jobs: number(jobs),
    time: seconds ? duration(seconds) : "0s",
    data: size(downloads + uploads),
    name: status?.name && !status.refusal ? `The grid knows this tab as ${status.name}.` : "",
  };
  for (const [id, text] of Object.entries(texts)) if (element(id).textContent !== text) element(id).textContent = text;
  element("status").dataset.state = state;
  Object.assign(element("switch"), { disabled: Boolean(hindrance), className: agent ? "danger" : "primary" });
  document.title = agent ? `${heading} · idlegrid` : "Lend your computer · idlegrid";
}

element("host").textContent = location.host;
element("switch").addEventListener("click", () => (agent ? stop() : start()));
element("share").addEventListener("input", draw);
// Only once it is let go, since a lower setting ends jobs.
element("share").addEventListener("change", () => agent && status.hasBegun && agent.postMessage({ allowance: allowance() }));
addEventListener("hashchange", draw);
draw();
