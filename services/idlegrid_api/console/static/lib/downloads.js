import { api, fetchChecked } from "./api.js";

/** Has the browser save one of an application's files, `{path, sha256}`. It never passes through the page. */
export async function download(file, application) {
  const { urls, mirrors = {} } = await api.post("/files/downloads", { hashes: [file.sha256] }, { query: { application } });
  const url = new URL(await firstToAnswer([urls[file.sha256], ...(mirrors[file.sha256] ?? [])]));
  url.searchParams.set("name", file.path);
  follow(url.href);
}

/** For bytes that the page already has. */
export function save(bytes, name) {
  const url = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  follow(url, name);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}

// Following a link that fails would leave the console for the warehouse's error.
async function firstToAnswer(urls) {
  let failure;
  for (const url of urls) {
    try {
      await (await fetchChecked(url)).body?.cancel();
      return url;
    } catch (error) {
      failure ??= error;
    }
  }
  throw failure;
}

function follow(href, name = "") {
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
