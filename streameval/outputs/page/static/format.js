// Numbers and times as the reader sees them.
"use strict";

const NONE = "–";
const numberFormats = new Map();

function fixed(value, decimals) {
  if (!numberFormats.has(decimals)) {
    const options = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay: "negative" };
    numberFormats.set(decimals, new Intl.NumberFormat("en-US", options));
  }
  return numberFormats.get(decimals).format(value).replace("-", "−");
}

// How many decimals show `digits` digits of a number of this size.
function decimalsFor(size, digits) {
  return size ? Math.min(Math.max(digits - 1 - Math.floor(Math.log10(Math.abs(size))), 0), 18) : 0;
}

function significant(value, digits, leastDecimals = 0) {
  const size = Math.abs(value);
  if (size && (size < 1e-6 || size >= 1e9)) return value.toExponential(digits - 1);
  return fixed(value, Math.max(decimalsFor(size, digits), size < 1000 ? leastDecimals : 0));
}

const counted = (count, one, many = `${one}s`) => `${fixed(count, 0)} ${count === 1 ? one : many}`;

function figureText(figure, value) {
  if (value === null) return NONE;
  if (figure.unit === "share") return `${significant(value * 100, 2, 1)}%`;
  return significant(value, 3, 2);
}

const zoneFormats = new Map();

// How far the zone's clocks are ahead of UTC at that time, in milliseconds.
function zoneOffset(time, timeZone) {
  if (!zoneFormats.has(timeZone)) {
    zoneFormats.set(timeZone, new Intl.DateTimeFormat("en-US", { timeZone, timeZoneName: "longOffset" }));
  }
  const [, sign, hours, minutes] = zoneFormats.get(timeZone).format(time).match(/GMT([+-])(\d+):(\d+)/) ?? [0, "+", 0, 0];
  return (sign === "-" ? -1 : 1) * (hours * 60 + Number(minutes)) * 60_000;
}

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");

function timeParts(time, timeZone) {
  const local = new Date(time + zoneOffset(time, timeZone));
  const clock = local.toISOString().slice(11, 23);
  const month = MONTHS[local.getUTCMonth()];
  return { year: `${local.getUTCFullYear()}`, month, day: `${local.getUTCDate()} ${month}`, clock };
}

const clockText = (clock, step) => clock.slice(0, step < 1000 ? 12 : step < 60_000 ? 8 : 5);

// As finely as tells apart times that are `step` apart.
function timeText(time, timeZone, step) {
  const { year, day, clock } = timeParts(time, timeZone);
  return `${day} ${year} ${clockText(clock, time % 60_000 ? Math.min(step || 1000, 1000) : step || 60_000)}`;
}
