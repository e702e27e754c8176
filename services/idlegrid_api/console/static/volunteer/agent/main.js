import { Agent } from "./agent.js";

let [agent, shown] = [null, null];

export function onMessage({ start, allowance, stop }) {
  if (start) agent = new Agent(start, show);
  if (allowance) agent.setAllowance(allowance);
  if (stop) agent.stop();
}

function show(status) {
  const text = JSON.stringify({ ...status, rest: Math.ceil(status.rest) });
  if (text !== shown) postMessage(JSON.parse((shown = text)));
}
