// The price axis. A power price can spike a hundredfold, which on a linear axis flattens all else.
"use strict";

const SPIKE = 6; // times the range that holds nine values in ten

function priceScale(values, mayCompress, most) {
  const sorted = Float64Array.from(values).sort();
  const quantile = (share) => sorted[Math.round(share * (sorted.length - 1))] ?? 0;
  const [low, centre, high, bulk] = [quantile(0), quantile(0.5), quantile(1), quantile(0.95) - quantile(0.05)];
  const spiky = bulk > 0 && high - low > SPIKE * bulk;
  const compressed = spiky && mayCompress;
  const knee = bulk / 3;
  const place = compressed ? (value) => Math.asinh((value - centre) / knee) : (value) => value;
  const value = compressed ? (at) => centre + knee * Math.sinh(at) : (at) => at;

  const height = place(high) - place(low) || Math.abs(centre) / 50 || 1;
  const range = [place(low) - height * 0.06, place(high) + height * 0.08];
  const room = (range[1] - range[0]) / most;
  const ticks = new Map();
  for (let count = 0; count <= most; count++) {
    const at = range[0] + count * room;
    const [below, above] = [value(at - room / 2), value(at + room / 2)];
    const step = roundAbove(compressed ? (above - below) / 3 : room);
    const tick = below <= 0 && above > 0 ? 0 : Math.round(value(at) / step) * step;
    ticks.set(place(tick), fixed(tick, decimalsFor(step, 1)));
  }
  return {
    spiky,
    compressed,
    place: (price) => (price === null ? null : place(price)),
    axis: { range, tickvals: [...ticks.keys()], ticktext: [...ticks.values()] },
    decimals: neededDecimals(sorted, Math.max(decimalsFor(bulk || height, 4), 2)),
  };
}

// No more than the prices are quoted with.
function neededDecimals(values, most) {
  let decimals = 0;
  while (decimals < most && values.some((value) => Number(value.toFixed(decimals)) !== value)) decimals++;
  return decimals;
}

function roundAbove(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= size * (1 - 1e-9));
}
