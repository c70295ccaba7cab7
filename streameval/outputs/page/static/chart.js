// The curves of one symbol. The legend is ours, not Plotly's: it takes the keyboard, shows names as text,
// and doubles as the readout under the pointer.
"use strict";

const DASHES = ["5px,3px", "2px,2px", "9px,3px,2px,3px", "11px,4px"];
const MARKERS = ["circle", "square", "diamond", "triangle-up", "x", "cross", "star", "triangle-down"];
const PIXELS_A_TURN = 7;
const PLOT_CONFIG = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };

const chartOptions = { hidden: new Set(), turns: true, compress: true };
let plotted = null; // what the pointer's handlers need of the last drawing

const modelColour = (at) => colour(`model-${at % 8}`);
const modelDash = (at) => DASHES[(at + (at >> 3)) % DASHES.length];

function baseLayout(node) {
  const axis = { gridcolor: colour("grid"), zeroline: false, automargin: true, tickangle: 0 };
  return {
    width: node.clientWidth,
    height: node.clientHeight,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(node).fontFamily, size: 12, color: colour("muted") },
    showlegend: false,
    xaxis: axis,
    yaxis: { ...axis, fixedrange: true, side: "right", ticklabelstandoff: 6 },
  };
}

// With a point beyond each edge, so that the line reaches it.
function within({ time, value }, start, end) {
  const [first, last] = [Math.max(countUpTo(time, start) - 1, 0), countUpTo(time, end - 1) + 1];
  return { time: time.slice(first, last), value: value.slice(first, last) };
}

function turnTraces(turns, modelInk, x, y) {
  const joined = turns.filter((turn) => turn.partner_time !== null);
  const links = {
    x: joined.flatMap((turn) => [x(turn.time), x(turn.partner_time), null]),
    y: joined.flatMap((turn) => [y(turn.value), y(turn.partner_value), null]),
    mode: "lines",
    line: { color: colour("muted"), width: 1.2, dash: "2px,2px" },
  };
  const marks = [false, true].map((actual) => {
    const own = turns.filter((turn) => turn.actual === actual);
    return {
      x: own.map((turn) => x(turn.time)),
      y: own.map((turn) => y(turn.value)),
      mode: "markers",
      marker: {
        symbol: own.map((turn) => (turn.peak ? "triangle-up" : "triangle-down")),
        size: actual ? 9 : 10,
        color: colour(actual ? "text" : "card"),
        line: { color: modelInk, width: actual ? 0 : 1.5 },
      },
    };
  });
  return [links, ...marks].map((trace) => ({ ...trace, hoverinfo: "skip" }));
}

// The chosen model's alarms shade the chart; each other model's are a strip along its top.
function alarmShapes(curves, [start, end], x) {
  const lasting = (curve) => rowsOf(curve.model.episodes).filter((episode) => episode.start <= end && (episode.end ?? end) >= start);
  const alarmed = curves.filter((curve) => curve.model && lasting(curve).length);
  return alarmed.flatMap((curve, lane) =>
    lasting(curve).map((episode) => {
      const [x0, x1] = [x(Math.max(episode.start, start)), x(Math.min(episode.end ?? end, end))];
      const band = { type: "rect", yref: "paper", x0, x1, line: { width: 0 }, layer: "below" };
      if (!curve.chosen) return { ...band, y0: 0.99 - lane * 0.014, y1: 1 - lane * 0.014, fillcolor: curve.line.color };
      const wide = x1 - x0 > (x(end) - x(start)) / 16;
      const label = { text: wide ? "▲ alarm" : "▲", textposition: "bottom left", font: { color: colour("bad") } };
      return { ...band, y0: 0, y1: 1, fillcolor: colour("alarm"), label };
    }),
  );
}

