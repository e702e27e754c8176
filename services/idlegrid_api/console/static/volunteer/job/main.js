import { run } from "./run.js";

export async function onMessage(request) {
  postMessage({ reply: await run(request, (news) => postMessage(news)) });
}
