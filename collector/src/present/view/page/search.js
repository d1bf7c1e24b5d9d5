// What the search boxes accept.

/**
 * Matches the text as it stands, so `operator new[]` works, and also as a regular expression if it
 * is one. Case is ignored. Nothing typed gives `null`.
 * @param {string} typed
 * @returns {((name: string) => boolean) | null}
 */
export function matcher(typed) {
  const text = typed.trim().toLowerCase();
  if (text === "") return null;
  const contains = (/** @type {string} */ name) => name.toLowerCase().includes(text);
  try {
    const pattern = new RegExp(typed.trim(), "i");
    return (name) => contains(name) || pattern.test(name);
  } catch {
    return contains;
  }
}
