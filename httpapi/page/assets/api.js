// Requests to the node that served the page.

// A frozen node accepts connections, so only a time limit shows that it is gone.
const TIMEOUT_MS = 6000;

// Kept in memory alone, out of reach of any other document on this origin.
let token = "";

export function useToken(secret) {
  token = secret;
}

// A Refusal is an answer other than 200, with the node's own sentence.
export class Refusal extends Error {
  constructor(status, text) {
    super(text.trim() || `HTTP status ${status}`);
    this.needsToken = status === 401 || status === 403;
  }
}

// ask returns the document at a path below /admin/.
export async function ask(path, timeoutMs = TIMEOUT_MS) {
  const response = await fetch(path, {
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    credentials: "omit", // or the browser would answer a 401 with a password dialog of its own
    cache: "no-store",
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (!response.ok) {
    throw new Refusal(response.status, await response.text());
  }
  return response.json();
}
