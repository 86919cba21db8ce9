// Asks the server.

import { decodeTree } from "./tree.js";

/** @param {SentLabel[]} sent @returns {Label[]} */
export function decodeLabels(sent) {
  return sent.map(([key, name, library, kind, isInlined]) => ({ key, name, library, kind, isInlined }));
}

/** Of what the server has written. @param {any} sent */
export function decodeAnswer(sent) {
  if (sent.error) throw new Error(sent.error);
  const labels = decodeLabels(sent.labels);
  return { ...sent, labels, root: sent.nodes && decodeTree(sent.nodes, labels, [0, 1]) };
}

/**
 * Keeps the last answer to each question.
 * @param {(question: keyof Answers, state: URLSearchParams) => Promise<any>} ask
 * @returns {Backend["ask"]}
 */
export function remembering(ask) {
  /** @type {Map<string, { state: string, answer: any }>} */
  const last = new Map();
  return async (question, state) => {
    if (last.get(question)?.state !== state.toString()) {
      last.set(question, { state: state.toString(), answer: await ask(question, state) });
    }
    return last.get(question)?.answer;
  };
}

/** @param {string} route @param {URLSearchParams} state */
export async function post(route, state) {
  const response = await fetch(route, { method: "POST", body: state }).catch(() => {
    throw new Error(
      "the server does not answer\nhelp: if `oxperf view` has ended, start it again and open its new address",
    );
  });
  if (response.ok) return response;
  throw new Error(response.status === 400 ? (await response.json()).error : await response.text());
}

/** @returns {Backend} */
export function serverBackend() {
  return {
    isLive: true,
    offers: () => true,
    ask: remembering(async (question, state) => decodeAnswer(await (await post(`ask/${question}`, state)).json())),
  };
}
