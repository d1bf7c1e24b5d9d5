// What the page keeps while it changes from one part to another. A browser may refuse to keep it.

/**
 * @param {string} key
 * @param {string} value
 */
export function remember(key, value) {
  try {
    sessionStorage.setItem(`heaptrace ${key}`, value);
  } catch {
    // The next part then opens as the first one did.
  }
}

/** @param {string} key */
export function recall(key) {
  try {
    return sessionStorage.getItem(`heaptrace ${key}`);
  } catch {
    return null;
  }
}
