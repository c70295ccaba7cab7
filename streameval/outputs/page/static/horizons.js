// Error by horizon: how fast each model's accuracy fades with the lead.
"use strict";

// Plotly reads tags, entities and %{...} in text, and turns a numeric entity back into its character.
const plotlyText = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);

function drawHorizons(summary, view, data) {
  const node = byId("horizons");
  const rows = rowsOf(data.by_horizon).filter((row) => row.mae !== null);
  const horizons = summary.horizons.filter((horizon) => rows.some((row) => row.horizon === horizon));
  // One horizon makes no line, so the models then stand side by side.
  const lines = horizons.length > 1;
  const labels = lines ? horizons : data.models.map(({ name }) => (name.length > 14 ? `${name.slice(0, 13)}…` : name));
  const traces = data.models.map(({ name }, at) => {
    const own = rows.filter((row) => row.model === name);
    // `latest` is no lead, so the line does not run on from it.
    const points = own.flatMap((row) => (row.horizon === "latest" ? [row, { ...row, mae: null }] : [row]));
    const chosen = name === view.model;
    const trace = {
      x: points.map((row) => (lines ? horizons.indexOf(row.horizon) : at)),
      y: points.map((row) => row.mae),
      hovertext: points.map((row) => row.mae !== null && `${plotlyText(name)}: ${significant(row.mae, 3)}`),
      hoverinfo: "text",
    };
    if (!lines) return { ...trace, type: "bar", width: 0.6, marker: { color: modelColour(at), opacity: chosen ? 1 : 0.6 } };
    return {
      ...trace,
      mode: "lines+markers",
      line: { color: modelColour(at), width: chosen ? 2.4 : 1.3, dash: chosen ? "solid" : modelDash(at) },
      marker: { symbol: MARKERS[at % MARKERS.length], size: chosen ? 9 : 7 },
    };
  });
  const layout = baseLayout(node);
  const crowded = labels.join("  ").length * 7 > node.clientWidth - 50;
  const ticks = { tickvals: labels.map((_, at) => at), ticktext: labels.map(plotlyText), tickangle: crowded ? -45 : 0 };
  Plotly.react(
    node,
    traces,
    {
      ...layout,
      margin: { l: 4, r: 44, t: 4, b: 24 },
      dragmode: false,
      barmode: "overlay",
      xaxis: { ...layout.xaxis, ...ticks, range: [-0.5, labels.length - 0.5], fixedrange: true, showgrid: false },
      yaxis: { ...layout.yaxis, rangemode: "tozero", exponentformat: "none", nticks: 6 },
    },
    PLOT_CONFIG,
  );
  const spoken = rows.filter((row) => row.model === view.model).map((row) => `${row.horizon}: ${significant(row.mae, 3)}`);
  node.setAttribute("aria-label", `Mean absolute error of ${view.model} by horizon. ${spoken.join(", ")}`);
}
