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

/** @param {number} seconds */
export function time(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.9995) return `${Number((seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0))} ms`;
  if (seconds < 59.995) return `${Number(seconds.toFixed(2))} s`;
  const whole = Math.round(seconds);
  const parts = [whole / 86_400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60];
  const words = parts.map((part, at) => (part >= 1 ? Math.floor(part) + "dhms"[at] : ""));
  return words.filter(Boolean).join(" ");
}
