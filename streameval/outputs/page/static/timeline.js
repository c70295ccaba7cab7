// The time axis, with its gaps folded. Plotly's own range breaks cost points × gaps, and crowd the labels.
"use strict";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14].map((count) => count * DAY),
];
const MONTH = 30 * DAY;

// The number of sorted values that are at most `value`.
function countUpTo(sorted, value) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// The line through the knots, which carries on at a slope of 1 beyond them.
function interpolate(from, to, value) {
  const at = Math.max(countUpTo(from, value) - 1, 0);
  const inside = value >= from[0] && at + 1 < from.length;
  return to[at] + (value - from[at]) * (inside ? (to[at + 1] - to[at]) / (from[at + 1] - from[at]) : 1);
}

// The round local times from `start` to `end`. Steps of a month or more follow the calendar.
function roundTimes(start, end, step, zone) {
  const times = [];
  const offset = zoneOffset(start, zone);
  const first = new Date(start + offset);
  const monday = 4 * DAY;
  for (let count = 0; ; count++) {
    const local =
      step >= MONTH
        ? Date.UTC(first.getUTCFullYear(), (count * step) / MONTH)
        : (Math.floor((first - monday) / step) + count) * step + monday;
    const time = local - (step > HOUR ? zoneOffset(local - offset, zone) : offset);
    if (time > end) return times;
    if (time >= start) times.push(time);
  }
}

class Timeline {
  constructor({ span, step, gaps }) {
    this.gaps = gaps;
    this.times = [span[0]];
    this.places = [0];
    for (const [start, end] of gaps) {
      const place = this.places.at(-1) + start - this.times.at(-1);
      this.times.push(start, end);
      this.places.push(place, place + Math.max(2 * step, 1));
    }
  }

  place(time) {
    return interpolate(this.times, this.places, time);
  }

  time(place) {
    return Math.round(interpolate(this.places, this.times, place));
  }

  ticks(start, end, most, zone) {
    const room = (this.place(end) - this.place(start)) / most;
    const months = [1, 2, 3, 6, 12].find((count) => count * MONTH >= room) ?? 12 * Math.ceil(room / (12 * MONTH));
    const step = TICK_STEPS.find((length) => length >= room) ?? months * MONTH;
    const edges = [start, ...this.gaps.flat().filter((edge) => edge > start && edge < end), end];
    const folded = (time) => this.gaps.some(([from, to]) => time > from && time < to);
    // Days and months often begin while the market is shut; such a tick moves to the next opening.
    const opening = (time) => this.gaps.find(([from, to]) => time > from && time < to)?.[1] ?? time;
    const candidates =
      step >= DAY
        ? roundTimes(start, end, step, zone).map(opening)
        : edges.slice(1).flatMap((edge, at) => {
            const from = edges[at];
            return folded((from + edge) / 2) ? [] : [...(at ? [from] : []), ...roundTimes(from, edge, step, zone)];
          });

    // Of two labels that would touch, an opening wins.
    const openings = new Set(step < DAY ? this.gaps.map(([, to]) => to) : []);
    const kept = [];
    for (const time of candidates) {
      if (!kept.length || this.place(time) - this.place(kept.at(-1)) >= room * 0.7) kept.push(time);
      else if (openings.has(time) && !openings.has(kept.at(-1))) kept.splice(-1, 1, time);
    }

    const ticks = { tickvals: [], ticktext: [] };
    let context = null;
    for (const time of kept) {
      const { year, month, day, clock } = timeParts(time, zone);
      const [label, under] = step < DAY ? [clockText(clock, step), day] : [step < MONTH ? day : month, year];
      ticks.tickvals.push(this.place(time));
      ticks.ticktext.push(under === context ? label : `${label}<br>${under}`);
      context = under;
    }
    return ticks;
  }
}
