// The grid's public REST API, which is all that the console uses.

import { setClock } from "./clock.js";
import { forgetToken, token } from "./session.js";

const ROOT = new URL("../../api/v1", import.meta.url).href;

/** Its status is 0 if nothing answered. */
export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }

  get mayPass() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }
}

/** A template tag for addresses: each value stays one segment, whatever is in it. */
export function path(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/** Such as `?state=failed`. What is null or empty is left out. */
export function queryText(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** Gives the Response, or throws ApiError. The statuses in `allow` are no errors. */
export async function request(method, address, { query, body, headers, signal, allow, bearer = token.value } = {}) {
  try {
    const response = await fetchChecked(ROOT + address + queryText(query), {
      method,
      signal,
      allow,
      body: body === undefined ? undefined : JSON.stringify(body),
      headers: {
        ...(bearer && { Authorization: `Bearer ${bearer}` }),
        ...(body !== undefined && { "Content-Type": "application/json" }),
        ...headers,
      },
    });
    setClock(response.headers.get("Date"));
    return response;
  } catch (error) {
    if (error.status === 401 && bearer === token.value) forgetToken(error.message);
    throw error;
  }
}

/** For a whole URL that needs no token, such as a warehouse's. */
export async function fetchChecked(url, { allow = [], ...options } = {}) {
  let response;
  try {
    response = await fetch(url, { cache: "no-store", ...options });
  } catch (error) {
    if (options.signal?.aborted) throw error;
    throw new ApiError(silenceOf(new URL(url)));
  }
  if (response.ok || allow.includes(response.status)) return response;
  const problem = await response.json().catch(() => null);
  throw new ApiError(problem?.detail ?? `the grid answered with HTTP ${response.status}`, response.status);
}

function silenceOf({ host, origin, protocol }) {
  // Some browsers accept a certificate for one port only, and a warehouse may have its own.
  const mayBeUntrusted = protocol === "https:" && origin !== location.origin;
  return `the grid at ${host} is not answering${mayBeUntrusted ? ", or this browser does not trust its certificate" : ""}`;
}

async function json(method, address, options) {
  const response = await request(method, address, options);
  try {
    return await response.json();
  } catch (error) {
    if (options?.signal?.aborted) throw error;
    throw new ApiError("the grid's answer was cut short");
  }
}

export const api = {
  get: (address, query, options) => json("GET", address, { query, ...options }),
  post: (address, body, options) => json("POST", address, { body, ...options }),
  put: (address, body, options) => json("PUT", address, { body, ...options }),
  patch: (address, body, options) => json("PATCH", address, { body, ...options }),
  delete: (address, options) => json("DELETE", address, options),
};
