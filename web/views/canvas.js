// Drawing sharply, in the theme's colours.

/**
 * Clears the canvas and fits it to its place. The context counts in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function clearedContext(canvas, width, height) {
    [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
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
