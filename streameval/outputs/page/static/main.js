// The URL holds the whole view. This loads what it asks for, draws it, and keeps it fresh.
"use strict";

const REFRESH_MS = 2000;
const SHORT_TABLE = 8; // rows; the room left under them goes to the chart
const askedIn = (query) => Object.fromEntries([...new URLSearchParams(query)].filter(([, value]) => value));

let asked = askedIn(location.search);
let shown = null; // {summary, view, ...}, where `view` is `asked` with its blanks filled in
let loads = 0;
let timer = null;
let dragging = false;

// Until the reader chooses, the chart follows the top row, so a screen on a wall turns to a model in trouble.
function choose(rows, { symbol, model }) {
  if (symbol && model) return { symbol, model };
  const row = rows.find((row) => row.symbol === (symbol ?? row.symbol) && row.model === (model ?? row.model));
  return { symbol: row?.symbol ?? symbol, model: row?.model ?? model };
}

// A symbol implies its market. With nothing asked for, a market in trouble comes first.
function chooseMarket(markets, { symbol, market }) {
  return (
    markets.find(({ symbols }) => symbols.includes(symbol)) ??
    markets.find(({ name }) => name === market) ??
    markets.find(({ degraded_horizons }) => degraded_horizons.length > 0) ??
    markets[0]
  );
}

// `reuse` spares the daemon the parts that a click cannot have changed.
async function load(reuse) {
  const wanted = asked;
  const old = reuse ? shown : null;
  const overall = old?.summary ?? (await source.summary());
  const market = chooseMarket(overall.markets, wanted);
  if (!market) return { summary: overall, view: wanted, rows: [] };
  const summary = { ...overall, ...market };
  const window = market.windows.includes(wanted.window) ? wanted.window : market.window;
  const view = { horizon: market.horizon, ...wanted, window, market: overall.markets.length > 1 ? market.name : null };
  const unchanged = (...names) => old && names.every((name) => old.view[name] === view[name]);
  let { rows, missing } = old ?? {};
  if (!unchanged("market", "horizon", "window")) {
    const table = await source.table({ ...view, market: market.name });
    rows = table ? rowsOf(table.rows) : [];
    missing = (table?.total ?? 0) - rows.length;
  }
  const arranged = arrange(rows, view);
  Object.assign(view, choose(view.symbol ? rows : arranged, view));
  const same = unchanged("horizon", "window", "symbol", "model", "from", "to");
  const data = same ? old.data : view.symbol ? await source.symbol(view) : null;
  return { summary, view, rows, missing, arranged, data };
}

async function refresh(reuse = false) {
  clearTimeout(timer);
  const [ticket, began] = [++loads, performance.now()];
  const outcome = await load(reuse).then((loaded) => ({ loaded }), (error) => ({ error }));
  if (ticket !== loads) return;
  // A slow daemon or browser is asked less often.
  const again = () => (timer = setTimeout(() => document.hidden || refresh(), Math.max(REFRESH_MS, 3 * (performance.now() - began))));
  try {
    if (outcome.error) drawStatus(shown?.summary, outcome.error.name === "Error" ? outcome.error.message : "the daemon does not answer");
    else if (reuse || !dragging) draw(outcome.loaded);
  } finally {
    if (source.live) again();
  }
}

function draw(loaded) {
  const { summary, view, rows, missing, arranged, data } = (shown = loaded);
  document.documentElement.dataset.theme = view.theme ?? "";
  byId("welcome").hidden = summary.series > 0;
  byId("series").hidden = summary.series === 0;
  byId("symbol").hidden = summary.series === 0 || !view.symbol;
  byId("feed").hidden = false;
  document.body.classList.toggle("short", rows.length <= SHORT_TABLE);
  drawStatus(summary, null);
  drawFeed(summary);
  if (summary.series === 0) return drawWelcome(summary);
  drawChoices(summary, view);
  drawTable(summary, view, arranged, missing);
  if (!view.symbol) return;
  const first = !plotted;
  const listed = missing > 0 || rows.some((row) => row.symbol === view.symbol && row.model === view.model && row.pairs > 0);
  drawSymbol(summary, view, data, listed);
  if (first && plotted) listenToChart((zoom) => go(zoom, "replaceState"));
}

function drawChoices(summary, view) {
  const group = (name, title, options, marked, forgotten) =>
    el(
      "div",
      { class: "choice", role: "group", "aria-label": title },
      el("span", { class: "label" }, title),
      options.map((option) =>
        link(
          view,
          `${name} ${option}`,
          { [name]: option, page: null, ...forgotten },
          { "aria-current": option === view[name] && "true" },
          option,
          marked.includes(option) && el("span", { class: "bad", title: "Has degraded series" }, " ▲"),
        ),
      ),
    );
  const names = (markets) => markets.map(({ name }) => name);
  const troubled = summary.markets.filter(({ degraded_horizons }) => degraded_horizons.length > 0);
  const afresh = { symbol: null, model: null, horizon: null, window: null, ...WHOLE };
  fill(
    byId("choices"),
    view.market && group("market", "Market", names(summary.markets), names(troubled), afresh),
    group("horizon", "Horizon", summary.horizons, summary.degraded_horizons, {}),
    group("window", "Window", summary.windows, [], WHOLE),
  );
}

// What was on screen by default becomes the reader's choice, so that it stays put from here on.
function go(change, method = "pushState") {
  const { market, horizon, window, symbol, model } = shown?.summary.series && !("theme" in change) ? shown.view : {};
  const query = queryOf({ market, horizon, window, symbol, model, ...asked, ...change });
  // A report in a notebook's frame has no address of its own to change.
  if (!["about:", "blob:"].includes(location.protocol)) history[method](null, "", query);
  asked = askedIn(query);
  return refresh(true);
}

async function follow(event) {
  const { target } = event;
  const anchor = target.closest("a[data-change]") ?? target.closest("#table tbody tr")?.querySelector("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  await go(JSON.parse(anchor.dataset.change));
  if (anchor.matches(".pick, #worst a")) byId(anchor.matches(".pick") ? "title" : "chart").scrollIntoView({ block: "nearest" });
}

function press({ target }) {
  const button = target.closest("button");
  if (!button || !shown) return;
  const { curve, option, zoom } = button.dataset;
  if (button.id === "download") return downloadPairs(shown.view);
  if (button.id === "theme") {
    const dark = shown.view.theme ? shown.view.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    return go({ theme: dark ? "light" : "dark" }, "replaceState");
  }
  if (zoom) return go(movedZoom(...zoom.split(" ").map(Number)), "replaceState");
  if (option) chartOptions[option] = !chartOptions[option];
  if (curve && !chartOptions.hidden.delete(curve)) chartOptions.hidden.add(curve);
  draw(shown);
}

function followUrl() {
  asked = askedIn(location.search);
  byId("search").value = asked.search ?? "";
  refresh();
}

const redraw = () => shown && draw(shown);
document.addEventListener("click", follow);
document.addEventListener("click", press);
byId("search").addEventListener("input", ({ target }) => go({ search: target.value, page: null }, "replaceState"));
// Drawing in the middle of a drag would move the curves from under the pointer.
byId("chart").addEventListener("pointerdown", () => (dragging = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (dragging = false), true);
document.addEventListener("visibilitychange", () => source.live && !document.hidden && refresh());
addEventListener("popstate", followUrl);
addEventListener("resize", redraw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
followUrl();