function drawChart(summary, view, data) {
  const node = byId("chart");
  const timeline = new Timeline(data);
  const margin = data.span[0] === data.span[1] ? SECOND : 0;
  const range = view.from ? [Number(view.from), Number(view.to)] : [data.span[0] - margin, data.span[1] + margin];
  const all = [
    { name: "Actual", key: "actual", ...within(data.actual.curve, ...range), line: { color: colour("text"), width: 2 } },
    ...data.models.map((model, at) => {
      const chosen = model.name === view.model;
      const line = { color: modelColour(at), width: chosen ? 2 : 1.2, dash: chosen ? "solid" : modelDash(at) };
      return { name: model.name, key: `model ${model.name}`, ...within(model.curve, ...range), line, model, chosen, at };
    }),
  ];
  const depth = (curve) => (curve.chosen ? 2 : curve.model ? 0 : 1);
  const curves = all.filter((curve) => !chartOptions.hidden.has(curve.key)).sort((a, b) => depth(a) - depth(b));
  const inRange = (time) => time >= range[0] && time <= range[1];
  const values = curves.flatMap((curve) => curve.value.filter((value, at) => value !== null && inRange(curve.time[at])));
  const scale = priceScale(values, chartOptions.compress, Math.round(node.clientHeight / 55));
  const [x, y] = [(time) => timeline.place(time), scale.place];

  const traces = curves.map((curve) => {
    // Dashes and thick lines blur a dense curve, and are slow to paint.
    const dense = curve.time.length > node.clientWidth;
    const alone = (at) => !present(curve.value[at - 1]) && !present(curve.value[at + 1]);
    const sizes = dense ? [] : curve.time.map((_, at) => (alone(at) ? 6 : 0));
    return {
      x: curve.time.map(x),
      y: curve.value.map(y),
      mode: sizes.some(Boolean) ? "lines+markers" : "lines",
      marker: { size: sizes, opacity: 1, line: { width: 0 } },
      line: dense ? { ...curve.line, width: curve.line.width / 2, dash: "solid" } : curve.line,
      opacity: !curve.model || (curve.chosen && !dense) ? 1 : 0.7,
      hoverinfo: "none",
    };
  });
  const chosen = curves.find((curve) => curve.chosen);
  const turns = chosen?.model.turns && rowsOf(chosen.model.turns).filter((turn) => inRange(turn.time));
  const crowded = Boolean(chosen) && (!turns || turns.length > node.clientWidth / PIXELS_A_TURN);
  const marked = chosen && !crowded && chartOptions.turns;
  if (marked) traces.push(...turnTraces(turns, chosen.line.color, x, y));

  const folds = data.gaps.filter((gap) => gap.some(inRange));
  const foldLines = (folds.length > node.clientWidth / 12 ? [] : folds).map(([start, end]) => {
    const middle = x((start + end) / 2);
    return { type: "line", yref: "paper", x0: middle, x1: middle, y0: 0, y1: 1, line: { color: colour("muted"), width: 1, dash: "4px,4px" } };
  });
  const layout = baseLayout(node);
  const ticks = timeline.ticks(...range, Math.max(node.clientWidth / 100, 3), summary.timezone);
  const spike = { showspikes: true, spikemode: "across", spikethickness: -2, spikedash: "solid", spikecolor: colour("muted") };
  Plotly.react(
    node,
    traces,
    {
      ...layout,
      margin: { l: 4, r: 50, t: 4, b: 38 },
      hovermode: "x",
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must still scroll the page
      xaxis: { ...layout.xaxis, ...ticks, ...spike, type: "linear", range: range.map(x) },
      yaxis: { ...layout.yaxis, ...scale.axis, type: "linear", zeroline: !scale.compressed, zerolinecolor: colour("line") },
      shapes: [...alarmShapes(curves, range, x), ...foldLines],
    },
    PLOT_CONFIG,
  );
  const hovered = plotted?.hovered;
  plotted = { timeline, range, all, data, scale, zone: summary.timezone, hovered };
  drawLegend();

  const thinned = all.some((curve) => (curve.model ?? data.actual).thinned);
  const remarks = [
    `Times in ${summary.timezone}.`,
    marked && "Turns: ▲▼ actual, △▽ forecast, joined to partners.",
    crowded && chartOptions.turns && (turns || source.live ? "Zoom in to see turning points." : "Too many turning points to include."),
    curves.some((curve) => !curve.chosen && alarmShapes([curve], range, x).length) && "Strips at the top are other models' alarms.",
    folds.length > 0 && `${counted(folds.length, "gap")} folded.`,
    scale.compressed && "The scale is compressed to fit spikes.",
    thinned && `Thinned, keeping highs and lows${source.live ? "; zoom in for every pair" : ""}.`,
    data.undrawn > 0 && `${counted(data.undrawn, "more model")} not drawn.`,
  ];
  fill(byId("caption"), remarks.filter(Boolean).join(" "));
  drawTools(view, scale);
}

