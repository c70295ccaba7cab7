// Where the views come from: the daemon, or the report's own file.
"use strict";

function daemonSource() {
  async function get(name, parameters) {
    const response = await fetch(`api/page/${name}${queryOf(parameters)}`, { signal: AbortSignal.timeout(30_000) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  return {
    live: true,
    summary: () => get("summary", {}),
    table: ({ market, horizon, window }) => get("table", { market, horizon, window }),
    symbol: ({ horizon, window, symbol, model, from, to }) => get("symbol", { horizon, window, symbol, model, from, to }),
    hasPairs: () => true,
    pairsUrl: async ({ horizon, window, symbol }) => `api/pairs.csv${queryOf({ horizon, window, symbol })}`,
  };
}

function reportSource(embedded) {
  const parts = new Map(embedded.map(([key, packed]) => [JSON.stringify(key), packed]));
  const latest = new Map();

  function unpack(key) {
    const packed = parts.get(JSON.stringify(key));
    if (!packed) return new Response("null");
    const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
  }
  function get(...key) {
    const text = JSON.stringify(key);
    if (latest.get(key[0])?.text !== text) latest.set(key[0], { text, view: unpack(key).json() });
    return latest.get(key[0]).view;
  }
  const pairsKey = ({ horizon, window, symbol }) => ["pairs.csv", horizon, window, symbol];
  return {
    live: false,
    summary: () => get("summary"),
    table: ({ market, horizon, window }) => get("table", market, horizon, window),
    symbol: ({ horizon, window, symbol }) => get("symbol", horizon, window, symbol),
    hasPairs: (view) => parts.has(JSON.stringify(pairsKey(view))),
    pairsUrl: async (view) => URL.createObjectURL(await unpack(pairsKey(view)).blob()),
  };
}

const source = byId("embedded") ? reportSource(JSON.parse(byId("embedded").textContent)) : daemonSource();
