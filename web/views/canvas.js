// Drawing sharply, in the theme's colours.

/**
 * Clears the canvas and fits it to its place. The context counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function clearedContext(canvas, width, height) {
    const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== columns || canvas.height !== rows) Object.assign(canvas, { width: columns, height: rows });
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, width, height);
    return context;
}

/** @returns {(name: string) => string} Gives a variable of `theme.css`. */
export function theme() {
    const style = getComputedStyle(document.documentElement);
    /** @type {Record<string, string>} */
    const known = {};
    return (name) => (known[name] ??= style.getPropertyValue(`--${name}`).trim());
}

/**
 * Draws again when the element's size or the theme changes.
 * @param {Element} element
 * @param {() => void} draw
 */
export function redrawOnChange(element, draw) {
    new ResizeObserver(draw).observe(element);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
}
