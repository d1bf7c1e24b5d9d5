// Numbers as people read them.

/**
 * Rounds as `terminal/units.rs` does.
 * @param {number} value
 * @param {number} base
 * @param {string[]} units
 */
function scaled(value, base, units) {
  let unit = 0;
  for (; value >= (unit ? 999.5 : base) && unit < units.length - 1; unit++) value /= base;
  const decimals = unit === 0 || value >= 99.95 ? 0 : 1;
  return value.toFixed(decimals) + units[unit];
}

/** @param {number} value */
export function bytes(value) {
  return scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB", " PiB"]);
}

/**
 * For values that are known to be round.
 * @param {number} value
 */
export function roundBytes(value) {
  return bytes(value).replace(".0 ", " ");
}

/** @param {number} value */
export function exact(value) {
  return value.toLocaleString("en-US");
}

/** @param {number} value */
export function count(value) {
  return value < 100_000 ? exact(value) : scaled(value, 1000, ["", "k", "M", "G", "T"]);
}

/**
 * For an estimate, whose last digits mean nothing.
 * @param {number} value
 */
export function roughCount(value) {
  return scaled(value, 1000, ["", "k", "M", "G", "T"]);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  const share = (100 * part) / (whole || 1);
  if (part > 0 && share < 0.1) return "<0.1%";
  if (part < whole && share > 99.9) return ">99.9%";
  return `${Number(share.toFixed(1))}%`;
}

/**
 * @param {number} seconds
 * @param {number} step How near another time may be that must not read the same.
 */
export function time(seconds, step = Infinity) {
  if (seconds === 0) return "0";
  const usual = seconds < 0.01 ? 4 : seconds < 1 ? 3 : seconds < 60 ? 2 : 0;
  const decimals = Math.min(9, Math.max(usual, Math.ceil(-Math.log10(step / 10))));
  const value = Number(seconds.toFixed(decimals));
  if (value < 1) return `${Number((value * 1000).toFixed(6))} ms`;
  if (value < 60) return `${value} s`;
  const larger = [value / 86_400, (value / 3600) % 24, (value / 60) % 60].map(Math.floor);
  const parts = [...larger, Number((value % 60).toFixed(decimals))];
  return parts.flatMap((part, at) => (part > 0 ? [part + "dhms"[at]] : [])).join(" ");
}
