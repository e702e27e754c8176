// The page is sandboxed, so it has no origin to load a Web Worker from. Each starts from this text instead.

const LOADER = `
  let loaded;
  onmessage = ({ data }) => {
    if (loaded) loaded.then((module) => module.onMessage(data)).catch(reportError);
    else loaded = import(data);
  };
`;

const loader = URL.createObjectURL(new Blob([LOADER], { type: "text/javascript" }));
const trusted = globalThis.trustedTypes?.createPolicy("threads", { createScriptURL: () => loader }).createScriptURL("") ?? loader;

/** `part` is a folder beside this file, whose main.js exports `onMessage`. */
export function startThread(part) {
  const thread = new Worker(trusted, { name: part });
  thread.postMessage(new URL(`${part}/main.js`, import.meta.url).href);
  return thread;
}
