// One button often takes another's place, and must not get a press that was meant for the first.

const SETTLE_MS = 600;

const wanted = new WeakMap();
const settling = new WeakMap();

// Unlike `disabled`, this leaves a button the keyboard's focus.
function mark(button) {
  button.ariaDisabled = String(wanted.get(button) === false || settling.has(button));
}

export const isEnabled = (button) => button.ariaDisabled !== "true";

export function enable(button, enabled) {
  wanted.set(button, Boolean(enabled));
  mark(button);
}

// It takes no press for a moment, since a double tap may come as two single clicks.
export function settle(button) {
  clearTimeout(settling.get(button));
  const timer = setTimeout(() => {
    settling.delete(button);
    mark(button);
  }, SETTLE_MS);
  settling.set(button, timer);
  mark(button);
  return button;
}

export function show(button, shown) {
  if (shown && button.hidden) settle(button);
  button.hidden = !shown;
}

function ignore(type, isRepeat) {
  const listener = (event) => {
    const button = event.target.closest("button");
    if (button && isRepeat(event, button)) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener(type, listener, { capture: true });
}

ignore("click", (event, button) => event.detail > 1 || !isEnabled(button));
ignore("keydown", (event) => event.repeat && ["Enter", " "].includes(event.key));
