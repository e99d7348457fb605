// What the browser keeps between visits, and shares between its tabs.

// One origin may serve several bots, each under its own prefix.
const SCOPE = `${new URL(".", location.href).pathname} `;
const RECEIPT = `${SCOPE}receipt `;
// Where site data is blocked or full, things last as long as the page.
const unsaved = new Map();

function orElse(stored, fallback = () => {}) {
  try {
    return stored();
  } catch {
    return fallback();
  }
}

const read = (key) => unsaved.get(key) ?? orElse(() => localStorage.getItem(key)) ?? "";
const write = (key, value) =>
  orElse(
    () => localStorage.setItem(key, value),
    () => unsaved.set(key, value),
  );

export const setting = (name) => read(SCOPE + name);
export const saveSetting = (name, value) => write(SCOPE + name, value);

// What the operator finds this browser's calls by, to erase them.
export function browserId() {
  const random = [...crypto.getRandomValues(new Uint8Array(6))];
  const fresh = random.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  if (!/^\w{12}$/.test(read("user"))) write("user", fresh);
  return read("user");
}

// Each recorded call has a receipt, which can erase it. With a key each, tabs cannot lose any.
export function receipts() {
  const keys = [...unsaved.keys(), ...(orElse(() => Object.keys(localStorage)) ?? [])];
  return keys.filter((key) => key.startsWith(RECEIPT)).map((key) => key.slice(RECEIPT.length));
}

export const keepReceipt = (receipt) => write(RECEIPT + receipt, "");

export function dropReceipt(receipt) {
  unsaved.delete(RECEIPT + receipt);
  orElse(() => localStorage.removeItem(RECEIPT + receipt));
}

// `changed` is given the receipt that the other tab has dropped, if that is what it did.
export function watchOtherTabs(changed) {
  addEventListener("storage", ({ key, newValue }) => {
    changed(key?.startsWith(RECEIPT) && newValue === null ? key.slice(RECEIPT.length) : undefined);
  });
}
