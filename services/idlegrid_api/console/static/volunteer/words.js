// What the page says.

import { counted, duration, number } from "../lib/format.js";

/** The slider's percentage, in processors. */
export function allowanceOf(percent, cores) {
  return (percent * cores) / 100;
}

export function sliderWords(percent, cores) {
  const allowance = allowanceOf(percent, cores);
  const threads = Math.ceil(allowance);
  const rests = threads > allowance ? `, with rests between jobs so that it averages ${number(allowance, 1)}` : "";
  return `At most ${threads} of your ${counted(cores, "core")}${rests}.`;
}

/** Returns a state, for its colour, a heading and a line. `status` is the agent's, or null before Start. */
export function statusWords(status) {
  if (!status) return ["offline", "Not started", "Nothing runs until you press Start."];
  if (status.refusal) return ["bad", "The grid turned this tab away", `It says: ${status.refusal.message}.`];
  if (status.fault) return ["bad", "Stopped", status.fault];
  if (status.hasEnded) return ["offline", "Stopped", "Nothing is running. Thank you! You can start again, or close this tab."];
  if (status.isStopping) return ["paused", "Stopping", "Handing unfinished jobs back."];
  if (!status.isConnected) return ["warning", "Connecting", status.name ? "The connection was lost. This tab keeps trying, and keeps its results." : "Looking for the grid."];
  if (status.running) return ["busy", "Computing", `${counted(status.running, "job")} running.`];
  if (status.delivering) return ["busy", "Sending results", "Its files are on their way."];
  if (status.rest > 0) return ["paused", "Resting", `It asks for the next job in ${duration(status.rest)}.`];
  return ["idle", "Waiting for work", "There is no job for this tab just now. One starts as soon as there is."];
}
