import { api } from "./api.js";
import { hex } from "./hashes.js";
import { useRef } from "./view.js";

/** Gives `post(address, body)`. Sending the same again after a lost answer makes no second thing. */
export function usePostOnce() {
  const unanswered = useRef({});
  return async (address, body) => {
    const sent = JSON.stringify([address, body]);
    if (sent !== unanswered.current.sent) unanswered.current = { sent, key: hex(crypto.getRandomValues(new Uint8Array(16))) };
    const answer = await api.post(address, body, { headers: { "Idempotency-Key": unanswered.current.key } });
    unanswered.current = {};
    return answer;
  };
}
