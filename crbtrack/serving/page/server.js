// Asking the server. The token goes in a header: a cookie would reach every port of the host, and an address gets logged.

const PATIENCE_MS = 20000;

export class Refused extends Error {}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (text) => sessionStorage.setItem("token", text),
};

export async function get(path, query = {}) {
  const headers = token.get() ? { authorization: `Bearer ${token.get()}` } : {};
  const address = `api/${path}?${new URLSearchParams(query)}`;
  const response = await fetch(address, { headers, signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) throw new Refused();
  if (!response.ok && response.status !== 404) throw new Error(response.statusText);
  return response;
}

export const json = async (path, query) => (await get(path, query)).json();

// One request at a time, and none from a hidden tab. Returns a function that cuts the pause short.
export function poll(ask, everyMs, onError = () => {}) {
  let wake = () => {}, isWanted = false;
  (async () => {
    for (;;) {
      let pauseMs = everyMs;
      const began = performance.now();
      isWanted = false;
      try {
        if (!document.hidden) await ask();
      } catch (error) {
        onError(error);
        pauseMs = 1000;
      }
      await new Promise((resolve) => setTimeout((wake = resolve), isWanted ? 0 : pauseMs - (performance.now() - began)));
    }
  })();
  return () => {
    isWanted = true;
    wake();
  };
}
