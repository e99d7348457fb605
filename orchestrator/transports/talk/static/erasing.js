// Erases calls by their receipts. It needs no open call.

import { dropReceipt } from "./saved.js";

const MAX_RECEIPTS = 500;
const PATIENCE_MS = 45000;

// Gives "" once the server has erased them all, or else the problem. A receipt is kept until then.
export async function erase(token, receipts) {
  for (let at = 0; at < receipts.length; at += MAX_RECEIPTS) {
    const batch = receipts.slice(at, at + MAX_RECEIPTS);
    const body = JSON.stringify({ token, receipts: batch });
    const signal = AbortSignal.timeout(PATIENCE_MS);
    const response = await fetch("erase", { method: "POST", body, signal }).catch(() => {});
    if (response?.status !== 204) return response?.status === 403 ? "token" : "unerased";
    batch.forEach(dropReceipt);
  }
  return "";
}
