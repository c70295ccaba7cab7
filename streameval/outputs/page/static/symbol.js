// The chosen symbol: its heading, the chosen model's figures, and the worst errors.
"use strict";

function drawSymbol(summary, view, data, listed) {
  const row = data && rowsOf(data.rows).find(({ model }) => model === view.model);
  const model = data?.models.find(({ name }) => name === view.model);
  const scope = `horizon ${view.horizon}, ${windowText(view.window)}`;
  const absence = listed && !source.live ? "was left out to keep this report small" : "has no pairs";
  fill(
    byId("title"),
    el("h2", {}, el("span", { class: "name" }, view.symbol), " ", el("span", { class: "name model" }, view.model)),
    row?.alarms && alarmBadge(row),
    el("p", { class: "aside grow" }, model ? `${counted(row.pairs, "pair")}, ${scope}` : `This series ${absence} (${scope}).`),
    data && source.hasPairs(view) && el("button", { type: "button", class: "button", id: "download", "data-key": "download" }, "Download pairs"),
  );
  byId("plotted").hidden = byId("details").hidden = !data;
  if (!data) return;
  fill(byId("tiles"), model && summary.figures.filter(({ key }) => key !== "benchmark_ds").map((figure) => tile(summary, figure, row, data.benchmarks[row.benchmark])));
  fill(byId("verdict"), model && verdict(row));
  drawChart(summary, view, data);
  drawHorizons(summary, view, data);
  drawWorst(summary, view, data, model);
}

function windowText(window) {
  if (window === "all" || window === "today") return window === "all" ? "all data" : window;
  return /^\d+$/.test(window) ? `last ${window} pairs` : `last ${window}`;
}

function tile(summary, figure, row, benchmarkName) {
  const benchmark = figure.key === "ds" && summary.figures.find(({ key }) => key === "benchmark_ds");
  return el(
    "div",
    { class: "tile", title: figure.help },
    el("span", { class: "label" }, figure.title),
    el("b", {}, figureValue(summary, figure, row)),
    benchmark && benchmarkName && el("span", { class: "aside" }, `${benchmarkName}: `, figureValue(summary, benchmark, row)),
  );
}

function verdict(row) {
  const { relative_mae_low: low, relative_mae_high: high, dm_p_value: p } = row;
  const chance = p === null ? "" : `, Diebold-Mariano ${p < 0.001 ? "p < 0.001" : `p = ${fixed(p, 3)}`}`;
  const evidence = low !== null && high !== null && ` Relative MAE ${fixed(low, 2)} to ${fixed(high, 2)} (95% interval)${chance}.`;
  return [row.verdict && [verdictBadge(row), " "], row.verdict_note, evidence && el("span", { class: "aside" }, evidence)];
}

function drawWorst(summary, view, data, model) {
  const { timeline, scale } = plotted;
  const price = (value) => el("td", { class: "number" }, fixed(value, scale.decimals));
  const rows = (model ? rowsOf(model.worst) : []).map(({ target, forecast: value, actual }) => {
    const around = zoomAround(timeline.place(target), 40 * data.step || Infinity);
    const when = timeText(target, summary.timezone, data.step);
    return el(
      "tr",
      {},
      el("td", {}, link(view, `worst ${target}`, around, { title: "Zoom to this time" }, when)),
      price(value),
      price(actual),
      el("td", { class: "number strong" }, value > actual && "+", fixed(value - actual, scale.decimals)),
    );
  });
  const headings = ["Target", "Forecast", "Actual", "Error"].map((title, at) => el("th", { scope: "col", class: at > 0 && "number" }, title));
  fill(
    byId("worst"),
    el("div", { class: "heading" }, el("h3", {}, "Worst errors"), el("p", { class: "aside name" }, view.model)),
    el("div", { class: "scroller" }, el("table", {}, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows))),
  );
}

async function downloadPairs(view) {
  const name = [view.symbol, view.horizon, view.window].join("-").replace(/[^\p{L}\p{N}-]+/gu, "_");
  el("a", { href: await source.pairsUrl(view), download: `pairs-${name}.csv` }).click();
}
