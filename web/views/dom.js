// Making elements. Text only ever becomes text nodes, so nothing from a profile can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes One that is false or undefined is left out.
 * @param {(Child | Child[])[]} children
 */
export function el(tag, attributes = {}, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        if (value !== false && value !== undefined) element.setAttribute(name, String(value));
    }
    fill(element, ...children);
    return element;
}

/**
 * @param {Element} element
 * @param {(Child | Child[])[]} children
 */
export function fill(element, ...children) {
    const fragment = document.createDocumentFragment();
    for (const child of children.flat()) if (child) fragment.append(child);
    element.replaceChildren(fragment);
}

/**
 * Its `data-key` lets the focus find it again after its view was drawn anew.
 * @param {Attributes} attributes
 * @param {() => void} action
 * @param {(Child | Child[])[]} children
 */
export function button(attributes, action, ...children) {
    const element = el("button", { type: "button", ...attributes }, ...children);
    element.dataset.key ??= element.textContent ?? "";
    element.addEventListener("click", action);
    return element;
}

/**
 * Draws, and gives the focus back if that has replaced the element that had it.
 * @param {() => void} draw
 */
export function keepingFocus(draw) {
    const before = document.activeElement;
    const region = before?.closest("section");
    draw();
    if (!(before instanceof HTMLElement) || before.isConnected || document.activeElement !== document.body) return;
    const all = [...(region?.querySelectorAll("button") ?? [])];
    (all.find((other) => other.dataset.key === before.dataset.key) ?? region)?.focus({ preventScroll: true });
}

/**
 * Makes a list one stop for Tab. The arrow keys move among its buttons.
 * @template {HTMLElement} T
 * @param {T} list
 * @param {string} selector
 */
export function withArrowKeys(list, selector = "button") {
    const items = /** @type {HTMLElement[]} */ ([...list.querySelectorAll(selector)]);
    const first = items.find((item) => item.matches("[aria-current=true], [aria-selected=true]")) ?? items[0];
    items.forEach((item) => (item.tabIndex = item === first ? 0 : -1));
    list.addEventListener("keydown", (event) => {
        const at = items.findIndex((item) => item === event.target);
        const steps = {
            ArrowUp: -1,
            ArrowLeft: -1,
            ArrowDown: 1,
            ArrowRight: 1,
            Home: -items.length,
            End: items.length,
        };
        if (at < 0 || event.altKey || !(event.key in steps)) return;
        event.preventDefault();
        items[Math.max(0, Math.min(items.length - 1, at + steps[/** @type {keyof steps} */ (event.key)]))].focus();
    });
    return list;
}

/**
 * Scrolls only the nearest scrolling box, and not the whole page with it.
 * @param {Element | null | undefined} element
 */
export function reveal(element) {
    const box = element?.closest(".scrolls");
    if (!element || !box) return;
    const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
    if (inner.top < outer.top + 30 || inner.bottom > outer.bottom - 30)
        box.scrollTop += inner.top - outer.top - outer.height / 2;
}
