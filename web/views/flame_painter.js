// Draws the rows of a flame graph that are in view.

import { clearedContext, theme } from "./canvas.js";
import { verdictOf } from "../analysis/statistics.js";
import { fitted } from "../text.js";

/** @import { Box, Boxes } from "../analysis/boxes.js" */
/** @import { Func } from "../data.js" */
/** @import { Page } from "./parts.js" */

export const ROW_HEIGHT = 19;
const PADDING = 4;
const SHADES = 3;

/**
 * As much of the name as fits. Arguments go first, and then the outer scopes.
 * @param {Func} func
 * @param {number} room In characters.
 */
function labelOf({ name, plainName }, room) {
    if (name.length <= room) return name;
    const label = fitted(plainName, room);
    // A bare `run` says less than the end of its class's name does.
    return label !== plainName && !label.includes("::") && label.length + 6 < room
        ? `…${plainName.slice(1 - room)}`
        : label;
}

/**
 * The name of a colour in `theme.css`.
 * @param {Page} page
 * @param {number} fn
 */
function colourName({ profile, changes }, fn) {
    const kind = fn < 0 ? "process" : profile.functions[fn].kind;
    if (kind !== "own" && kind !== "library" && kind !== "kernel") return kind;
    if (!changes) return `${kind}-${fn % SHADES}`;
    const change = changes.byFunction.get(fn);
    return change ? verdictOf(change) : "noise";
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Page} page
 * @param {Boxes} boxes
 * @param {{ width: number, height: number, top: number, marked: (Box | null)[] }} view `marked` boxes get an outline.
 */
export function paintFlame(canvas, page, { rows, zoomed }, { width, height, top, marked }) {
    const [context, colour] = [clearedContext(canvas, width, height), theme()];
    canvas.style.height = `${height}px`;
    context.font = `12px ${colour("monospace")}`;
    context.textBaseline = "middle";
    const letter = context.measureText("m").width;
    const edges = (/** @type {Box} */ box) => [box.left, box.left + box.width].map((part) => Math.round(part * width));
    for (const box of rows.slice(Math.floor(top / ROW_HEIGHT), Math.ceil((top + height) / ROW_HEIGHT)).flat()) {
        const [[left, right], y] = [edges(box), box.depth * ROW_HEIGHT - top];
        const [name, isSelected] = [colourName(page, box.fn), box.fn >= 0 && box.fn === page.fn];
        const isFaint = page.matches ? !page.matches[box.fn] : box.depth < zoomed.depth;
        context.globalAlpha = isFaint && !isSelected ? 0.35 : 1;
        context.fillStyle = colour(isSelected ? "accent" : name);
        context.fillRect(left, y, Math.max(1, right - left - (right - left > 3 ? 1 : 0)), ROW_HEIGHT - 1);
        const room = Math.floor((right - left - 2 * PADDING) / letter);
        if (room < 3) continue;
        const sign = { worse: "▲ ", better: "▼ " }[name] ?? "";
        context.globalAlpha = isFaint && !isSelected ? 0.7 : 1;
        context.fillStyle = colour(isSelected ? "on-accent" : "box-text");
        const label = box.fn < 0 ? "all" : sign + labelOf(page.profile.functions[box.fn], room - sign.length);
        context.fillText(label, left + PADDING, y + ROW_HEIGHT / 2, right - left - 2 * PADDING);
    }
    Object.assign(context, { globalAlpha: 1, strokeStyle: colour("text"), lineWidth: 2 });
    for (const box of marked) {
        const [left, right] = box ? edges(box) : [];
        if (box)
            context.strokeRect(
                left + 1,
                box.depth * ROW_HEIGHT - top + 1,
                Math.max(1, right - left - 3),
                ROW_HEIGHT - 3,
            );
    }
}
