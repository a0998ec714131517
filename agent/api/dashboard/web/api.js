// Calls to the agent that served the page. The token lives as long as the tab, and is sent only in a header.

const readPatience = 8000;
const busyPatience = 60000;

export const token = {
  get: () => sessionStorage.getItem("token") ?? "",
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("token", value),
};

/** The cluster's answer to a request that it would not carry out. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** A template tag for paths, in which each value stays one part. @param {TemplateStringsArray} fixed @param {...string} parts */
export const path = (fixed, ...parts) => String.raw(fixed, ...parts.map(encodeURIComponent));

/** @param {string} target @param {RequestInit} init */
export async function request(target, init) {
  const headers = { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" };
  const response = await fetch(`v1${target}`, { ...init, headers, cache: "no-store" });
  if (response.ok) return response;
  /** @type {{detail?: string, errors?: {location: string, message: string}[]}} */
  const problem = await response.json().catch(() => ({}));
  const details = (problem.errors ?? []).map((e) => `${e.location}: ${e.message}`);
  throw new Refusal(response.status, [problem.detail ?? response.statusText, ...details].join("\n"));
}

/** @param {string} target */
export const read = (target) => request(target, { signal: AbortSignal.timeout(readPatience) });

/** @template T @param {string} target @returns {Promise<T>} */
export const get = async (target) => (await read(target)).json();

/**
 * Asks for a change, and asks again while the job is busy with another.
 * @template T @param {string} method @param {string} target @param {object} [body] @returns {Promise<T>}
 */
export async function change(method, target, body) {
  for (const end = Date.now() + busyPatience; ; await sleep(300)) {
    try {
      const response = await request(target, { method, body: body && JSON.stringify(body) });
      return JSON.parse((await response.text()) || "null");
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 423 && Date.now() < end)) throw error;
    }
  }
}
