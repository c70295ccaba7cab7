// The table of symbols and models: searched, sorted and paged here, so that a report does the same.
"use strict";

const PAGE_ROWS = 20;
const DEGRADED = 0; // a row's rank; 1 is degraded at another horizon
const WHOLE = { from: null, to: null };
const collator = new Intl.Collator("en", { numeric: true });

function arrange(rows, view) {
  const words = (view.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const found = rows.filter((row) => words.every((word) => `${row.symbol} ${row.model}`.toLowerCase().includes(word)));
  if (!view.sort) return found;
  const sign = view.order === "descending" ? -1 : 1;
  const compare = view.sort === "symbol" || view.sort === "model" ? collator.compare : (a, b) => a - b;
  return found.sort((a, b) => {
    const [first, second] = [a[view.sort], b[view.sort]];
    const undefinedLast = (first === null) - (second === null);
    return a.rank - b.rank || undefinedLast || sign * compare(first, second);
  });
}

function figureValue(summary, figure, row) {
  const count = figure.rests_on && row[figure.key] !== null ? row[figure.rests_on] : Infinity;
  const text = figureText(figure, row[figure.key]);
  const tone = figure.key === "relative_mae" && classes({ good: row.verdict === "better", bad: row.verdict === "worse" });
  if (count >= summary.few) return el("span", { class: tone }, text);
  return el("span", { class: "few", title: `Rests on only ${count} ${figure.rests_on}` }, text);
}

function verdictBadge({ verdict }) {
  const tone = { better: "good", worse: "bad", not_prices: "warn", unproven: "plain" }[verdict];
  return el("span", { class: tone ? `badge ${tone}` : "aside" }, verdict?.replace("_", " ") ?? NONE);
}

function alarmBadge(row) {
  if (row.rank === DEGRADED) return el("span", { class: "badge bad" }, "▲ degraded");
  if (row.alarms) return el("span", { class: "badge warn", title: `Degraded at ${row.alarms.join(", ")}` }, `△ at ${row.alarms[0]}`);
  if (row.level === null) return el("span", { class: "aside", title: "Too little past for the alarm to judge" }, "learning");
  return el("span", { class: "aside" }, "steady");
}

function sortHeading(view, key, title, help, numeric) {
  const order = view.sort === key ? (view.order ?? "ascending") : null;
  const change = { sort: key, order: order === "ascending" ? "descending" : "ascending", page: null };
  const arrow = order && (order === "ascending" ? " ↑" : " ↓");
  return el(
    "th",
    { scope: "col", class: classes({ number: numeric }), "aria-sort": order },
    link(view, `sort ${key}`, change, { title: help }, title.replace("-", "\u2011"), arrow),
  );
}

function seriesRow(summary, view, row, repeated) {
  const chosen = row.symbol === view.symbol && row.model === view.model;
  const change = { symbol: row.symbol, model: row.model, ...(row.symbol === view.symbol ? {} : WHOLE) };
  const attributes = { "aria-current": chosen && "true", "aria-label": `${row.model} on ${row.symbol}`, class: "pick" };
  return el(
    "tr",
    { class: classes({ chosen, repeated, degraded: row.rank === DEGRADED }) },
    el("td", { class: "name", title: row.symbol }, row.symbol),
    el("td", { class: "name", title: row.model }, link(view, JSON.stringify([row.symbol, row.model]), change, attributes, row.model)),
    el("td", {}, alarmBadge(row)),
    el("td", { class: "verdict" }, verdictBadge(row)),
    summary.figures.map((figure) => el("td", { class: `number ${figure.key}` }, figureValue(summary, figure, row))),
    el("td", { class: "number pairs" }, fixed(row.pairs, 0)),
  );
}

// With no page in the URL, it is the one that holds the chosen series.
function pageOf(view, rows) {
  const chosen = view.sort || view.search ? 0 : rows.findIndex((row) => row.symbol === view.symbol && row.model === view.model);
  const wanted = Number(view.page) || Math.floor(chosen / PAGE_ROWS) + 1;
  return Math.max(Math.min(wanted, Math.ceil(rows.length / PAGE_ROWS)), 1);
}

function drawTable(summary, view, rows, missing) {
  const page = pageOf(view, rows);
  const start = (page - 1) * PAGE_ROWS;
  const shown = rows.slice(start, start + PAGE_ROWS);
  const headings = [
    sortHeading(view, "symbol", "Symbol"),
    sortHeading(view, "model", "Model"),
    el("th", { scope: "col" }, "Alarm"),
    el("th", { scope: "col" }, "Verdict"),
    summary.figures.map((figure) => sortHeading(view, figure.key, figure.title, figure.help, true)),
    sortHeading(view, "pairs", "Pairs", "Forecasts in the window that have their actual", true),
  ];
  const nothing = el("td", { colspan: headings.flat().length, class: "aside" }, view.search ? "Nothing matches." : "No series at this horizon.");
  const body = shown.map((row, at) => seriesRow(summary, view, row, row.symbol === shown[at - 1]?.symbol));
  fill(byId("table"), el("thead", {}, el("tr", {}, headings)), el("tbody", {}, body.length ? body : el("tr", {}, nothing)));

  const turn = (to, label, sign, possible) =>
    link(view, label, { page: possible ? to : page }, { class: "button", "aria-label": label, "aria-disabled": !possible }, sign);
  const range = rows.length > PAGE_ROWS ? `${fixed(start + 1, 0)}–${fixed(start + shown.length, 0)} of ` : "";
  fill(
    byId("pager"),
    el("span", { class: "aside" }, `${range}${fixed(rows.length, 0)} series at this horizon`, missing > 0 && `; ${fixed(missing, 0)} left out`),
    rows.length > PAGE_ROWS && [
      turn(page - 1, "Previous page", "‹", page > 1),
      turn(page + 1, "Next page", "›", start + PAGE_ROWS < rows.length),
    ],
  );
  fill(
    byId("glossary"),
    summary.figures.map((figure) => [el("dt", {}, figure.title), el("dd", {}, figure.help)]),
    el("dt", {}, "Verdict"),
    el("dd", {}, "Better or worse than the benchmark by more than luck, or else unproven. Choose a row to see which benchmark, and why."),
    el("dt", {}, "Alarm"),
    el("dd", {}, "Degraded: significantly worse, against the benchmark, than the series' own past."),
    el("dt", {}, el("span", { class: "few" }, "50.0%")),
    el("dd", {}, `A share that rests on under ${summary.few} observations.`),
  );
}