function drawLegend() {
  const { all, range, data, scale, zone, hovered } = plotted;
  const time = hovered ?? all[0].time[countUpTo(all[0].time, range[1]) - 1];
  const entries = all.map((curve) => {
    const at = curve.time.indexOf(time);
    const pattern = curve.chosen || !curve.model ? "solid" : `dash-${DASHES.indexOf(curve.line.dash)}`;
    return el(
      "button",
      { type: "button", "data-key": curve.key, "data-curve": curve.key, "aria-pressed": `${!chartOptions.hidden.has(curve.key)}` },
      el("i", { class: `sample ${pattern} ${curve.model ? `model-${curve.at % 8}` : ""}` }),
      el("span", { class: classes({ name: true, strong: curve.chosen }) }, curve.name),
      el("span", { class: "reading" }, at < 0 ? NONE : fixed(curve.value[at], scale.decimals)),
    );
  });
  fill(byId("legend"), entries, el("span", { class: "aside when" }, present(time) && timeText(time, zone, data.step)));
}

function drawTools(view, scale) {
  const toggle = (option, label) =>
    el("button", { type: "button", class: "button", "data-key": option, "data-option": option, "aria-pressed": `${chartOptions[option]}` }, label);
  const zoom = (label, sign, shift, factor) =>
    el("button", { type: "button", class: "button", "data-key": label, "data-zoom": `${shift} ${factor}`, "aria-label": label, title: label }, sign);
  fill(
    byId("tools"),
    scale.spiky && toggle("compress", "Compress spikes"),
    toggle("turns", "Turns"),
    zoom("Earlier", "←", -0.4, 1),
    zoom("Zoom in", "+", 0, 0.5),
    zoom("Zoom out", "−", 0, 2),
    zoom("Later", "→", 0.4, 1),
    link(view, "whole", WHOLE, { class: "button", "aria-disabled": !view.from }, "Whole window"),
  );
}

// The zoom that is `factor` times as wide, and moved by `shift` widths, without leaving the data.
function movedZoom(shift, factor) {
  const [left, right] = plotted.range.map((time) => plotted.timeline.place(time));
  return zoomAround((left + right) / 2 + shift * (right - left), (right - left) * factor);
}

function zoomAround(middle, width) {
  const { timeline, data } = plotted;
  const whole = timeline.place(data.span[1]);
  if (width >= whole) return WHOLE;
  const left = Math.min(Math.max(middle - width / 2, 0), whole - width);
  return { from: timeline.time(left), to: Math.max(timeline.time(left + width), timeline.time(left) + 1) };
}

function listenToChart(onZoom) {
  const node = byId("chart");
  const hover = (time) => {
    plotted.hovered = time;
    drawLegend();
  };
  node.on("plotly_hover", ({ points }) => hover(plotted.timeline.time(points[0].x)));
  node.on("plotly_unhover", () => hover(null));
  node.on("plotly_doubleclick", () => onZoom(WHOLE));
  node.on("plotly_relayout", ({ "xaxis.range[0]": left, "xaxis.range[1]": right }) => {
    if (present(left) && present(right)) onZoom(zoomAround((left + right) / 2, right - left));
  });
}
