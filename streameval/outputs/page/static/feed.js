// The state of the feed, the account of the input, and what to do while there is no data.
"use strict";

const SHOWN_REFUSALS = 10;

function drawStatus(summary, failure) {
  const badge = (tone, text) => el("span", { class: `badge ${tone}` }, text);
  const feed = summary?.feed;
  const warnings = summary?.notes.filter((note) => note.warning).length;
  document.body.classList.toggle("stale", Boolean(failure));
  document.title = `${summary?.degraded ? `▲ ${summary.degraded} degraded · ` : ""}streameval`;
  fill(
    byId("status"),
    failure ? badge("bad", `✗ Not updating: ${failure}`)
    : !feed ? badge("plain", "Report")
    : feed.problem || !feed.connected ? badge("bad", "✗ Not receiving")
    : badge("good", "● Live"),
    summary?.degraded > 0 && badge("bad", `▲ ${fixed(summary.degraded, 0)} of ${fixed(summary.series, 0)} series degraded`),
    warnings > 0 && el("a", { class: "badge warn", href: "#feed" }, `! ${counted(warnings, "warning")} about the input`),
  );
}

function drawWelcome({ feed, samples, account }) {
  const code = (lines) => el("pre", { tabindex: 0 }, lines.join("\n"));
  const arrived = account.accepted.price > 0 || account.accepted.forecast > 0;
  fill(
    byId("welcome"),
    el("h2", {}, arrived ? "No forecast has met its price yet" : feed ? "Waiting for prices and forecasts" : "Nothing to score"),
    feed && [
      el("p", {}, "Figures appear here as soon as a forecast has its actual price. These topics are watched on ", el("code", {}, feed.broker), ":"),
      code(feed.topics),
      el("p", {}, "To try it, send a price, a forecast, and the price that scores it:"),
      code(samples),
      el("p", { class: "aside" }, "Add your login and TLS options if the broker needs them. For a simulated market, run ", el("code", {}, "streameval demo"), "."),
    ],
  );
}

function drawFeed({ feed, account, notes, refusals = [], omissions = [] }) {
  const rate = (perSecond) => (perSecond >= 10 ? fixed(perSecond, 0) : significant(perSecond, 2));
  const facts = [
    ...(feed ? [["Messages/s", rate(feed.message_rate)], ["Records/s", rate(feed.record_rate)], ["Backlog", fixed(feed.backlog, 0)]] : []),
    ["Pending", fixed(account.pending, 0)],
    ["Unmatched", fixed(account.unmatched, 0)],
    ...(feed ? [["Held", fixed(account.held, 0)]] : []),
  ];
  const remark = (text, warning) => el("li", { class: classes({ warning }) }, text);
  fill(
    byId("feed"),
    el(
      "div",
      { class: "heading" },
      el("h2", {}, feed ? "Feed" : "Input"),
      feed && el("p", { class: "aside" }, `${feed.connected ? "connected" : "not connected"} to ${feed.broker}`),
    ),
    el("div", { class: "facts" }, facts.map(([label, value]) => el("div", {}, el("span", { class: "label" }, label), el("b", {}, value)))),
    el(
      "ul",
      {},
      Boolean(feed?.problem) && remark(feed.problem, true),
      notes.map((note) => remark(note.text, note.warning)),
      omissions.map((text) => remark(text, false)),
    ),
    refusals.length > 0 && [el("h3", {}, "Latest refusals"), el("div", { class: "scroller" }, refusalTable(refusals))],
  );
}

function refusalTable(refusals) {
  const rows = refusals.slice(0, SHOWN_REFUSALS).map(({ count, kind, reason, where, cause, remedy }) =>
    el("tr", {}, el("td", {}, counted(count, kind), el("br", {}), el("code", {}, reason)), [where, cause, remedy || NONE].map((text) => el("td", {}, text))),
  );
  const headings = ["Refused", "Topic", "Cause", "To mend it"].map((title) => el("th", { scope: "col" }, title));
  return el("table", { id: "refusals" }, el("thead", {}, el("tr", {}, headings)), el("tbody", {}, rows));
}
